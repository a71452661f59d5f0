"""Running a plan's stages one after another, and turning their answers into snapshots."""

import contextlib
import tempfile
import time
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from hop.columns import OBJECT, reveal_objects
from hop.estimate.sampling import FEWEST_SEEN
from hop.jobs import Answer, Engine, Planner, Updates
from hop.operations import Aggregation, Operation, Sort
from hop.output import Output, Sink, ToClient, ToScratch
from hop.publish import Destination, ToParts
from hop.screening import Screening
from hop.session import resolve
from hop.settings import Options
from hop.snapshot import Kind, Snapshot, bar_columns
from hop.sources.dataset import Dataset, Input
from hop.sources.items import Items
from hop.sources.staged import Staged
from hop.stages import Stage, blank_table, schema_after, to_stages
from hop.steps import Steps
from jobtracker.events import Cadence, Progress

Events = Generator[Snapshot | Progress, None, None]
_Running = Generator[Snapshot | Progress, None, Answer]
_LARGEST_TIDIED = 100_000
_ALMOST_DONE = 0.999


@dataclass(frozen=True)
class Request:
    """What the caller wants of a run."""

    cadence: Cadence | None = None
    destination: Destination | None = None
    preview_rows: int | None = None
    """Snapshots before the last need no more rows than this."""
    final_rows: int | None = None


def execute(
    source: Input, operations: Sequence[Operation], request: Request, options: Options
) -> Events:
    """Checks the arguments now, and starts the run when the first event is asked for."""
    settings, tracking = resolve(options)
    if settings.mode == "blocking":
        request = replace(request, cadence=None)
    if request.destination:
        request.destination.check(source.paths)
    stages = to_stages(operations, returns_table=request.destination is None)
    blank = blank_table(operations, source.schema)

    def events() -> Events:
        began = time.monotonic()
        with tracking as tracker:
            scratch = tracker.pool.scratch.path
            with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
                run = _Run(Engine(tracker, settings), Path(folder), stages, request, blank, began)
                last = yield from run.events(source.open(Path(folder)))
        yield last  # only now, so that a caller who stops here leaves nothing running

    return events()


