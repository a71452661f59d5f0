"""A total order: mappers sort and cut by range, and reducers merge the runs as they arrive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from hop.batches import Batch, Frame
from hop.operations import Sort
from hop.output import Output
from hop.steps import Step
from spill.files import SpillFile
from spill.names import Task
from spill.order import Order
from spill.partition import by_range
from spill.runs import MergeTree, merge_runs, write_run
from spill.store import Store
from tasktracker.messages import Commit

_KEYS_PER_BATCH = 4096


@dataclass(frozen=True)
class SampleKeys(Step):
    name = "sort"
    sort: Sort

    def __call__(self, batch: Batch) -> Batch:
        keys = self.sort.keys(batch.frame())
        return Frame(keys.gather_every(1 + keys.height // _KEYS_PER_BATCH))


@dataclass(frozen=True)
class ByRange:
    order: Order
    splitters: pl.DataFrame | None
    """None sends everything to one reducer."""

    def split(
        self, task: Task, batches: Sequence[pl.DataFrame]
    ) -> Iterator[tuple[int, Iterator[bytes]]]:
        batch = pl.concat(batches).rechunk()
        splitters = self.order.keys(batch.clear()) if self.splitters is None else self.splitters
        for partition, rows in by_range(batch, self.order, splitters):
            yield partition, write_run([rows], self.order)

    def merge(self, spills: Sequence[SpillFile]) -> Iterator[bytes]:
        return write_run(merge_runs(spills, self.order), self.order)


class Merger:
    def __init__(self, order: Order, output: Output, partition: int, store: Store) -> None:
        self._output, self._partition = output, partition
        self._runs = MergeTree(order, store)

    def fold(self, commit: Commit, spills: Sequence[SpillFile]) -> None:
        for run in spills:
            self._runs.add(run)

    def extract(self, final: bool) -> object:
        return self._output.deliver(self._runs.read(consume=final), self._partition, final)
