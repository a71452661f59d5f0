"""Making a plan on a stream into its one endless job."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hop.aggregates.aggregation import Aggregation
from hop.binding import Node
from hop.chain import Place, Yielding
from hop.checkpoint import Memo
from hop.engine import Engine, Job
from hop.estimate.sampling import Sampling
from hop.flow import Flow
from hop.joins.matching import Matching
from hop.operations import MapReduce, Sort
from hop.output import Output, Sink, ToClient
from hop.planner import Planner
from hop.reducers.classic import ClassicReducer
from hop.reducers.collect import ByPosition, Collector
from hop.reducers.pairs import ByPair, EmitPairs, concat_pairs, order_column
from hop.reducers.states import Merging
from hop.reducers.totals import ByKey, Tally, Totaller
from hop.runner import Runner
from hop.sources.dataset import Dataset, Split
from hop.sources.text import TextFiles
from hop.stages import Stage, last_stage
from hop.steps import Step, Steps
from hop.streams.input import Chunks, StreamInput
from hop.streams.panes import ByPane
from hop.streams.reducer import StreamJob, StreamReducer
from hop.streams.saving import Saver
from hop.streams.window import Window
from spill.errors import HopError
from spill.frame_runs import FrameRuns
from spill.order import Order
from spill.store import Store
from tasktracker.protocols import Reducer, Shuffle

_ONE_JOB = (
    "a stream runs as one job: row steps, joins with small tables, a window, one agg or "
    "map_reduce, and then row steps, top and sort. For more, write it to a tag that another reads"
)


class StaticSides(Runner):
    """Runs the jobs for the tables that a stream is joined with, and refuses any on the stream."""

    stream: Dataset

    def side_to_broadcast(self, flows: list[Flow], matching: Matching) -> int | None:
        return 1 if flows[0].dataset is self.stream else super().side_to_broadcast(flows, matching)

    def planner(self, flow: Flow, stage: Stage, place: Place, sink: Sink) -> Yielding[Planner]:
        if flow.dataset is self.stream:
            raise HopError(_ONE_JOB)
        return super().planner(flow, stage, place, sink)

    def last(self, node: Node) -> Yielding[tuple[Flow, Stage]]:
        self.stream = node.dataset
        start, stage = last_stage(node.operations, returns_table=True)
        if isinstance(stage.shuffle, Sort) or (stage.top and not stage.shuffle):
            raise HopError(_ONE_JOB)
        flow, stage = yield from self.stage(node, start, stage)
        if flow.dataset is not self.stream:
            raise HopError(_ONE_JOB)
        return flow, stage


@dataclass(frozen=True)
class StreamPlanner:
    engine: Engine
    stream: StreamInput
    saver: Saver
    memo: Memo

    def job(self, flow: Flow, stage: Stage) -> Job:
        assert isinstance(flow.dataset, TextFiles)
        windows = [step for step in stage.before if isinstance(step, Window)]
        if len(windows) > 1 or (windows and not stage.shuffle):
            raise HopError(
                "a window needs an agg or a map_reduce after it, and a plan has one at most"
            )
        window = windows[0] if windows else None
        at = next((at for at, step in enumerate(stage.before) if step is window), -1)
        aggregation = stage.shuffle if isinstance(stage.shuffle, Aggregation) else None
        is_keyed = isinstance(stage.shuffle, MapReduce) or bool(aggregation and aggregation.keys)
        wanted = (is_keyed and self.engine.settings.reducers) or 1
        partitions = self.memo.value("partitions", lambda: wanted)
        last_steps, shuffle, reducer = self._shuffle(flow, stage, partitions)
        before, after = stage.before[: at + 1], [*stage.before[at + 1 :], *last_steps]
        panes = ByPane(
            Steps(before, "map"), window, Steps(after, "map", at + 1), shuffle, partitions
        )
        saver, first = self.saver, self.saver.manifest.chunks
        job = StreamJob(
            window,
            shuffle,
            reducer,
            aggregation,
            flow.schema,
            not stage.shuffle,
            saver.folder,
            saver.is_durable,
            saver.manifest.states,
        )
        source = Chunks(self.stream, saver.folder, flow.dataset.reader)
        output = Output(
            Steps(stage.after), stage.top, preview=ToClient(self.engine.settings.budget.total)
        )
        split = Split(source, Sampling.none(first, "a stream has no end"))
        return Job(
            split,
            [*before, *after],
            partitions,
            panes,
            partial(StreamReducer, job),
            output,
            emit=panes.emit,
            fed_from=first,
        )

    def _shuffle(
        self, flow: Flow, stage: Stage, partitions: int
    ) -> tuple[list[Step], Shuffle, Callable[[Output, int, Store], Reducer]]:
        memory = self.engine.settings.budget
        match stage.shuffle:
            case Aggregation() as aggregation:
                # A column may widen in mid-stream, and its keys must stay with their reducers.
                merging = Merging(aggregation, False, math.inf, memory.key)
                tally = Tally(aggregation, typed=flow.schema is not None)
                return [tally], ByKey(merging, partitions), partial(Totaller, merging, flow.schema)
            case MapReduce() as job:
                runs = FrameRuns(Order(order_column), concat_pairs, memory.merge)
                return (
                    [EmitPairs(job)],
                    ByPair(job, runs, partitions),
                    partial(ClassicReducer, job, runs),
                )
        return [], ByPosition(1 << 62, 1), Collector
