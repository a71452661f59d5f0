"""What a reducer keeps of one total's per-unit values for each key, and the bar they give.

A unit's `size` is 1 on average and its `rate` is its total over its size. The estimate is a ratio
to size, which for equal tasks is the plain mean. Units that lack a key have no row, and their
zeros are put back at the end. Spread is kept about the mean, where it does not cancel.
"""

from dataclasses import dataclass

import polars as pl

from hop.estimate.sampling import FEWEST_SEEN
from hop.estimate.sequence import normal_bound, to_student
from hop.snapshot import bar_columns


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


@dataclass(frozen=True)
class Moments:
    total: str
    """The column that holds all that has been seen, in sampled units or not."""

    def of_units(self, size: pl.Expr) -> list[pl.Expr]:
        """The columns for rows that are each one unit's total. Size 0 is outside the sample."""
        total = pl.col(self.total) * (size > 0)
        rate = (total / size).fill_nan(0.0)
        extreme = pl.when(total != 0).then(rate)
        return self._named(
            sampled=total,
            seen=(total != 0).cast(pl.UInt32),
            weight=(total != 0) * size**2,
            mean=rate,
            spread=pl.lit(0.0),
            least=extreme,
            most=extreme,
        )

    def merged(self) -> list[pl.Expr]:
        """Aggregations that make one row of a key's rows."""
        weight, mean = self["weight"], self["mean"]
        centre = ((weight * mean).sum() / weight.sum()).fill_nan(0.0)
        return self._named(
            sampled=self["sampled"].sum(),
            seen=self["seen"].sum(),
            weight=weight.sum(),
            mean=centre,
            spread=self["spread"].sum() + (weight * (mean - centre) ** 2).sum(),
            least=self["least"].min(),
            most=self["most"].max(),
        )

    def estimate(self, sample: Sample, confidence: float) -> list[pl.Expr]:
        """The estimate of a count, and its low and high. Requires units still unread."""
        done, population = sample.units, sample.population
        seen = pl.col(self.total)
        rate = self["sampled"] / sample.size
        estimate = seen + rate * (population - sample.size)

        absent = (sample.squared_sizes - self["weight"]).clip(0)
        residuals = self["spread"] + self["weight"] * (self["mean"] - rate) ** 2 + absent * rate**2
        variance = residuals / (done - 1) * (1 - done / population) / done
        error = population * variance.sqrt() / (sample.size / done)

        z = normal_bound(done, population, confidence)
        margin = to_student(z, done - 1) * error
        # Skewed totals need more room on the side of their tail than their variance suggests.
        reach = (population - done) / done * z * z / 3
        least = pl.when(self["seen"] < done).then(0.0).otherwise(self["least"])
        low = pl.max_horizontal(estimate - margin - (rate - least) * reach, seen)
        high = estimate + margin + (self["most"] - rate) * reach

        has_bar = (self["seen"] >= FEWEST_SEEN) & (self["most"] > least)
        low_name, high_name = bar_columns(self.total)
        return [
            estimate.round().cast(pl.Int64).alias(self.total),
            pl.when(has_bar).then(low.floor()).cast(pl.Int64).alias(low_name),
            pl.when(has_bar).then(high.ceil().clip(None, 2.0**62)).cast(pl.Int64).alias(high_name),
        ]

    def __getitem__(self, moment: str) -> pl.Expr:
        return pl.col(f"hop.{moment}.{self.total}")

    def _named(self, **moments: pl.Expr) -> list[pl.Expr]:
        return [value.alias(f"hop.{moment}.{self.total}") for moment, value in moments.items()]
