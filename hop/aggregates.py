"""What `agg` can work out for a group."""

from dataclasses import dataclass

import polars as pl

from hop.expressions import Column, row_expressions


@dataclass(frozen=True, eq=False)
class Count:
    column: pl.Expr | None

    @property
    def term(self) -> pl.Expr:
        """What each row adds to its group's total."""
        return (pl.lit(1) if self.column is None else self.column.is_not_null()).cast(pl.Int64)


def count(column: Column | None = None) -> Count:
    """The number of rows, or of those in which `column` is not null."""
    return Count(None if column is None else row_expressions("count", [column])[0])
