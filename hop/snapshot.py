"""An answer, early or exact."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from hop.profile import Measure, to_table

Kind = Literal["exact", "estimate", "so_far"]

GROUP_ROWS, WORST, BEST = HIDDEN = ["hop.group_rows", "hop.worst", "hop.best"]
"""Columns that go along with estimates for the stop rules to read, and that users never see."""
NOTE = "hop.note: "
"""A counter whose name starts so carries a note from a worker."""


def bar_columns(column: str) -> tuple[str, str]:
    return f"{column}_low", f"{column}_high"


@dataclass(frozen=True, eq=False)
class Snapshot:
    table: pl.DataFrame
    """Each column in `estimable` is followed by its `_low` and `_high`."""
    progress: float
    kind: Kind
    """`estimate` is scaled up to the whole input. `so_far` is the result of the part read."""
    notes: tuple[str, ...]
    """Why bars are missing, which cell holds a stop rule back, and some rows that were skipped."""
    elapsed: float
    counters: Mapping[str, int]
    estimable: tuple[str, ...] = field(default=(), repr=False)
    stop_reason: str | None = None
    """Why the run ended before its exact answer, if it did."""
    measures: tuple[Measure, ...] = field(default=(), repr=False)
    is_stream: bool = field(default=False, repr=False)
    keys: tuple[str, ...] = field(default=(), repr=False)
    """What the last `group_by` called its keys. A later step may have renamed or dropped them."""

    @property
    def profile(self) -> pl.DataFrame:
        """For each step of each job: the rows and bytes that came out, and the workers' seconds."""
        return to_table(self.measures)

    @property
    def values(self) -> pl.DataFrame:
        """The table without its bars."""
        bars = {bar for column in self.estimable for bar in bar_columns(column)}
        return self.table[[column for column in self.table.columns if column not in bars]]

    def rows(self) -> list[tuple[Any, ...]]:
        return self.values.rows()

    def __repr__(self) -> str:
        heading = f"Snapshot: {self.kind} at {self.progress:.0%}, after {self.elapsed:.2f} s"
        return "\n".join([heading, *self.notes, repr(self.table)])
