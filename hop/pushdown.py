"""Working out what a plan needs of its input, so that the rest is never read."""

import contextlib
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from hop.aggregates.aggregation import Aggregation
from hop.operations import Operation, Sort, Top
from hop.sources.dataset import Needs
from hop.steps import Filter, Select, WithColumns

Range = tuple[Any, Any]
"""A column's least and greatest value in some rows, or None where unknown."""
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq)


def needs_of(operations: Sequence[Operation]) -> Needs:
    filters: list[pl.Expr] = []
    for operation in operations:
        if not isinstance(operation, Filter):
            break
        filters += (part for each in operation.expressions for part in _conjuncts(each))
    first = next((each for each in operations if isinstance(each, Aggregation)), None)
    return Needs(_columns(operations), filters, first.ordered_columns if first else frozenset())


def _columns(operations: Sequence[Operation]) -> frozenset[str] | None:
    """Those that are read before something drops the rest."""
    read: list[pl.Expr] = []
    for operation in operations:
        match operation:
            case Filter(expressions) | WithColumns(expressions) | Sort(expressions):
                read += expressions
            case Top(sort=None):
                pass
            case Select(expressions):
                return _roots([*read, *expressions])
            case Aggregation():
                return _roots([*read, *operation.inputs])
            case _:
                break
    return None


def _roots(expressions: Iterable[pl.Expr]) -> frozenset[str] | None:
    metas = [expression.meta for expression in expressions]
    if any(meta.has_multiple_outputs() or _selects(meta) for meta in metas):
        return None
    return frozenset(name for meta in metas for name in meta.root_names())


def _selects(meta: Any) -> bool:
    """Whether a selector hides in it, as in `pl.struct(pl.all())` or `pl.nth(2)`."""
    return bool(meta.is_column_selection() and not meta.root_names()) or any(
        _selects(each.meta) for each in meta.pop()
    )


def _conjuncts(expression: pl.Expr) -> Iterator[pl.Expr]:
    inputs = expression.meta.pop()
    if len(inputs) == 2 and any(expression.meta.eq(a & b) for a, b in (inputs, inputs[::-1])):
        for each in inputs:
            yield from _conjuncts(each)
    else:
        yield expression


def may_pass(
    filters: Sequence[pl.Expr], ranges: Mapping[str, Sequence[Range]], schema: pl.Schema, count: int
) -> list[bool]:
    """For each of `count` groups of rows, False if their ranges show that none passes."""
    passes = pl.Series([True] * count, dtype=pl.Boolean)
    for name, spans in ranges.items():
        # Statistics leave out NaN, which is greater than any number.
        highest = [float("nan") if schema[name].is_float() else high for _low, high in spans]
        with contextlib.suppress(pl.exceptions.PolarsError, TypeError, ValueError):
            if schema[name].is_float() or _is_exact(schema[name]):
                ends = pl.DataFrame({"low": [low for low, _high in spans], "high": highest}).cast(
                    schema[name]
                )
                for test in (test for each in filters for test in _range_tests(each, name)):
                    passes &= ends.select(test.fill_null(True)).to_series()
    return passes.to_list()


def _is_exact(dtype: pl.DataType) -> bool:
    """Whether statistics reach Python unrounded, and in the order that Polars compares by."""
    if isinstance(dtype, pl.Datetime):
        return dtype.time_unit != "ns" and dtype.time_zone is None
    return dtype.is_integer() or dtype.is_decimal() or dtype in (pl.Date, pl.String)


def _range_tests(expression: pl.Expr, name: str) -> Iterator[pl.Expr]:
    """What a group's `low` and `high` must satisfy, if this compares the column with constants."""
    column, low, high = pl.col(name), pl.col("low"), pl.col("high")
    constants = [each for each in expression.meta.pop() if not each.meta.root_names()]
    if expression.meta.root_names() != [name]:
        return
    for value in constants:
        for compare in _ORDERS:
            if expression.meta.eq(compare(column, value)):
                if compare is operator.eq:
                    yield (low <= value) & (value <= high)
                else:
                    yield compare(low, value) | compare(high, value)
        for other in constants:
            if expression.meta.eq(column.is_between(value, other)):
                yield (value <= high) & (low <= other)
