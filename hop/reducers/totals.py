"""`group_by().agg()`: mappers tally each batch by key, and reducers merge those states."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from hop.aggregates.aggregation import Aggregation
from hop.aggregates.parts import ROWS
from hop.batches import Batch, Frame
from hop.columns import OBJECT, concat, key_bytes
from hop.estimate.interval import Sample
from hop.estimate.moments import Moments
from hop.estimate.sampling import Sampling
from hop.estimate.table import Estimates
from hop.output import Output
from hop.snapshot import GROUP_ROWS
from hop.steps import Step
from spill.blocks import from_block, to_block, weigh
from spill.files import SpillFile
from spill.names import Task
from spill.partition import Partitioned, by_number, hash_keys
from spill.store import Store
from tasktracker.context import increment
from tasktracker.messages import Commit

_LEAST_TO_MERGE = 32 << 20
_FEW_KEYS = 8192  # batches with more than this seldom share enough to repay a merge
_MOST_FRAMES = 1024
_SIZE = "hop.size"


@dataclass(frozen=True)
class Tally(Step):
    name = "agg"
    aggregation: Aggregation
    typed: bool

    def __call__(self, batch: Batch) -> Batch:
        return Frame(self.aggregation.tally(batch.lazy(), self.typed))


@dataclass(frozen=True)
class ByKey:
    aggregation: Aggregation
    partitions: int
    typed: bool
    """Whether every batch's keys have the same types, as Polars' hash requires."""

    def split(
        self, task: Task, batches: Sequence[pl.DataFrame]
    ) -> Iterator[tuple[int, list[bytes]]]:
        if len(batches) > 1 and sum(map(len, batches)) < _FEW_KEYS * len(batches):
            batches = [self.aggregation.merge(batches)]
        blocks = defaultdict(list)
        for batch in batches:
            for partition, rows in self._partitioned(batch):
                blocks[partition].append(to_block(rows))
        return iter(blocks.items())

    def _partitioned(self, batch: pl.DataFrame) -> Partitioned:
        if self.partitions == 1:
            return iter([(0, batch)])
        keys = batch[self.aggregation.key_names]
        keys = keys.with_columns(
            key_bytes(key) for key in keys if not self.typed or key.dtype == OBJECT
        )
        return by_number(batch, hash_keys(keys), self.partitions)

    def merge(self, spills: Sequence[SpillFile]) -> list[bytes]:
        return [to_block(self.aggregation.merge(_load(spills)))]


def _load(spills: Sequence[SpillFile]) -> list[pl.DataFrame]:
    return [from_block(block.read()) for spill in spills for block in spill]


class _Accumulator:
    """Frames of states, merged only once they outweigh the last merge: linear time in all."""

    def __init__(self, aggregation: Aggregation, moments: Sequence[Moments] = ()) -> None:
        self._aggregation = aggregation
        self._start = [column for each in moments for column in each.of_units(pl.col(_SIZE))]
        self._merge = [column for each in moments for column in each.merged()]
        self._merged: list[pl.DataFrame] = []
        self._added: list[pl.DataFrame] = []
        self._room = _LEAST_TO_MERGE

    def add(self, frame: pl.DataFrame) -> None:
        """Requires distinct keys."""
        self._added.append(frame)
        self._room -= weigh(frame)
        if self._room < 0:
            self.merged()
        elif len(self._added) > _MOST_FRAMES:
            self._added = [concat(self._added).rechunk(), frame.clear()]

    def merged(self) -> list[pl.DataFrame]:
        """One frame, or none if nothing was added."""
        if len(self._added) == 1 and not self._merged and not self._start:
            self._merged = self._added
        elif self._added:
            added = concat(self._added)
            if self._start:
                added = added.rechunk().with_columns(self._start).drop(_SIZE)
            self._merged = [self._aggregation.merge([*self._merged, added], *self._merge)]
        self._added, self._room = [], max(_LEAST_TO_MERGE, 7 * sum(map(weigh, self._merged)))
        return list(self._merged)


class Totaller:
    """Gives the results of what has been read."""

    def __init__(
        self,
        aggregation: Aggregation,
        schema: pl.Schema | None,
        output: Output,
        partition: int,
        store: Store,
    ) -> None:
        self._aggregation, self._schema = aggregation, schema
        self._output, self._partition = output, partition
        self._state = _Accumulator(aggregation)

    def fold(self, commit: Commit, spills: Sequence[SpillFile]) -> None:
        for frame in _load(spills):
            self._state.add(frame)

    def extract(self, final: bool) -> object:
        frames = self._results()
        if not frames and not self._aggregation.keys:
            frames = [self._aggregation.results(self._aggregation.of_no_rows(self._schema))]
        return self._output.deliver(frames, self._partition, final)

    def _results(self) -> list[pl.DataFrame]:
        return list(map(self._aggregation.results, self._state.merged()))


class Estimator(Totaller):
    """Gives estimates with bars as soon as the sampling allows."""

    def __init__(
        self,
        sampling: Sampling,
        estimates: Estimates,
        schema: pl.Schema | None,
        output: Output,
        partition: int,
        store: Store,
    ) -> None:
        super().__init__(estimates.aggregation, schema, output, partition, store)
        self._sampling, self._estimates = sampling, estimates
        self._state = _Accumulator(self._aggregation, estimates.moments)
        self._sample = Sample(sampling.population)
        self._units = 0
        # The sampled unit that is being read. It is totalled before it is squared.
        self._open, self._open_share = _Accumulator(self._aggregation), 0.0

    def fold(self, commit: Commit, spills: Sequence[SpillFile]) -> None:
        self._units += commit.ends_unit
        if commit.attempt.task.unit < self._sampling.exact_units:
            self._add(_load(spills), size=0.0)
            return
        for frame in _load(spills):
            self._open.add(frame)
        self._open_share += commit.share
        if commit.ends_unit:
            size = self._open_share / self._sampling.sampled_share * self._sampling.population
            self._add(self._open.merged(), size)
            self._sample.add(size)
            self._open, self._open_share = _Accumulator(self._aggregation), 0.0

    def _add(self, frames: Sequence[pl.DataFrame], size: float) -> None:
        for frame in frames:
            self._state.add(frame.with_columns(pl.lit(size).alias(_SIZE)))

    def _results(self) -> list[pl.DataFrame]:
        states = self._state.merged()
        if self._units == self._sampling.units or self._sampling.why_no_bars(self._units):
            if states and (unit := self._open.merged()):
                states = [self._aggregation.merge([states[0][unit[0].columns], *unit])]
            return list(map(self._aggregation.results, states or self._open.merged()))
        for frame in states if self._aggregation.counts_rows else ():
            increment(GROUP_ROWS, int(frame[ROWS.name].sum()))
        return [self._estimates.table(frame, self._sample) for frame in states]
