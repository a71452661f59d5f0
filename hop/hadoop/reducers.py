"""The reduce side of a job of programs on lines."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import polars as pl

from hop.hadoop.command import CommandError, TaskFacts
from hop.hadoop.part_folder import EarlyParts, PartFolder
from hop.hadoop.phases import Phase
from hop.hadoop.records import Records
from hop.output import Output
from hop.profile import REDUCE
from hop.publish import ToParts
from hop.reducers.base import Reducer
from hop.reducers.collect import ByPosition
from hop.snapshot import NOTE
from hop.sources.lines import to_frame
from spill.files import Block, SpillFile
from spill.line_runs import LineRuns
from spill.merge_tree import MergeTree
from spill.store import Store
from tasktracker.context import increment, timed
from tasktracker.messages import Commit


class _PartWriter(Reducer):
    @abstractmethod
    def parts(self) -> Iterable[tuple[int, Iterable[bytes]]]:
        """The number and the text of each part file."""

    def rows(self, consume: bool = False) -> Iterator[pl.DataFrame]:
        return (to_frame(text, pl.Binary()) for _number, texts in self.parts() for text in texts)

    def extract(self, final: bool) -> object:
        try:
            return self._extract(final)
        except CommandError as error:
            if final:
                raise
            # Half of the input may well upset a reducer that the whole will not.
            increment(f"{NOTE}a part is missing from this snapshot: {str(error).splitlines()[0]}")
            return None

    def _extract(self, final: bool) -> object:
        output, sink = self._output, self._output.sink
        if not isinstance(sink, ToParts) or output.steps.steps or output.top:
            return super().extract(final)
        folder = sink.destination
        if not (isinstance(folder, PartFolder) and (final or folder.keeps_snapshots)):
            return super().extract(final)
        if final:
            return [folder.write(sink, timed(REDUCE, texts), at) for at, texts in self.parts()]
        first: list[bytes] = []
        parts = [folder.write(sink, _noting(first, texts), at) for at, texts in self.parts()]
        rows = (to_frame(text, pl.Binary()) for text in first)
        return EarlyParts(parts, output.preview.write(rows, self._partition))


class PipedReducer(_PartWriter):
    """A snapshot runs the program afresh, on all that has been committed."""

    def __init__(
        self,
        phase: Phase,
        records: Records,
        runs: LineRuns,
        needs_input: bool,
        output: Output,
        partition: int,
        store: Store,
    ) -> None:
        """With `needs_input`, a partition with no keys is empty whatever the program would say."""
        super().__init__(output, partition)
        self._phase, self._records, self._tree = phase, records, MergeTree(runs, store)
        self._is_idle = needs_input

    def fold(self, commit: Commit, spills: Sequence[SpillFile]) -> None:
        for run in spills:
            self._tree.add(run)
            self._is_idle = False

    def parts(self) -> Iterable[tuple[int, Iterable[bytes]]]:
        return [(self._partition, () if self._is_idle else self._reduced())]

    def _reduced(self) -> Iterator[bytes]:
        phase, runs = self._phase, self._tree.read(consume=False)  # it may be tried again
        lines = (self._records.decode(text.data, phase.given) for text in runs)
        task = TaskFacts(False, self._partition, f"partition {self._partition}", {})
        return phase.as_output(phase.program(lines, task))


class MapOutputs(_PartWriter):
    """With no reducer, each split's output is a part."""

    def __init__(self, shuffle: ByPosition, output: Output, partition: int, store: Store) -> None:
        super().__init__(output, partition)
        self._shuffle = shuffle
        self._blocks: dict[int, list[Block]] = {}

    def fold(self, commit: Commit, spills: Sequence[SpillFile]) -> None:
        if self._shuffle.partition_of(task := commit.attempt.task) == self._partition:
            self._blocks.setdefault(task.unit, []).extend(chain.from_iterable(spills))

    def parts(self) -> Iterable[tuple[int, Iterable[bytes]]]:
        for unit in sorted(self._blocks):
            yield unit, (block.read() for block in self._blocks[unit])


def _noting(first: list[bytes], texts: Iterable[bytes]) -> Iterator[bytes]:
    for text in texts:
        if not first:
            first.append(text)
        yield text
