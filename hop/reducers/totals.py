"""`group_by().agg()`: mappers total each batch by key, and reducers add those totals up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from hop.batches import Batch, Frame
from hop.columns import OBJECT, concat, key_bytes
from hop.estimate.moments import Moments, Sample
from hop.estimate.sampling import Sampling
from hop.operations import Aggregation
from hop.output import Output
from hop.steps import Step
from spill.blocks import from_block, to_block
from spill.files import SpillFile
from spill.names import Task
from spill.partition import by_number, hash_keys
from spill.store import Store
from tasktracker.messages import Commit

_FEWEST_TO_MERGE = 1 << 20
_MOST_FRAMES = 1024
_SIZE = "hop.size"


@dataclass(frozen=True)
class Grouping:
    keys: Sequence[str]
    totals: Sequence[str]

    def reduce(self, frames: Sequence[pl.DataFrame], *more: pl.Expr) -> pl.DataFrame:
        """One row for each key, with the sum of each total."""
        frame = concat(frames)
        aggregations = [*(pl.col(total).sum() for total in self.totals), *more]
        if not self.keys:
            return frame.select(aggregations)
        objects = [key for key in self.keys if frame.schema[key] == OBJECT]
        if not objects:
            return frame.group_by(self.keys).agg(aggregations)
        # Equal objects may have different pickles.
        stand_ins = {key: key_bytes(frame[key]).alias(f"hop.key.{key}") for key in objects}
        grouped = frame.group_by(*(stand_ins.get(key, key) for key in self.keys))
        names = (aggregation.meta.output_name() for aggregation in aggregations)
        return grouped.agg(pl.col(objects).first(), *aggregations)[[*self.keys, *names]]


@dataclass(frozen=True)
class Tally(Step):
    name = "group_by"
    aggregation: Aggregation
    grouping: Grouping

    def __call__(self, batch: Batch) -> Batch:
        return Frame(self.grouping.reduce([self.aggregation.terms(batch.frame())]))


@dataclass(frozen=True)
class ByKey:
    grouping: Grouping
    partitions: int
    typed: bool
    """Whether every batch's keys have the same types, as Polars' hash requires."""

    def split(
        self, task: Task, batches: Sequence[pl.DataFrame]
    ) -> Iterator[tuple[int, list[bytes]]]:
        batch = batches[0] if len(batches) == 1 else self.grouping.reduce(batches)
        if self.partitions == 1:
            yield 0, [to_block(batch)]
            return
        keys = batch[self.grouping.keys]
        keys = keys.with_columns(
            key_bytes(key) for key in keys if not self.typed or key.dtype == OBJECT
        )
        for partition, rows in by_number(batch, hash_keys(keys), self.partitions):
            yield partition, [to_block(rows)]

    def merge(self, spills: Sequence[SpillFile]) -> list[bytes]:
        return [to_block(self.grouping.reduce(_load(spills)))]


def _load(spills: Sequence[SpillFile]) -> list[pl.DataFrame]:
    return [from_block(block.read()) for spill in spills for block in spill]


class _Accumulator:
    """Frames of totals, merged only once they outweigh the last merge: linear time in all."""

    def __init__(self, grouping: Grouping, moments: Sequence[Moments] = ()) -> None:
        self._grouping = grouping
        self._start = [column for each in moments for column in each.of_units(pl.col(_SIZE))]
        self._merge = [column for each in moments for column in each.merged()]
        self._merged: list[pl.DataFrame] = []
        self._added: list[pl.DataFrame] = []
        self._added_rows = 0

    def add(self, frame: pl.DataFrame) -> None:
        """Requires distinct keys."""
        self._added.append(frame)
        self._added_rows += frame.height
        if self._added_rows > max(_FEWEST_TO_MERGE, 3 * sum(map(len, self._merged))):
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
            self._merged = [self._grouping.reduce([*self._merged, added], *self._merge)]
        self._added, self._added_rows = [], 0
        return list(self._merged)


class Totaller:
    """Gives the totals of what has been read."""

    def __init__(self, grouping: Grouping, output: Output, partition: int, store: Store) -> None:
        self._grouping, self._output, self._partition = grouping, output, partition
        self._state = _Accumulator(grouping)

    def fold(self, commit: Commit, spills: Sequence[SpillFile]) -> None:
        for frame in _load(spills):
            self._state.add(frame)

    def extract(self, final: bool) -> object:
        frames = self._frames(final)
        if not frames and not self._grouping.keys:
            frames = [pl.DataFrame({total: [0] for total in self._grouping.totals})]
        return self._output.deliver(frames, self._partition, final)

    def _frames(self, final: bool) -> list[pl.DataFrame]:
        return self._state.merged()


class Estimator(Totaller):
    """Gives estimates with bars as soon as the sampling allows."""

    def __init__(
        self,
        sampling: Sampling,
        confidence: float,
        grouping: Grouping,
        output: Output,
        partition: int,
        store: Store,
    ) -> None:
        super().__init__(grouping, output, partition, store)
        self._sampling, self._confidence = sampling, confidence
        self._moments = [Moments(total) for total in grouping.totals]
        self._state = _Accumulator(grouping, self._moments)
        self._sample = Sample(sampling.population)
        self._units = 0
        # The sampled unit that is being read. It is totalled before it is squared.
        self._open, self._open_share = _Accumulator(grouping), 0.0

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
            self._open, self._open_share = _Accumulator(self._grouping), 0.0

    def _add(self, frames: Sequence[pl.DataFrame], size: float) -> None:
        for frame in frames:
            self._state.add(frame.with_columns(pl.lit(size).alias(_SIZE)))

    def _frames(self, final: bool) -> list[pl.DataFrame]:
        keys, totals = self._grouping.keys, self._grouping.totals
        if final or self._sampling.why_no_bars(self._units):
            seen = [frame[[*keys, *totals]] for frame in self._state.merged()] + self._open.merged()
            return [self._grouping.reduce(seen)] if len(seen) > 1 else seen
        columns = [e for m in self._moments for e in m.estimate(self._sample, self._confidence)]
        return [frame.select(*keys, *columns) for frame in self._state.merged()]
