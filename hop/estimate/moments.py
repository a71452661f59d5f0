"""What a reducer keeps of one estimand's per-unit totals for each key, and the bar they give.

Every estimand is a ratio y/x. For a plain total, x is the unit's size, which is 1 on average, and
the ratio is scaled up to the population. We keep the least-squares slope of y on x and the
residuals about that slope, which do not cancel as sums of squares would. Units that lack a key
have no row, and are put back at the end.
"""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from hop.aggregates.formula import Estimand
from hop.estimate.sampling import FEWEST_SEEN
from hop.estimate.sequence import normal_bound, to_student

_NOISE = 1e-12  # residuals this small beside the values are rounding, not variance


@dataclass
class Sample:
    """The whole units read so far, out of `population`."""

    population: int
    units: int = 0
    size: float = 0.0
    squared_sizes: float = 0.0

    def add(self, size: float) -> None:
        self.units += 1
        self.size += size
        self.squared_sizes += size * size


class Interval(NamedTuple):
    estimate: pl.Expr
    low: pl.Expr
    high: pl.Expr
    is_honest: pl.Expr


@dataclass(frozen=True)
class Moments:
    name: str
    estimand: Estimand

    def of_units(self, size: pl.Expr) -> list[pl.Expr]:
        """The columns for rows that are each one unit's state. Size 0 is outside the sample."""
        y, x = self.estimand.numerator, self.estimand.denominator
        present = (size > 0) & ((y != 0) if x is None else (y != 0) | (x != 0))
        y, x = (
            pl.when(present).then(each).otherwise(0.0) for each in (y, size if x is None else x)
        )
        residual = pl.when(x == 0).then(y).otherwise(0.0)
        return self._named(
            seen=present.cast(pl.UInt32),
            y=y,
            x=x,
            weight=x * x,
            slope=pl.when(x != 0).then(y / x).otherwise(0.0),
            spread=residual * residual,
            least=pl.when(present).then(residual),
            most=pl.when(present).then(residual),
        )

    def merged(self) -> list[pl.Expr]:
        """Aggregations that make one row of a key's rows."""
        weight = self["weight"]
        slope = (weight * self["slope"]).sum() / weight.sum().clip(1e-300)
        return self._named(
            **{name: self[name].sum() for name in ("seen", "y", "x", "weight")},
            slope=slope,
            spread=self._squared_residuals(slope).sum(),
            least=(self["least"] + self._shift(slope)).min(),
            most=(self["most"] + self._shift(slope)).max(),
        )

    def interval(self, sample: Sample, confidence: float) -> Interval:
        """Requires units still unread."""
        done, population = sample.units, sample.population
        z = normal_bound(done, population, confidence)
        t = to_student(z, done - 1)
        unread = (population - sample.size) / sample.size
        y, x = self.estimand.numerator, self.estimand.denominator
        total = y + self["y"] * unread

        if x is None:
            ratio, estimate, scale = self["y"] / sample.size, total, pl.lit(1.0)
            absent, absent_weight = -ratio, (sample.squared_sizes - self["weight"]).clip(0)
            is_clear = pl.lit(True)
        else:
            scale = x + self["x"] * unread
            ratio = estimate = total / scale
            absent, absent_weight = pl.lit(0.0), pl.lit(0.0)
            x_spread = (self["weight"] - self["x"] ** 2 / done).clip(0) * (1 - done / population)
            is_clear = scale > t * x_spread.sqrt() * (1 + unread)  # of zero, that is

        squares = self._squared_residuals(ratio) + absent_weight * ratio**2
        variance = squares / (done - 1) * (1 - done / population) / done
        margin = t * population * variance.sqrt() / (sample.size / done)
        # Skewed totals need more room on the side of their tail than their variance suggests.
        reach = (population - done) / done * z * z / 3
        absent = pl.when(self["seen"] < done).then(absent)
        least = pl.min_horizontal(self["least"] + self._shift(ratio), absent)
        most = pl.max_horizontal(self["most"] + self._shift(ratio), absent)
        low = estimate - (margin - least.clip(None, 0) * reach) / scale
        high = estimate + (margin + most.clip(0) * reach) / scale

        varies = most - least > _NOISE * self["y"].abs() / done
        is_honest = (self["seen"] >= FEWEST_SEEN) & varies & is_clear & (high - low).is_finite()
        low = pl.max_horizontal(low, y) if self.estimand.is_count else low
        return Interval(estimate, low, high, is_honest.fill_null(False))

    def _squared_residuals(self, slope: pl.Expr) -> pl.Expr:
        return self["spread"] + self["weight"] * (self["slope"] - slope) ** 2

    def _shift(self, slope: pl.Expr) -> pl.Expr:
        """What a typical unit's residual gains when it is taken about another slope."""
        return (self["slope"] - slope) * self["x"] / self["seen"].clip(1)

    def __getitem__(self, moment: str) -> pl.Expr:
        return pl.col(f"hop.{moment}.{self.name}")

    def _named(self, **moments: pl.Expr) -> list[pl.Expr]:
        return [value.alias(f"hop.{moment}.{self.name}") for moment, value in moments.items()]
