"""One go at a plan: its earlier jobs, with previews, and then its last, with snapshots."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from hop.answers import Answers
from hop.binding import Binder, Joining, Node, Uniting
from hop.chain import Yielding
from hop.checkpoint import Memo
from hop.clock import Clock, Pace
from hop.columns import hide_objects
from hop.engine import Answer, Engine, Running, Updates
from hop.flow import Flow
from hop.iteration import Loop
from hop.output import Output, Sink, ToClient, check_fits
from hop.planner import Planner
from hop.previews import NoPreview, Preview
from hop.publish import Draft, ToParts
from hop.pushdown import push_down
from hop.reach import check_folder, check_inputs
from hop.recipe import Iterate, Recipe
from hop.request import EAGER, Request
from hop.runner import Runner
from hop.screening import Screening
from hop.snapshot import Snapshot
from hop.sources.held import NO_SAMPLE
from hop.stages import Stage, blank_table, last_stage, schema_after
from hop.steps import Steps
from hop.stopping import Budget, Deadline
from jobtracker.events import Progress
from spill.blocks import weigh
from spill.errors import HopError

_READING, _READING_BEFORE_A_LOOP = 0.95, 0.1
"""The share of a chain's progress that is put down to reading its inputs."""


class _Stopped(Exception):
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot


