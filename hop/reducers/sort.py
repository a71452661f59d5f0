"""A total order: mappers sort and cut by range, and reducers merge the runs as they arrive."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic

import polars as pl

from hop.batches import Batch, Frame
from hop.formats import FORMATS
from hop.operations import Sort
from hop.output import Output
from hop.publish import ToParts
from hop.sources.lines import Lines, to_frame
from hop.steps import Step
from spill.files import SpillFile
from spill.frame_runs import FrameRuns
from spill.line_runs import LineRuns, Text
from spill.merge_tree import MergeTree, Rows, RunFormat
from spill.names import Task
from spill.partition import by_range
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
    runs: FrameRuns
    splitters: pl.DataFrame | None
    """None sends everything to one reducer."""

    def split(
        self, task: Task, batches: Sequence[pl.DataFrame]
    ) -> Iterator[tuple[int, Iterator[bytes]]]:
        batch, order = pl.concat(batches).rechunk(), self.runs.order
        splitters = order.keys(batch.clear()) if self.splitters is None else self.splitters
        for partition, rows in by_range(batch, order, splitters):
            yield partition, self.runs.write([rows])

    def merge(self, spills: Sequence[SpillFile]) -> Iterator[bytes]:
        return self.runs.write(self.runs.merge(spills))


@dataclass(frozen=True)
class LinesByRange:
    """As `ByRange`, for lines that come straight from the files."""

    runs: LineRuns
    splitters: Sequence[bytes]

    @staticmethod
    def emit(batch: Batch) -> list[bytes]:
        assert isinstance(batch, Lines)
        return [batch.clean_text()]

    def split(self, task: Task, batches: Sequence[bytes]) -> Iterable[tuple[int, list[bytes]]]:
        return self.runs.split(batches, self.splitters).items()

    def merge(self, spills: Sequence[SpillFile]) -> Iterator[bytes]:
        return self.runs.write(self.runs.merge(spills))


class Merger(Generic[Rows]):
    """Gathers sorted runs. A subclass says what to make of their rows."""

    def __init__(self, runs: RunFormat[Rows], output: Output, partition: int, store: Store) -> None:
        self._output, self._partition = output, partition
        self._tree = MergeTree(runs, store)

    def fold(self, commit: Commit, spills: Sequence[SpillFile]) -> None:
        for run in spills:
            self._tree.add(run)

    def _rows(self, final: bool) -> Iterator[Rows]:
        """The runs are kept if a user's function, which may be tried again, is to see them."""
        return self._tree.read(consume=final and not self._output.steps.calls_python)


class FrameMerger(Merger[pl.DataFrame]):
    def extract(self, final: bool) -> object:
        return self._output.deliver(self._rows(final), self._partition, final)


class LineMerger(Merger[Text]):
    def __init__(
        self, dtype: pl.DataType, runs: LineRuns, output: Output, partition: int, store: Store
    ) -> None:
        super().__init__(runs, output, partition, store)
        self._dtype = dtype

    def extract(self, final: bool) -> object:
        texts, sink = self._rows(final), self._output.sink
        untouched = final and not (self._output.steps.steps or self._output.top)
        if (
            untouched
            and isinstance(sink, ToParts)
            and sink.destination.file_format == FORMATS["text"]
        ):
            return sink.write_text(texts, self._partition)
        frames = (to_frame(bytes(text.data), self._dtype) for text in texts)
        return self._output.deliver(frames, self._partition, final)
