"""Running a plan: open its input, run its stages one after another, and start again if need be."""

import contextlib
import math
import tempfile
import time
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import polars as pl

from hop.answers import Answers, table_of
from hop.binding import Deferred, bind
from hop.checkpoint import Memo, open_checkpoint
from hop.columns import hide_objects
from hop.engine import Answer, Engine, Updates
from hop.fingerprint import fingerprint
from hop.operations import Operation
from hop.output import Output, Sink, ToClient, ToScratch, check_fits
from hop.planner import Planner
from hop.publish import Destination, ToParts, check_apart
from hop.pushdown import needs_of
from hop.screening import Screening
from hop.session import resolve
from hop.settings import Options
from hop.snapshot import Snapshot
from hop.sources.dataset import Dataset, Input, Replan
from hop.sources.items import Items
from hop.sources.staged import Staged
from hop.stages import Stage, blank_table, schema_after, to_stages
from hop.steps import Steps
from hop.stopping import Budget, Deadline, Until
from jobtracker.events import Cadence, Progress
from spill.blocks import weigh
from spill.errors import HopError

T = TypeVar("T")
Yielding = Generator[Snapshot | Progress, None, T]
Events = Yielding[None]
EAGER = Cadence(seconds=0.04, effort=0.25)
"""For a run that wants to stop as soon as it can."""
_ALMOST_DONE = 0.999


@dataclass(frozen=True)
class Request:
    """What the caller wants of a run."""

    cadence: Cadence | None = None
    until: Until | None = None
    destination: Destination | None = None
    preview_rows: int | None = None
    """Snapshots before the last need no more rows than this."""


def execute(
    source: Input, operations: Sequence[Operation | Deferred], request: Request, options: Options
) -> Events:
    """Checks what it can now, and starts the run when the first event is asked for."""
    settings, tracking = resolve(options)
    blocking = settings.mode == "blocking"
    if (until := request.until) is not None:
        if not isinstance(until, Until):
            raise HopError("until takes a stop rule, such as hop.within(0.01)")
        request = replace(request, cadence=request.cadence or EAGER, preview_rows=None)
        if not any(isinstance(each, Deferred) for each in operations):
            until.check(to_stages(bind(operations, None)[0], returns_table=True), blocking)
    elif blocking:
        request = replace(request, cadence=None)
    if request.destination:
        request.destination.check(source.paths)
    checkpoint = Path(settings.checkpoint).expanduser() if settings.checkpoint else None
    if checkpoint:
        _check_checkpoint(checkpoint, source, request)

    def events() -> Events:
        clock = _Clock(time.monotonic())
        with tracking as tracker, contextlib.ExitStack() as stack:
            scratch = tracker.pool.scratch.path
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)
            )
            dataset, plan = source.open(Path(folder)), [source, *operations]
            memo = stack.enter_context(open_checkpoint(checkpoint, plan, dataset.files))
            run = _Run(Engine(tracker, settings), Path(folder), request, clock, memo)
            last = yield from run.events(dataset, operations)
        yield last  # only now, so that a caller who stops here leaves nothing running

    return events()


def _check_checkpoint(folder: Path, source: Input, request: Request) -> None:
    check_apart(folder, source.paths)
    if request.destination and folder.resolve().is_relative_to(request.destination.path.resolve()):
        raise HopError(f"the checkpoint {folder} is inside the output. Choose a path outside it")
    if request.until and request.until.find(Budget):
        raise HopError("a budget of rows cannot be kept across restarts. Drop it or the checkpoint")


@dataclass
class _Clock:
    """Time, and the progress shown, which never goes back."""

    began: float
    progress: float = 0.0
    snapshot_progress: float = 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began


