"""What a reducer keeps of one estimand's per-unit totals for each key.

Every estimand is a ratio y/x. For a plain total, x is the unit's size, which is 1 on average, and
the ratio is scaled up to the population. We keep the least-squares slope of y on x and the
residuals about that slope, which do not cancel as sums of squares would. Units that lack a key
have no row, and are put back at the end.
"""

from dataclasses import dataclass
from typing import Any

import polars as pl

from hop.aggregates.formula import Estimand

MOMENTS = ("seen", "y", "x", "weight", "slope", "spread", "least", "most")


def squared_residuals(kept: Any, slope: Any) -> Any:
    """About another slope. This and `shift` work on expressions and on arrays alike."""
    return kept["spread"] + kept["weight"] * (kept["slope"] - slope) ** 2


def shift(kept: Any, slope: Any) -> Any:
    """What a typical unit's residual gains when it is taken about another slope."""
    return (kept["slope"] - slope) * kept["x"] / kept["seen"].clip(1)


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
            spread=squared_residuals(self, slope).sum(),
            least=(self["least"] + shift(self, slope)).min(),
            most=(self["most"] + shift(self, slope)).max(),
        )

    def columns(self) -> list[pl.Expr]:
        """What a bar needs of merged rows: the two totals, and then the `MOMENTS`."""
        y, x = self.estimand.numerator, self.estimand.denominator
        totals = self._named(total_y=y, total_x=self["x"] if x is None else x)
        return [each.cast(pl.Float64) for each in (*totals, *map(self.__getitem__, MOMENTS))]

    def __getitem__(self, moment: str) -> pl.Expr:
        return pl.col(f"hop.{moment}.{self.name}")

    def _named(self, **moments: pl.Expr) -> list[pl.Expr]:
        return [value.alias(f"hop.{moment}.{self.name}") for moment, value in moments.items()]
