"""Checking Polars expressions when a plan is made, not minutes into its run."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from hop.errors import brief
from spill.errors import HopError

Column = str | pl.Expr
Columns = Column | Iterable[Column]


def row_expressions(
    step: str, columns: Iterable[Columns], named: Mapping[str, Any] | None = None
) -> tuple[pl.Expr, ...]:
    """Names and expressions as expressions, refusing any whose value depends on other rows."""
    listed = [
        each for item in columns for each in (item if isinstance(item, list | tuple) else [item])
    ]
    for each in listed:
        if not isinstance(each, str | pl.Expr):
            raise HopError(
                f"{step} takes column names and Polars expressions, not {brief(each)}. "
                "A Python function goes in map or flat_map"
            )
    expressions = [
        *map(_expression, listed),
        *(_expression(value).alias(name) for name, value in (named or {}).items()),
    ]
    for expression in expressions:
        if not (expression.meta.is_row_separable() or expression.meta.is_literal()):
            raise HopError(
                f"{step} cannot use {expression}: it looks at other rows, and a step sees only a "
                "batch of them. Work that value out in a run of its own and pass it in, or give "
                "the format or type that it would infer"
            )
    return tuple(expressions)


def _expression(value: Any) -> pl.Expr:
    if isinstance(value, pl.Expr):
        return value
    return pl.col(value) if isinstance(value, str) else pl.lit(value)


def select(frame: pl.DataFrame, expressions: Iterable[pl.Expr]) -> pl.DataFrame:
    """As `frame.select`, but constants alone also give a row for each row."""
    expressions = list(expressions)
    selected = frame.select(expressions)
    if selected.height == 1 != frame.height and all(map(_is_constant, expressions)):
        return selected[[0] * frame.height]
    return selected


def _is_constant(expression: pl.Expr) -> bool:
    return not expression.meta.root_names() and not expression.meta.has_multiple_outputs()


@contextlib.contextmanager
def planning(step: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise HopError(f"{step}: {gist(error)}") from None


def gist(error: BaseException) -> str:
    """A Polars message without the query plan that follows it."""
    return str(error).split("\n\nResolved plan")[0].split("\n\nThis error occurred")[0].strip()
