"""A join of two held datasets that are hashed alike. Each partition is joined where it is."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from hop.batches import Frame
from hop.joins.buckets import Buckets
from hop.joins.matching import Matching
from hop.sources.dataset import Split
from hop.sources.held import Held, Resident, in_batches, pinned_split
from hop.sources.layout import Grain
from hop.steps import Steps
from spill.blocks import gather
from tasktracker.context import held
from tasktracker.messages import Position
from tasktracker.protocols import Reading

_MOST_SPLITS = 2  # a bucket that is still large after these has one hot key


@dataclass(frozen=True)
class Side:
    held: Held
    renaming: Steps


class Partitioned(Resident):
    def __init__(self, left: Side, right: Side, matching: Matching, chunk_bytes: int) -> None:
        self._sides, self._matching, self._chunk_bytes = (left, right), matching, chunk_bytes
        self.schema, self.partitions = matching.schema, left.held.partitions
        self.reads = (left.held, right.held)

    @property
    def size(self) -> int:  # type: ignore[override]
        return sum(each.size for each in self.reads)

    def describe(self) -> str:
        sides = " and ".join(each.describe() for each in self.reads)
        return f"{self._matching.describe()} of {sides}, partitioned"

    def split(self, grain: Grain) -> Split:
        left, right = ((side.held.job, side.renaming) for side in self._sides)
        join = _Join(self._matching, left[1], right[1], self._chunk_bytes)
        return pinned_split(_Pairs(left[0], right[0], join, self.partitions, grain), self.reads)


@dataclass(frozen=True)
class _Join:
    matching: Matching
    left_renaming: Steps
    right_renaming: Steps
    chunk_bytes: int

    def __call__(self, left: Buckets, right: Buckets, splits: int = 0) -> Iterator[pl.DataFrame]:
        if left.is_loose and right.is_loose:
            yield from self._in_chunks(left, right, None, right_fits=True)
            return
        lefts, rights, limit = left.sizes(), right.sizes(), self.chunk_bytes
        keeps_unmatched = self.matching.how in ("left", "anti")
        group, room = list[int](), limit
        for number in sorted(lefts if keeps_unmatched else lefts.keys() & rights.keys()):
            sizes = lefts[number], rights.get(number, 0)
            if min(sizes) > limit and splits < _MOST_SPLITS:
                yield from self(left.finer(number), right.finer(number), splits + 1)
            elif sizes[1] > limit:
                yield from self._in_chunks(left, right, [number], right_fits=False)
            else:
                if group and sum(sizes) > room:
                    yield from self._in_chunks(left, right, group, right_fits=True)
                    group, room = [], limit
                group.append(number)
                room -= sum(sizes)
        yield from self._in_chunks(left, right, group, right_fits=True)

    def _in_chunks(
        self, left: Buckets, right: Buckets, numbers: list[int] | None, right_fits: bool
    ) -> Iterator[pl.DataFrame]:
        matching = self.matching
        rows = self.chunk_bytes // (16 * len(matching.columns))

        def rights() -> Iterator[pl.DataFrame]:
            return self._chunks(right.frames(numbers), self.right_renaming)

        whole = pl.concat([pl.DataFrame(schema=matching.right), *rights()]) if right_fits else None
        for chunk in self._chunks(left.frames(numbers), self.left_renaming):
            if whole is None:
                yield from matching.against(chunk, rights(), rows)
            else:
                yield from matching.pieces(chunk, whole, rows)

    def _chunks(self, frames: Iterable[pl.DataFrame], renaming: Steps) -> Iterator[pl.DataFrame]:
        for group in gather(frames, self.chunk_bytes):
            yield from renaming(Frame(pl.concat(group)))


@dataclass(frozen=True)
class _Pairs:
    left_job: int
    right_job: int
    join: _Join
    partitions: int
    grain: Grain

    def read(self, unit: int, position: Position) -> Reading:
        left, right = (held.get()(job, unit).buckets for job in (self.left_job, self.right_job))
        return Reading(in_batches(self.join(left, right), self.grain), 1 / self.partitions)