@dataclass
class _Run:
    engine: Engine
    folder: Path
    request: Request
    clock: _Clock
    memo: Memo

    def events(
        self, dataset: Dataset, operations: Sequence[Operation | Deferred]
    ) -> Yielding[Snapshot]:
        while True:
            try:
                return (yield from self._attempt(dataset, operations))
            except Replan as lesson:
                dataset.learn(lesson)

    def _attempt(
        self, dataset: Dataset, plan: Sequence[Operation | Deferred]
    ) -> Yielding[Snapshot]:
        request = self.request
        operations, schema = bind(plan, dataset)
        self._stages = to_stages(operations, request.destination is None or bool(request.until))
        self._done, counters = 0, Counter[str]()
        if request.until:
            request.until.check(self._stages, self.engine.settings.mode == "blocking")
        dataset = dataset.narrow(needs_of(operations))
        *upstream, stage = self._stages
        for earlier in upstream:
            answer, dataset = yield from self._materialise(earlier, dataset)
            self._done += 1
            counters.update(answer.cut.counters)
            schema_after(self._stages[self._done].operations, dataset.schema)
        answers = Answers(
            stage, blank_table(operations, schema), request.until, self._done, counters
        )
        if request.destination is None:
            return (yield from self._table(answers, dataset))
        return (
            yield from self._write(answers, dataset, request.destination, typed=schema is not None)
        )

    def _materialise(self, stage: Stage, dataset: Dataset) -> Yielding[tuple[Answer, Dataset]]:
        if stage.ends_in_client:
            answer = yield from self._finish(stage, dataset, self._to_client)
            table = table_of(stage, answer)
            return answer, Items([] if table is None else table)
        answer = yield from self._finish(
            stage, dataset, ToScratch(Path(tempfile.mkdtemp(dir=self.folder)))
        )
        return answer, Staged([file for files in answer.results for file in files])

    def _table(self, answers: Answers, dataset: Dataset) -> Yielding[Snapshot]:
        """Yield progress and early snapshots, and return the one that ends the run."""
        stage, until, clock = answers.stage, self.request.until, self.clock
        deadline = (
            min((rule.seconds for rule in until.find(Deadline)), default=math.inf)
            if until
            else math.inf
        )
        newest: Answer | None = None
        with contextlib.closing(self._updates(stage, dataset, self._to_client)) as updates:
            for update in updates:
                if isinstance(update, Answer):
                    newest = update
                elif not newest or clock.elapsed < deadline:
                    yield self._progress(update)
                    continue
                snapshot = answers.snapshot(newest, clock.elapsed)
                check_fits(weigh(snapshot.values), self._to_client.most_bytes)
                if newest.cut.final or snapshot.stop_reason:
                    return snapshot
                yield from self._shown(snapshot)
        raise AssertionError("a job ends with its final cut or with an error")

    def _finish(
        self, stage: Stage, dataset: Dataset, sink: Sink, answers: Answers | None = None
    ) -> Yielding[Answer]:
        with contextlib.closing(self._updates(stage, dataset, sink)) as updates:
            for update in updates:
                if isinstance(update, Progress):
                    yield self._progress(update)
                elif update.cut.final:
                    return update
                elif answers:
                    yield from self._shown(answers.snapshot(update, self.clock.elapsed))
        raise AssertionError("a job ends with its final cut or with an error")

    def _write(
        self, answers: Answers, dataset: Dataset, destination: Destination, typed: bool
    ) -> Yielding[Snapshot]:
        stage = answers.stage
        with destination.publishing(self.engine.tracker.pool.scratch) as draft:
            sink = ToParts(draft.folder, destination, answers.blank)
            if stage.ends_in_client or self.request.until:
                result = yield from self._table(answers, dataset)
                table = result.values if result.kind == "exact" else result.table
                parts = [sink.write([hide_objects(table)], 0)]
            else:
                if typed or not destination.file_format.one_schema:
                    answer = yield from self._finish(stage, dataset, sink, answers)
                    parts = answer.results
                else:
                    answer, staged = yield from self._materialise(stage, dataset)
                    assert isinstance(staged, Staged)
                    parts = [
                        sink.write(staged.frames(files), at)
                        for at, files in enumerate(answer.results)
                    ]
                result = answers.stamped(answer, pl.DataFrame(), "exact", 0)
            draft.publish(parts, is_exact=result.kind == "exact")
        files = [(str(destination.path / part.name), part.rows) for part in parts]
        table = pl.DataFrame(files, schema=["path", "rows"], orient="row")
        return replace(result, table=table, estimable=(), elapsed=self.clock.elapsed)

    def _updates(self, stage: Stage, dataset: Dataset, sink: Sink) -> Updates:
        request = self.request if stage is self._stages[-1] else Request()
        preview = replace(
            self._to_client, limit=None if stage.ends_in_client else request.preview_rows
        )
        output = Output(Steps(stage.after), stage.top, sink, preview)
        memo = Memo()
        if stage is self._stages[0] and self.memo.folder:  # later jobs are worked out again from it
            memo = self.memo / fingerprint(dataset.interpretation, strict=False)[:12]
        planner = Planner(self.engine, stage, dataset, output, request.cadence, request.until, memo)
        if stage.top and not (stage.top.sort or stage.shuffle):
            return _until_enough(replace(planner, cadence=EAGER), stage.top.k)
        screening = Screening.of(planner)
        return screening.run() if screening else self.engine.run(planner.job())

    @property
    def _to_client(self) -> ToClient:
        return ToClient(self.engine.settings.budget.total)

    def _shown(self, snapshot: Snapshot) -> list[Snapshot]:
        """After a restart, nothing is shown until the run is back where it was."""
        if snapshot.progress <= self.clock.snapshot_progress:
            return []
        self.clock.snapshot_progress = snapshot.progress
        return [snapshot]

    def _progress(self, update: Progress) -> Progress:
        overall = (self._done + update.share) / len(self._stages)
        self.clock.progress = max(self.clock.progress, min(overall, _ALMOST_DONE))
        return Progress(self.clock.progress)


def _until_enough(planner: Planner, rows: int) -> Updates:
    """The first rows of the input are exact as soon as there are that many."""
    with contextlib.closing(planner.engine.run(planner.job())) as updates:
        for update in updates:
            if isinstance(update, Progress) or update.cut.final:
                yield update
            elif sum(len(table) for table in update.results if table is not None) >= rows:
                yield replace(update, cut=replace(update.cut, final=True), is_exact=True)
