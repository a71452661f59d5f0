"""The operations of a plan that bring rows together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from hop.aggregates import Count
from hop.columns import OBJECT, concat, key_bytes, to_values
from hop.expressions import planning, select
from hop.keys import encode_key
from hop.steps import Step
from spill.errors import HopError
from spill.order import Order

KEY_AND_VALUE = ("key", "value")


@dataclass(frozen=True)
class Aggregation:
    keys: Sequence[pl.Expr]
    totals: Mapping[str, Count]

    @property
    def key_names(self) -> list[str]:
        return [key.meta.output_name() for key in self.keys]

    def terms(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Each row's keys, and what it adds to each total."""
        terms = (total.term.alias(name) for name, total in self.totals.items())
        return select(frame, [*self.keys, *terms])

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema | None:
        with planning("group_by"):
            return None if schema is None else self.terms(pl.DataFrame(schema=schema)).schema


@dataclass(frozen=True)
class MapReduce:
    mapper: Callable[[Any], Any]
    reducer: Callable[[Any, Any], Any]
    combiner: Callable[[Any, Any], Any] | None
    partition_by: Callable[[Any], Any] | None
    sort_by: Callable[[Any], Any] | None
    group_by: Callable[[Any], Any] | None

    def schema_after(self, schema: pl.Schema | None) -> None:
        return None


@dataclass(frozen=True)
class Sort:
    by: Sequence[pl.Expr]
    descending: Sequence[bool]

    def keys(self, frame: pl.DataFrame) -> pl.DataFrame:
        keys = select(frame, [key.alias(str(at)) for at, key in enumerate(self.by)])
        return keys.with_columns(_sortable(key) for key in keys if key.dtype == OBJECT)

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        return Order(self.keys, self.descending).sort(frame)

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema | None:
        if schema is not None:
            with planning("sort"):
                self.keys(pl.DataFrame(schema=schema))
        return schema


@dataclass(frozen=True)
class Top:
    """The first k rows of a sort. Ties go by the other columns, so every run agrees."""

    k: int
    sort: Sort

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        with planning("top"):
            frame = self._contenders(frame)
            keys = self.sort.keys(frame)
        ties = (_tie_break(column).alias(f"tie {at}") for at, column in enumerate(frame))
        order = Order(self.sort.keys, [*self.sort.descending, *[False] * frame.width])
        return frame[order.argsort(keys.with_columns(ties))[: self.k]]

    def of_all(self, frames: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
        best: list[pl.DataFrame] = []
        for frame in frames:
            best = [self.apply(concat([*best, frame]))]
        return best

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema | None:
        return self.sort.schema_after(schema)

    def _contenders(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Drop the rows that the first key alone rules out."""
        first = self.sort.keys(frame).to_series()
        if not 0 < self.k < first.count() or first.dtype.is_nested():
            return frame
        if self.sort.descending[0]:
            return frame.filter(first >= first.top_k(self.k).sort()[:1])
        return frame.filter(first <= first.bottom_k(self.k).sort()[-1:])


def _sortable(objects: pl.Series) -> pl.Series:
    return key_bytes(objects).set(objects.is_null(), None)


def _tie_break(column: pl.Series) -> pl.Series:
    if column.dtype != OBJECT:
        return column
    return pl.Series(list(map(_any_order, to_values(column))), dtype=pl.Binary)


def _any_order(value: object) -> bytes:
    try:
        return encode_key(value)
    except HopError:  # it could not be a key, and is only a tie-break here
        return repr(value).encode()


Operation = Step | Aggregation | MapReduce | Sort | Top
