"""A table of estimates with their bars, and the hidden columns that stop rules read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from hop.aggregates.aggregation import Aggregation
from hop.aggregates.formula import Estimand
from hop.aggregates.parts import ROWS
from hop.estimate.interval import Interval, Observed, Sample
from hop.estimate.moments import Moments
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

    @cached_property
    def moments(self) -> Sequence[Moments]:
        return [Moments(*each) for each in self.aggregation.estimands.items()]

    def table(self, states: pl.DataFrame, sample: Sample, keys: int) -> pl.DataFrame:
        """For some of a partition's states, of which there are at most so many `keys`."""
        seen = self.aggregation.results(states)
        columns = [states[ROWS.name].alias(GROUP_ROWS)] if self.aggregation.counts_rows else []
        names = self.aggregation.estimands
        for name, observed in zip(names, Observed.of(states, self.moments), strict=True):
            interval = observed.interval(sample, self.confidence)
            columns += _typed(observed.estimand, interval, seen[name])
            if self.ranking and self.ranking.column == name:
                # The risk is shared between all the keys that are compared.
                risk = (1 - self.confidence) / max(1, keys * self.partitions)
                interval = observed.interval(sample, 1 - risk)
                columns += _reach(observed.estimand, interval, self.ranking)
        return seen.with_columns(columns)


@np.errstate(all="ignore")
def _typed(estimand: Estimand, interval: Interval, seen: pl.Series) -> list[pl.Series]:
    """The estimate and its bar, in the type of the exact answer and rounded outwards."""
    estimate, low, high, is_honest = interval
    digits, dtype = estimand.digits, seen.dtype
    if dtype.is_integer() or isinstance(dtype, pl.Decimal):
        scale = getattr(dtype, "scale", 0)
        digits = scale if digits is None else min(scale, digits)
    if digits is not None:
        unit = 10.0**digits
        estimate = estimate.round(digits)
        low, high = np.floor(low * unit) / unit, np.ceil(high * unit) / unit
    if (
        dtype == pl.Int64
        and (abs(np.where(is_honest, high - low, 0)) + abs(estimate) > 2**62).any()
    ):
        dtype = pl.Int128()  # scaled up, it does not fit
    values = pl.Series(seen.name, estimate)
    if seen.has_nulls():
        values = values.set(seen.is_null(), None)
    bars = (
        pl.Series(name, np.where(is_honest, end, np.nan), nan_to_null=True)
        for name, end in zip(bar_columns(seen.name), (low, high), strict=True)
    )
    return [column.cast(dtype, strict=False) for column in (values, *bars)]


def _reach(estimand: Estimand, interval: Interval, ranking: Ranking) -> list[pl.Series]:
    """How well and how badly each key may yet do, where more is better."""
    _estimate, low, high, is_honest = interval
    worst, best = (low, high) if ranking.descending else (-high, -low)
    # A key that few units have shown has a small total, but it may have any ratio.
    bounded = (is_honest | (estimand.denominator is None)) & ~np.isnan(best)
    return [
        pl.Series(WORST, np.where(is_honest, worst, -np.inf)),
        pl.Series(BEST, np.where(bounded, best, np.inf)),
    ]
