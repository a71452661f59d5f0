"""A table of estimates with their bars, and the hidden columns that stop rules read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from hop.aggregates.aggregation import Aggregation
from hop.aggregates.parts import ROWS
from hop.estimate.moments import Interval, Moments, Sample
from hop.snapshot import BEST, GROUP_ROWS, WORST, bar_columns


class Ranking(NamedTuple):
    column: str
    descending: bool


@dataclass(frozen=True)
class Estimates:
    aggregation: Aggregation
    confidence: float
    ranking: Ranking | None = None
    """The order whose top k a stop rule wants to be sure of."""
    partitions: int = 1

    @property
    def moments(self) -> Sequence[Moments]:
        return [Moments(*each) for each in self.aggregation.estimands.items()]

    def table(self, states: pl.DataFrame, sample: Sample) -> pl.DataFrame:
        seen = self.aggregation.results(states)
        columns = [ROWS.state.alias(GROUP_ROWS)] if self.aggregation.counts_rows else []
        for moments in self.moments:
            name = moments.name
            columns += _typed(moments, moments.interval(sample, self.confidence), seen[name])
            if self.ranking and self.ranking.column == name:
                # The risk is shared between all the keys that are compared.
                risk = (1 - self.confidence) / max(1, states.height * self.partitions)
                columns += _reach(moments, moments.interval(sample, 1 - risk), self.ranking)
        return seen.with_columns(states.lazy().select(columns).collect(engine="in-memory"))


def _typed(moments: Moments, interval: Interval, seen: pl.Series) -> list[pl.Expr]:
    """The estimate and its bar, in the type of the exact answer and rounded outwards."""
    estimate, low, high, is_honest = interval
    digits = moments.estimand.digits
    if seen.dtype.is_integer() or isinstance(seen.dtype, pl.Decimal):
        scale = getattr(seen.dtype, "scale", 0)
        digits = scale if digits is None else min(scale, digits)
    if digits is not None:
        unit = 10.0**digits
        estimate, low, high = (
            estimate.round(digits),
            (low * unit).floor() / unit,
            (high * unit).ceil() / unit,
        )
    dtype = seen.dtype
    if dtype == pl.Int64 and not moments.estimand.is_count and (seen.abs() > 1 << 40).any():
        dtype = pl.Int128()  # scaled up, it may not fit
    bars = (pl.when(is_honest).then(each) for each in (low, high))
    values = pl.when(pl.lit(seen).is_not_null()).then(estimate), *bars
    names = moments.name, *bar_columns(moments.name)
    return [
        value.cast(dtype, strict=False).alias(name)
        for value, name in zip(values, names, strict=True)
    ]


def _reach(moments: Moments, interval: Interval, ranking: Ranking) -> list[pl.Expr]:
    """How well and how badly each key may yet do, where more is better."""
    _estimate, low, high, is_honest = interval
    worst, best = (low, high) if ranking.descending else (-high, -low)
    # A key that few units have shown has a small total, but it may have any ratio.
    bounded = is_honest | (moments.estimand.denominator is None)
    return [
        pl.when(is_honest).then(worst).otherwise(-math.inf).alias(WORST),
        pl.when(bounded).then(best).fill_nan(None).fill_null(math.inf).alias(BEST),
    ]
