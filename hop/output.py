"""What becomes of a reducer's rows: the steps after the shuffle, a top k, then a sink."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import polars as pl

from hop.batches import Frame
from hop.columns import concat, witness
from hop.operations import Top
from hop.profile import REDUCE, measured
from hop.steps import Steps
from spill.blocks import weigh
from spill.errors import HopError


class Sink(Protocol):
    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> object:
        """Take a partition's rows, and return what the client needs to know."""


def check_fits(size: int, memory: int) -> None:
    if size > memory:
        raise HopError(
            f"the result is too large to return as a table, with memory at {memory >> 20:,}MB. "
            "Use write(path) (-o DIR on the command line), or allow more with memory="
        )


@dataclass(frozen=True)
class ToClient:
    most_bytes: int
    limit: int | None = None

    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> pl.DataFrame | None:
        kept, rows, size = [], 0, 0
        for batch in batches:
            kept.append(batch if self.limit is None else batch.head(self.limit - rows))
            rows, size = rows + kept[-1].height, size + weigh(kept[-1])
            check_fits(size, self.most_bytes)
            if rows == self.limit:
                break
        return concat(kept) if kept else None


class Holding:
    """The rows stay with their reducer, for later jobs to read."""

    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> object:
        return None


class Gauged(NamedTuple):
    rows: int
    size: int
    witness: pl.DataFrame | None
    """Has the types that fit all the rows, and any rows that decide those types."""
    table: pl.DataFrame | None
    """All the rows, if there are some and they are few."""


@dataclass(frozen=True)
class Gauge(Holding):
    few_bytes: int = 0

    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> Gauged:
        kept: list[pl.DataFrame] = []
        rows, size, witnesses = 0, 0, list[pl.DataFrame]()
        for batch in batches:
            rows, size = rows + batch.height, size + weigh(batch)
            kept = [*kept, batch] if size <= self.few_bytes else []
            witnesses = [witness(concat([*witnesses, witness(batch)]))]
        return Gauged(rows, size, next(iter(witnesses), None), concat(kept) if kept else None)


_SMALL = ToClient(1 << 30)
"""For results that the engine itself asks for, whose size it has bounded."""


@dataclass(frozen=True)
class Output:
    steps: Steps = field(default_factory=Steps)
    top: Top | None = None
    sink: Sink = _SMALL
    preview: ToClient = _SMALL
    """Takes the rows of snapshots before the last."""

    @property
    def reads_once(self) -> bool:
        """A user's function may be tried again, and held rows are read by later jobs."""
        return not (self.steps.calls_python or isinstance(self.sink, Holding))

    def deliver(self, batches: Iterable[pl.DataFrame], partition: int, final: bool) -> object:
        counted = measured(REDUCE, map(Frame, batches))
        rows: Iterable[pl.DataFrame] = (out for each in counted for out in self.steps(each))
        if self.top:
            rows = self.top.of_all(rows)
        return (self.sink if final else self.preview).write(rows, partition)