@dataclass
class _Run:
    engine: Engine
    folder: Path
    stages: list[Stage]
    request: Request
    blank: pl.DataFrame
    began: float

    def __post_init__(self) -> None:
        self._stages_done = 0
        self._progress = 0.0
        self._counters: Counter[str] = Counter()

    def events(self, dataset: Dataset) -> Generator[Snapshot | Progress, None, Snapshot]:
        *upstream, stage = self.stages
        for earlier in upstream:
            dataset = yield from self._materialise(earlier, dataset)
        if self.request.destination:
            return (yield from self._write(stage, dataset, self.request.destination))
        sink = ToClient(None if stage.ends_in_client else self.request.final_rows)
        return self._snapshot(stage, (yield from self._run(stage, dataset, sink)))

    def _materialise(
        self, stage: Stage, dataset: Dataset
    ) -> Generator[Snapshot | Progress, None, Dataset]:
        result: Dataset
        if stage.ends_in_client:
            answer = yield from self._run(stage, dataset, ToClient())
            table = _table(stage, answer)
            result = Items([] if table is None else table)
        else:
            answer, result = yield from self._stage(stage, dataset)
        self._stages_done += 1
        self._counters.update(answer.cut.counters)
        return result

    def _stage(
        self, stage: Stage, dataset: Dataset
    ) -> Generator[Snapshot | Progress, None, tuple[Answer, Staged]]:
        sink = ToScratch(Path(tempfile.mkdtemp(dir=self.folder)))
        answer = yield from self._run(stage, dataset, sink)
        return answer, Staged([file for files in answer.results for file in files])

    def _write(
        self, stage: Stage, dataset: Dataset, destination: Destination
    ) -> Generator[Snapshot | Progress, None, Snapshot]:
        untyped = schema_after(stage.operations, dataset.schema) is None
        with destination.publishing(self.engine.tracker.pool.scratch) as folder:
            sink = ToParts(folder, destination.file_format, self.blank)
            if stage.ends_in_client:
                answer = yield from self._run(stage, dataset, ToClient())
                table = _table(stage, answer)
                parts = [sink.write([] if table is None else [table], 0)]
            elif untyped and destination.file_format.one_schema:
                answer, staged = yield from self._stage(stage, dataset)
                parts = [
                    sink.write(staged.frames(files), partition)
                    for partition, files in enumerate(answer.results)
                ]
            else:
                answer = yield from self._run(stage, dataset, sink)
                parts = answer.results
        files = [(str(destination.path / name), rows) for name, rows in parts]
        table = pl.DataFrame(files, schema=["path", "rows"], orient="row")
        return self._stamped(answer, table, "exact")

    def _run(self, stage: Stage, dataset: Dataset, sink: Sink) -> _Running:
        """Yield progress and early snapshots, and return the final answer."""
        with contextlib.closing(self._updates(stage, dataset, sink)) as updates:
            for update in updates:
                if isinstance(update, Progress):
                    yield Progress(self._overall(update.share))
                elif update.cut.final:
                    return update
                else:
                    yield self._snapshot(stage, update)
        raise AssertionError("a job ends with its final cut or with an error")

    def _updates(self, stage: Stage, dataset: Dataset, sink: Sink) -> Updates:
        preview = ToClient(None if stage.ends_in_client else self.request.preview_rows)
        output = Output(Steps(stage.after), stage.top, sink, preview)
        cadence = self.request.cadence if stage is self.stages[-1] else None
        schema_after(stage.operations, dataset.schema)  # an earlier stage may have just settled it
        planner = Planner(self.engine, stage, dataset, output, cadence)
        screening = Screening.of(planner)
        return screening.run() if screening else self.engine.run(planner.job())

    def _snapshot(self, stage: Stage, answer: Answer) -> Snapshot:
        table = _table(stage, answer)
        table = self.blank if table is None else table
        kind: Kind = "exact"
        notes = list(answer.notes)
        if not answer.cut.final:
            why = answer.why_no_bars if stage.estimable else _why_not_estimable(stage)
            kind = "so_far" if why else "estimate"
            if why:
                notes.append(f"no error bars: {why}. These are the values seen so far")
        table = _with_bars(table, stage.estimable, kind)
        if kind == "estimate" and any(
            table[bar_columns(c)[0]].has_nulls() for c in stage.estimable
        ):
            notes.append(
                f"a row has no bar until its key is in {FEWEST_SEEN} tasks, with counts that vary"
            )
        snapshot = self._stamped(answer, reveal_objects(table), kind)
        return replace(snapshot, notes=tuple(notes), estimable=stage.estimable)

    def _stamped(self, answer: Answer, table: pl.DataFrame, kind: Kind) -> Snapshot:
        counters = self._counters.copy()
        counters.update(answer.cut.counters)
        progress = (self._stages_done + answer.cut.progress) / len(self.stages)
        return Snapshot(table, progress, kind, (), time.monotonic() - self.began, dict(counters))

    def _overall(self, share: float) -> float:
        overall = (self._stages_done + share) / len(self.stages)
        self._progress = max(self._progress, min(overall, _ALMOST_DONE))
        return self._progress


def _table(stage: Stage, answer: Answer) -> pl.DataFrame | None:
    if (table := answer.table) is None:
        return None
    if isinstance(stage.shuffle, Aggregation) and not stage.top and table.height <= _LARGEST_TIDIED:
        # Groups come in no order. A table small enough to read should not jump about.
        keys = [key for key in stage.shuffle.key_names if table.schema.get(key, OBJECT) != OBJECT]
        if keys:
            table = Sort(list(map(pl.col, keys)), [False] * len(keys)).apply(table)
    return stage.finish(table)


def _why_not_estimable(stage: Stage) -> str:
    if isinstance(stage.shuffle, Aggregation):
        return "a step after agg changes the counts or their rows"
    return "only the counts of agg can be estimated"


def _with_bars(table: pl.DataFrame, estimable: Sequence[str], kind: Kind) -> pl.DataFrame:
    columns = []
    for column in table:
        columns.append(column)
        if column.name in estimable:
            bar = column if kind == "exact" else column.clear(table.height)
            columns += [bar.alias(name) for name in bar_columns(column.name) if name not in table]
    return pl.DataFrame(columns)