@dataclass
class Run:
    engine: Engine
    binder: Binder
    request: Request
    clock: Clock
    memo: Memo
    restarts: int = 0

    def events(self, recipe: Recipe) -> Yielding[Snapshot]:
        """Yield progress and early snapshots, and return the one that ends the run."""
        request = self.request
        self._node = node = push_down(self.binder.bind(recipe))
        check_inputs(pool := self.engine.tracker.pool, self.binder.files)
        returns_table = request.destination is None or bool(request.until)
        self._start, self._stage = last_stage(node.operations, returns_table)
        self._blank = blank_table(self._stage.operations, node.schema)
        self._pace = Pace(request.cadence, self.clock)
        self._input_bytes = max(1, sum(each.dataset.size for each in _nodes(node)))
        has_loop = any(isinstance(op, Iterate) for each in _nodes(node) for op in each.operations)
        self._reading_share = _READING_BEFORE_A_LOOP if has_loop else _READING
        loop = Loop(self.binder, self._after_round)
        self._runner = Runner(self.engine, self.memo, bool(request.cadence), self._waiting, loop)
        if self.restarts:
            self._runner.accounts.counters["hop.restarts"] = self.restarts
        with contextlib.closing(self._runner):
            if request.destination is None:
                return (yield from self._table())
            with request.destination.publishing(pool.scratch) as draft:
                check_folder(pool, draft.folder, request.destination.path)
                return (yield from self._write(draft))

    def _table(self) -> Yielding[Snapshot]:
        try:
            answers, updates = yield from self._last_job(self._to_client)
        except _Stopped as stopped:
            return stopped.snapshot
        newest: Answer | None = None
        with contextlib.closing(updates):
            for update in updates:
                if isinstance(update, Answer):
                    newest = update
                elif not newest or not self._is_past_deadline:
                    yield self.clock.advance(answers.overall(update.share))
                    continue
                snapshot = answers.snapshot(newest, self.clock.elapsed)
                check_fits(weigh(snapshot.values), self._to_client.most_bytes)
                if newest.cut.final or snapshot.stop_reason:
                    return snapshot
                yield from self.clock.shown(snapshot)
        raise AssertionError("a job ends with its final cut or with an error")

    def _write(self, draft: Draft) -> Yielding[Snapshot]:
        sink = ToParts(draft.folder, draft.destination, self._blank)
        if self._stage.ends_in_client or self.request.until:
            result = yield from self._table()
            table = result.values if result.kind == "exact" else result.table
            parts = [sink.write([hide_objects(table)], 0)]
        else:
            answers, updates = yield from self._last_job(
                sink, draft.destination.file_format.one_schema
            )
            with contextlib.closing(updates):
                for update in updates:
                    if isinstance(update, Progress):
                        yield self.clock.advance(answers.overall(update.share))
                    elif not update.cut.final:
                        early = draft.early(update.results, update.cut.progress)
                        snapshot = answers.snapshot(
                            replace(update, results=early), self.clock.elapsed
                        )
                        yield from self.clock.shown(snapshot)
            assert isinstance(update, Answer)
            result, parts = answers.stamped(update, pl.DataFrame(), "exact", 0), update.results
        parts = draft.publish(parts, is_exact=result.kind == "exact")
        files = [(str(draft.destination.path / part.name), part.rows) for part in parts]
        table = pl.DataFrame(files, schema=["path", "rows"], orient="row")
        return replace(result, table=table, estimable=(), elapsed=self.clock.elapsed)

    def _last_job(self, sink: Sink, typed: bool = False) -> Yielding[tuple[Answers, Updates]]:
        """If the sink needs its rows `typed` and a function's types are unknown, one more job."""
        runner, request, node = self._runner, self.request, self._node
        if typed and node.schema is None:
            held, _table = yield from runner.settle((yield from runner.flow(node)), (-1,))
            flow, stage = Flow.of(held), Stage()
        else:
            flow, stage = yield from runner.stage(node, self._start, self._stage)
        is_sample = not flow.dataset.is_result
        if request.until:
            is_countable = not (flow.dataset.reads and request.until.find(Budget))
            request.until.check(stage, None if is_sample and is_countable else NO_SAMPLE)
        planner = yield from runner.planner(flow, stage, (self._start,), sink)
        if not is_sample:
            request = Request()
        planner = self._completed(planner, sink, request)
        if stage.top and not (stage.top.sort or stage.shuffle):
            updates = _until_enough(
                runner.submit(replace(planner, cadence=EAGER).job()), stage.top.k
            )
        elif screening := Screening.of(planner):
            updates = screening.run()
        else:
            updates = runner.submit(planner.job()).updates()
        yield from runner.complete(flow.dataset.reads)
        start = self._read_share() if is_sample else self.clock.progress
        return self._answers(flow, stage, start), updates

    def _completed(self, planner: Planner, sink: Sink, request: Request) -> Planner:
        stage = planner.stage
        output = Output(Steps(stage.after, "reduce"), stage.top, sink, self._preview_sink)
        return replace(
            planner, output=output, cadence=request.cadence, until=request.until, sampled=False
        )

    def _answers(self, flow: Flow, stage: Stage, start: float) -> Answers:
        blank = self._blank
        if self._node.schema is None and flow.schema is not None:
            later = stage.operations[len(stage.before) :]
            blank = blank_table(later, schema_after(later, flow.schema))
        return Answers(stage, blank, self.request.until, self._runner.accounts, start)

    @property
    def _to_client(self) -> ToClient:
        return ToClient(self.engine.settings.budget.total)

    @property
    def _preview_sink(self) -> ToClient:
        rows = None if self._stage.ends_in_client else self.request.preview_rows
        return replace(self._to_client, limit=rows)

    @property
    def _is_past_deadline(self) -> bool:
        rules = self.request.until.find(Deadline) if self.request.until else []
        return any(self.clock.elapsed >= rule.seconds for rule in rules)

    def _read_share(self) -> float:
        read = sum(self._runner.accounts.bytes_read.values())
        return self._reading_share * min(1.0, read / self._input_bytes)

    def _waiting(self) -> Yielding[None]:
        share = self._read_share()
        yield self.clock.advance(share)
        if self._runner.is_reading and self._pace.is_due(share, self._is_past_deadline):
            with self._pace.timing(share):
                snapshots = yield from self._preview(share)
            yield from snapshots

    def _after_round(self, share: float) -> Yielding[None]:
        share = self._reading_share + share * (_READING - self._reading_share)
        yield self.clock.advance(share)
        if self.request.cadence:
            yield from (yield from self._preview(share))

    def _preview(self, share: float) -> Yielding[list[Snapshot]]:
        """An error is left for the exact answer to meet, as it may come of partial rows."""
        with (
            contextlib.suppress(NoPreview, HopError),
            contextlib.closing(Preview(self._runner)) as preview,
        ):
            flow, stage = yield from preview.stage(self._node, self._start, self._stage)
            planner = yield from preview.planner(flow, stage, (), self._preview_sink)
            job = self._completed(planner, self._preview_sink, Request()).job()
            (answer,) = yield from preview.complete([preview.start(job, flow, None)])
            seconds = sum(each.seconds or 0 for each in preview.accounts.measures)
            self._pace.worked(share, seconds / self.engine.tracker.pool.reducers)
            cut = replace(answer.cut, progress=share, final=False, counters={})
            answer = replace(answer, cut=cut, is_exact=False, why_no_bars=NO_SAMPLE, measures=())
            snapshot = self._answers(flow, stage, 0.0).snapshot(answer, self.clock.elapsed)
            if snapshot.stop_reason:
                raise _Stopped(snapshot)
            return self.clock.shown(snapshot)
        return []


def _nodes(node: Node) -> Iterator[Node]:
    yield node
    for operation in node.operations:
        if isinstance(operation, Joining):
            yield from _nodes(operation.other)
        for other in operation.others if isinstance(operation, Uniting) else ():
            yield from _nodes(other)


def _until_enough(running: Running, rows: int) -> Updates:
    """The first rows of the input are exact as soon as there are that many."""
    with contextlib.closing(running.updates()) as updates:
        for update in updates:
            if isinstance(update, Progress) or update.cut.final:
                yield update
            elif sum(len(table) for table in update.results if table is not None) >= rows:
                yield replace(update, cut=replace(update.cut, final=True), is_exact=True)
