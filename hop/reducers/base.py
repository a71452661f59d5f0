"""What all reducers share: their rows go to the job's output, or to the maps of a later job."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import polars as pl

from hop.output import Output
from spill.files import SpillFile
from tasktracker.messages import Commit


class Reducer(ABC):
    def __init__(self, output: Output, partition: int) -> None:
        self._output, self._partition = output, partition

    @abstractmethod
    def fold(self, commit: Commit, spills: Sequence[SpillFile]) -> None: ...

    @abstractmethod
    def rows(self, consume: bool = False) -> Iterator[pl.DataFrame]:
        """Does nothing until it is iterated. With `consume` the state may be freed on the way."""

    def extract(self, final: bool) -> object:
        rows = self.rows(consume=final and self._output.reads_once)
        return self._output.deliver(rows, self._partition, final)
