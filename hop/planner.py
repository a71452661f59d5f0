"""Making a stage into a job."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from hop.aggregates.aggregation import Aggregation
from hop.aggregates.parts import ROWS, Rows
from hop.batches import Batch, Frame
from hop.checkpoint import Memo
from hop.engine import Engine, Job
from hop.estimate.table import Estimates
from hop.joins.buckets import Bucketer, Hashing
from hop.operations import MapReduce, Piped, Sort, Top
from hop.output import Output
from hop.pacing import Stopwatch, rows_per_task, within_budget
from hop.reducers.classic import ClassicReducer
from hop.reducers.collect import ByPosition, Collector
from hop.reducers.pairs import ByPair, EmitPairs, concat_pairs, order_column
from hop.reducers.sort import ByRange, FrameMerger, LineMerger, LinesByRange, SampleKeys
from hop.reducers.states import Merging
from hop.reducers.totals import ByKey, Estimator, Tally, Totaller
from hop.sources.dataset import Dataset, Split, glimpse
from hop.sources.held import Resident
from hop.sources.layout import BATCH_BYTES, Grain
from hop.sources.lines import LINE, LineReader
from hop.sources.text import TextFiles
from hop.stages import Stage, schema_after
from hop.steps import Step, Steps
from hop.stopping import Budget, Settled, Until, Within
from hop.words import COUNT_KERNEL, WORD, CountWords, Words
from jobtracker.events import Cadence
from spill.frame_runs import FrameRuns
from spill.line_runs import LineRuns
from spill.native import Kernel, load_kernel
from spill.order import SORT_KERNEL, Order
from spill.partition import choose_splitters
from spill.store import Store
from tasktracker.protocols import Reducer

SMALL_INPUT = 1 << 20
"""Below this, neither a kernel nor a second reducer pays for itself."""
RUN_BYTES = 3 * BATCH_BYTES
"""The input of a task that makes a sorted run. Longer runs leave less merging."""
MOST_TASKS = 20_000
"""Past this many, tasks grow with the input, so that the JobTracker keeps up."""
_WORKERS_PER_REDUCER = 8
_BYTES_PER_PAIR = 8  # of input. A mapper that yields more has its pairs grouped in several lots
_FEW_STRATA = 4
_BUDGET_TASKS = 100
_FEW_ROWS = 16 << 10  # bytes of input whose tasks are already of a row or two


@dataclass(frozen=True)
class Planner:
    """Chooses a stage's tasks, partitions and kernels from the size of its input."""

    engine: Engine
    stage: Stage
    dataset: Dataset
    output: Output
    cadence: Cadence | None
    until: Until | None
    memo: Memo
    label: int = 0
    sampled: bool = False
    """Whether to read as a sample even with no cadence, for the snapshots of later jobs."""

    def job(self) -> Job:
        match self.stage.shuffle:
            case Aggregation() as aggregation:
                # Whoever waits for every cell to be tight expects few of them.
                is_small = bool(self.until and self.until.find(Within))
                return self.totals(aggregation, is_small)
            case MapReduce() as map_reduce:
                job = self._classic(map_reduce)
            case Piped() as piped:
                job = piped.job(self)
            case Sort() as sort:
                job = self._sort(sort)
            case None:
                top = [_TopOfBatch(self.stage.top)] if self.stage.top else []
                split = self._split(sampled=bool(self.stage.top and self.stage.top.sort))
                job = self._collect(split, *top)
        return self._labelled(job)

    def hashed(self, hashing: Hashing) -> Job:
        """The rows as they are, partitioned for a join."""
        split, reducer = self._split(sampled=True), partial(Bucketer, hashing)
        job = Job(split, self.stage.before, hashing.partitions, hashing, reducer, self.output)
        return self._labelled(job)

    def _labelled(self, job: Job) -> Job:
        return replace(job, memo=self.memo, label=self.label, size=self.dataset.size)

    def totals(self, aggregation: Aggregation, is_small: bool) -> Job:
        """`is_small` says that the shuffle will carry little."""
        settings = self.engine.settings
        few = settings.reducers or 1 + self.engine.tracker.pool.mappers // _WORKERS_PER_REDUCER
        partitions = self.partitions(few if is_small else None) if aggregation.keys else 1
        schema = schema_after(self.stage.before, self.dataset.schema)
        # A run that resumes may have another stop rule, but must keep the same states.
        if settings.checkpoint or (
            self.until and any(r.min_share for r in self.until.find(Within))
        ):
            aggregation = replace(aggregation, counts_rows=True)
        split = self._split(sampled=True, largest_task=self._largest_tally)
        hosted = math.ceil(partitions / self.engine.tracker.pool.reducers)
        memory = settings.budget
        merging = Merging(aggregation, schema is not None, memory.state // hosted, memory.key)
        reducer: Callable[[Output, int, Store], Reducer] = partial(Totaller, merging, schema)
        if self.cadence and self.stage.estimable and split.sampling.is_sample:
            ranking = self.stage.ranking if self.until and self.until.find(Settled) else None
            estimates = Estimates(aggregation, settings.confidence, ranking, partitions)
            reducer = partial(Estimator, split.sampling, estimates, merging, schema)
        tally = Tally(aggregation, merging.typed)
        steps = self._word_count(aggregation) or [*self.stage.before, tally]
        shuffle = ByKey(merging, partitions)
        job = Job(split, steps, partitions, shuffle, reducer, self.output, self.cadence)
        return self._labelled(job)

    def glimpse(self, tasks: int = 4) -> Split:
        settings = self.engine.settings
        return glimpse(
            self.dataset, Grain(settings.seed, largest_batch=settings.budget.batch), tasks
        )

    def _word_count(self, aggregation: Aggregation) -> list[Step] | None:
        match self.stage.before, aggregation.keys, aggregation.parts:
            case [*earlier, Words(pattern=None) as words], [key], [Rows()] if key.meta.eq(
                pl.col(WORD)
            ) and (kernel := self._kernel(COUNT_KERNEL)):
                return [*earlier, CountWords(words, ROWS.name, kernel)]
        return None

    def _classic(self, job: MapReduce) -> Job:
        memory, partitions = self.engine.settings.budget, self.partitions()
        order = Order(order_column, kernel=self._kernel(SORT_KERNEL))
        runs = FrameRuns(order, concat_pairs, memory.merge)
        steps = [*self.stage.before, EmitPairs(job, memory.batch // _BYTES_PER_PAIR)]
        shuffle, reducer = ByPair(job, runs, partitions), partial(ClassicReducer, job, runs)
        split = self._split(sampled=True, largest_task=RUN_BYTES)
        return Job(split, steps, partitions, shuffle, reducer, self.output, self.cadence)

    def _sort(self, sort: Sort) -> Job:
        memory, partitions = self.engine.settings.budget, self.partitions()
        splitters = self.memo.frame("splitters", lambda: self._splitters(sort, partitions))
        split = self._split(sampled=False, largest_task=RUN_BYTES)
        job = partial(Job, split, self.stage.before, partitions)
        if (dtype := self._raw_lines(sort)) is not None:
            lines = LineRuns.load(memory.merge)
            marks = [] if splitters is None else splitters.to_series().cast(pl.Binary).to_list()
            shuffle, merger = LinesByRange(lines, marks), partial(LineMerger, dtype, lines)
            return job(shuffle, merger, self.output, self.cadence, shuffle.emit)
        order = Order(sort.keys, sort.descending, self._kernel(SORT_KERNEL))
        runs = FrameRuns(order, memory=memory.merge)
        return job(ByRange(runs, splitters), partial(FrameMerger, runs), self.output, self.cadence)

    def _raw_lines(self, sort: Sort) -> pl.DataType | None:
        """The type of the lines, if those of large files are sorted just as they are."""
        dataset = self.dataset
        if not (isinstance(dataset, TextFiles) and isinstance(dataset.reader, LineReader)):
            return None
        if self.stage.before or dataset.size < SMALL_INPUT or dataset.reader.file_column:
            return None
        by_line = list(sort.descending) == [False] and sort.by[0].meta.eq(pl.col(LINE))
        return dataset.reader.schema[LINE] if by_line else None

    def _splitters(self, sort: Sort, partitions: int) -> pl.DataFrame | None:
        if partitions == 1:
            return None
        split = self.glimpse()
        steps, shuffle = [*self.stage.before, SampleKeys(sort)], ByPosition(split.units, 1)
        keys = self.engine.finish(Job(split, steps, 1, shuffle, Collector, Output())).table
        order = Order(sort.keys, sort.descending)
        return None if keys is None else choose_splitters(keys, order, partitions)

    def _collect(self, split: Split, *last_steps: Step) -> Job:
        is_resident = isinstance(self.dataset, Resident)  # then rows stay where they are
        partitions = self.partitions(
            split.units if is_resident else max(1, min(self.spread, split.units))
        )
        steps, shuffle = [*self.stage.before, *last_steps], ByPosition(split.units, partitions)
        return Job(split, steps, partitions, shuffle, Collector, self.output, self.cadence)

    @property
    def _largest_tally(self) -> int:
        """Large tasks cost less, and small ones let a run stop sooner or show finer steps."""
        if self.until or self._calls_python:
            return BATCH_BYTES
        share = (self.cadence and self.cadence.share) or 1
        return max(BATCH_BYTES, min(int(share * self.dataset.size / 2), 8 * BATCH_BYTES))

    @property
    def _calls_python(self) -> bool:
        steps = [*self.stage.before, *self.stage.after]
        is_classic = isinstance(self.stage.shuffle, MapReduce)
        return is_classic or self.dataset.calls_python or Steps(steps).calls_python

    @property
    def spread(self) -> int:
        worth_spreading = self.dataset.size >= SMALL_INPUT or self._calls_python
        return self.engine.tracker.pool.reducers if worth_spreading else 1

    def partitions(self, preferred: int | None = None) -> int:
        partitions = self.engine.settings.reducers or preferred or self.spread
        return self.memo.value("partitions", lambda: partitions)

    def _kernel(self, module: str) -> Kernel | None:
        return load_kernel(module) if self.dataset.size >= SMALL_INPUT else None

    def _split(self, sampled: bool, largest_task: int = BATCH_BYTES) -> Split:
        budgets = self.until.find(Budget) if self.until else []
        budget = min((rule.rows for rule in budgets), default=0)
        grain = Grain(
            **self.memo.value("grain", lambda: vars(self._grain(sampled, largest_task, budget)))
        )
        split = self.dataset.split(grain)
        if not budget:
            return split
        return replace(within_budget(split, self.dataset.split(grain), budget), may_repeat=False)

    def _grain(self, sampled: bool, largest_task: int, budget: int) -> Grain:
        settings = self.engine.settings
        task_rows = settings.task_rows
        if not (task_rows or settings.page_size):
            task_rows = max(1, budget // _BUDGET_TASKS) if budget else self._paced_rows()
        return Grain(
            seed=settings.seed if sampled and (self.cadence or self.sampled) else None,
            page_size=settings.page_size,
            task_rows=task_rows,
            slow_rows=self._calls_python,
            largest_task=max(largest_task, self.dataset.size // MOST_TASKS),
            largest_batch=settings.budget.batch,
            # Values so far have no bars to narrow, and neighbouring rows combine better.
            most_strata=Grain.most_strata if self.cadence else _FEW_STRATA,
            only_smaller=task_rows != settings.task_rows,
        )

    def _paced_rows(self) -> int | None:
        """Rows for a task, if a trial shows a function so slow that snapshots would be late."""
        steps = list(self.stage.before)
        if isinstance(self.stage.shuffle, MapReduce):
            steps.append(EmitPairs(self.stage.shuffle))
        if (
            not self.cadence
            or self.dataset.size < _FEW_ROWS
            or not any(s.calls_python for s in steps)
        ):
            return None
        split = self.glimpse(tasks=1)
        trial = Job(
            split, [], 1, ByPosition(1, 1), Collector, Output(), emit=Stopwatch(Steps(steps))
        )
        timing = self.engine.finish(trial).table
        return None if timing is None else rows_per_task(timing.item())


@dataclass(frozen=True)
class _TopOfBatch(Step):
    name = "top"
    top: Top

    def __call__(self, batch: Batch) -> Batch:
        return Frame(self.top.apply(batch.frame()))
