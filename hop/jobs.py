"""Making a stage into a job that the JobTracker can run."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from hop.batches import Batch, Frame
from hop.columns import concat
from hop.estimate.sampling import FEWEST_SEEN
from hop.operations import Aggregation, MapReduce, Sort, Top
from hop.output import Output
from hop.reducers.classic import ClassicReducer
from hop.reducers.collect import ByPosition, Collector
from hop.reducers.pairs import ByPair, EmitPairs, concat_pairs, order_column
from hop.reducers.sort import ByRange, FrameMerger, LineMerger, LinesByRange, SampleKeys
from hop.reducers.totals import ByKey, Estimator, Grouping, Tally, Totaller
from hop.settings import Settings
from hop.sources.dataset import Dataset, Split, glimpse
from hop.sources.layout import BATCH_BYTES, Grain
from hop.sources.lines import LINE
from hop.sources.text import TextFiles
from hop.stages import Stage, schema_after
from hop.steps import Step, Steps
from hop.words import COUNT_KERNEL, WORD, CountWords, Words
from jobtracker.events import Cadence, Cut, JobSpec, Progress
from jobtracker.tracker import JobTracker
from spill.frame_runs import FrameRuns
from spill.line_runs import LineRuns
from spill.native import Kernel, load_kernel
from spill.order import SORT_KERNEL, Order
from spill.partition import choose_splitters
from spill.store import Store
from tasktracker.protocols import MapOutput, MapProgram, Reducer, Shuffle

SMALL_INPUT = 1 << 20
"""Below this, neither a kernel nor a second reducer pays for itself."""
RUN_BYTES = 3 * BATCH_BYTES
"""The input of a task that makes a sorted run. Longer runs leave less merging."""
BUFFER_BYTES = 32 << 20


@dataclass(frozen=True)
class Job:
    split: Split
    steps: Sequence[Step]
    partitions: int
    shuffle: Shuffle
    reducer: Callable[[Output, int, Store], Reducer]
    output: Output
    cadence: Cadence | None = None
    emit: Callable[[Batch], MapOutput] | None = None
    """In place of steps, for a shuffle that takes batches as the source gives them."""


@dataclass(frozen=True)
class Answer:
    """What the reducers made of one cut."""

    cut: Cut
    results: list[Any]
    why_no_bars: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def table(self) -> pl.DataFrame | None:
        tables = [table for table in self.results if table is not None]
        return concat(tables) if tables else None


Updates = Generator[Answer | Progress, None, None]


@dataclass(frozen=True)
class Engine:
    tracker: JobTracker
    settings: Settings

    def run(self, job: Job) -> Updates:
        courier, sampling = self.tracker.pool.courier, job.split.sampling
        program = MapProgram(
            job.split.source, job.emit or Steps(job.steps), job.shuffle, BUFFER_BYTES
        )
        spec = JobSpec(
            courier.pack(program),
            courier.pack(partial(job.reducer, job.output)),
            sampling.units,
            job.partitions,
            blocking=self.settings.mode == "blocking",
            cadence=job.cadence
            and replace(job.cadence, first_units=sampling.exact_units + FEWEST_SEEN),
            unordered_units=sampling.exact_units,
            sampled=sampling.is_sample,
            shared_chains=any(step.calls_python for step in job.steps),
        )
        with closing(self.tracker.run(spec)) as updates:
            for update in updates:
                if isinstance(update, Cut):
                    results = list(map(courier.unpack, update.results))
                    yield Answer(update, results, sampling.why_no_bars(update.units))
                else:
                    yield update

    def finish(self, job: Job) -> Answer:
        *_, answer = self.run(job)
        assert isinstance(answer, Answer)
        return answer


@dataclass(frozen=True)
class Planner:
    """Chooses a stage's tasks, partitions and kernels from the size of its input."""

    engine: Engine
    stage: Stage
    dataset: Dataset
    output: Output
    cadence: Cadence | None

    def job(self) -> Job:
        match self.stage.shuffle:
            case Aggregation() as aggregation:
                return self.totals(aggregation, self._partitions if aggregation.keys else 1)
            case MapReduce() as map_reduce:
                return self._classic(map_reduce)
            case Sort() as sort:
                return self._sort(sort)
            case None:
                top = [_TopOfBatch(self.stage.top)] if self.stage.top else []
                return self._collect(self._split(sampled=bool(top)), *top)

    def totals(self, aggregation: Aggregation, partitions: int) -> Job:
        grouping = Grouping(aggregation.key_names, list(aggregation.totals))
        typed = schema_after(self.stage.before, self.dataset.schema) is not None
        split = self._split(sampled=True)
        reducer: Callable[[Output, int, Store], Reducer] = partial(Totaller, grouping)
        if self.cadence and self.stage.estimable and split.sampling.is_sample:
            reducer = partial(Estimator, split.sampling, self.engine.settings.confidence, grouping)
        steps = self._word_count(aggregation) or [*self.stage.before, Tally(aggregation, grouping)]
        shuffle = ByKey(grouping, partitions, typed)
        return Job(split, steps, partitions, shuffle, reducer, self.output, self.cadence)

    def _word_count(self, aggregation: Aggregation) -> list[Step] | None:
        match self.stage.before, aggregation.keys:
            case [*earlier, Words(pattern=None) as words], [key] if (
                key.meta.eq(pl.col(WORD))
                and all(total.column is None for total in aggregation.totals.values())
                and (kernel := self._kernel(COUNT_KERNEL))
            ):
                return [*earlier, CountWords(words, list(aggregation.totals), kernel)]
        return None

    def _classic(self, job: MapReduce) -> Job:
        runs = FrameRuns(Order(order_column, kernel=self._kernel(SORT_KERNEL)), concat_pairs)
        steps, partitions = [*self.stage.before, EmitPairs(job)], self._partitions
        shuffle, reducer = ByPair(job, runs, partitions), partial(ClassicReducer, job, runs)
        split = self._split(sampled=True, largest_task=RUN_BYTES)
        return Job(split, steps, partitions, shuffle, reducer, self.output, self.cadence)

    def _sort(self, sort: Sort) -> Job:
        splitters = self._splitters(sort)
        split = self._split(sampled=False, largest_task=RUN_BYTES)
        job = partial(Job, split, self.stage.before, self._partitions)
        if (dtype := self._raw_lines(sort)) is not None:
            lines = LineRuns.load()
            marks = [] if splitters is None else splitters.to_series().cast(pl.Binary).to_list()
            shuffle, merger = LinesByRange(lines, marks), partial(LineMerger, dtype, lines)
            return job(shuffle, merger, self.output, self.cadence, shuffle.emit)
        runs = FrameRuns(Order(sort.keys, sort.descending, self._kernel(SORT_KERNEL)))
        return job(ByRange(runs, splitters), partial(FrameMerger, runs), self.output, self.cadence)

    def _raw_lines(self, sort: Sort) -> pl.DataType | None:
        """The type of the lines, if those of large files are sorted just as they are."""
        dataset = self.dataset
        if not isinstance(dataset, TextFiles) or self.stage.before or dataset.size < SMALL_INPUT:
            return None
        by_line = list(sort.descending) == [False] and sort.by[0].meta.eq(pl.col(LINE))
        return dataset.schema[LINE] if by_line and len(dataset.schema) == 1 else None

    def _splitters(self, sort: Sort) -> pl.DataFrame | None:
        if self._partitions == 1:
            return None
        sampler = self._collect(glimpse(self.dataset, self.engine.settings.seed), SampleKeys(sort))
        keys = self.engine.finish(replace(sampler, output=Output(), cadence=None)).table
        order = Order(sort.keys, sort.descending)
        return None if keys is None else choose_splitters(keys, order, self._partitions)

    def _collect(self, split: Split, *last_steps: Step) -> Job:
        partitions = self.engine.settings.reducers or max(1, min(self._partitions, split.units))
        steps, shuffle = [*self.stage.before, *last_steps], ByPosition(split.units, partitions)
        return Job(split, steps, partitions, shuffle, Collector, self.output, self.cadence)

    @property
    def _calls_python(self) -> bool:
        steps = [*self.stage.before, *self.stage.after]
        return isinstance(self.stage.shuffle, MapReduce) or any(s.calls_python for s in steps)

    @property
    def _partitions(self) -> int:
        worth_spreading = self.dataset.size >= SMALL_INPUT or self._calls_python
        spread = self.engine.tracker.pool.reducers if worth_spreading else 1
        return self.engine.settings.reducers or spread

    def _kernel(self, module: str) -> Kernel | None:
        return load_kernel(module) if self.dataset.size >= SMALL_INPUT else None

    def _split(self, sampled: bool, largest_task: int = BATCH_BYTES) -> Split:
        settings = self.engine.settings
        seed = settings.seed if sampled and self.cadence else None
        grain = Grain(
            seed, settings.page_size, settings.task_rows, self._calls_python, largest_task
        )
        return self.dataset.split(grain)


@dataclass(frozen=True)
class _TopOfBatch(Step):
    name = "top"
    top: Top

    def __call__(self, batch: Batch) -> Batch:
        return Frame(self.top.apply(batch.frame()))
