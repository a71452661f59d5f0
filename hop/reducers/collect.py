"""A job with no keys: rows stay in the order of the input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from hop.output import Output
from hop.reducers.base import Reducer
from spill.blocks import from_block, to_block
from spill.files import Block, SpillFile
from spill.names import Task
from spill.store import Store
from tasktracker.messages import Commit


@dataclass(frozen=True)
class ByPosition:
    units: int
    partitions: int

    def partition_of(self, task: Task) -> int:
        return task.unit * self.partitions // self.units

    def split(
        self, task: Task, batches: Sequence[pl.DataFrame]
    ) -> list[tuple[int, Iterator[bytes]]]:
        return [(self.partition_of(task), map(to_block, batches))]

    def merge(self, spills: Sequence[SpillFile]) -> Iterator[bytes]:
        return (block.read() for spill in spills for block in spill)


class Collector(Reducer):
    def __init__(self, output: Output, partition: int, store: Store) -> None:
        super().__init__(output, partition)
        self._blocks: list[Block] = []

    def fold(self, commit: Commit, spills: Sequence[SpillFile]) -> None:
        self._blocks.extend(block for spill in spills for block in spill)

    def rows(self, consume: bool = False) -> Iterator[pl.DataFrame]:
        return (from_block(block.read()) for block in self._blocks)
