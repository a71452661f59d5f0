"""What the order of a job's units allows us to say before all are read."""

from dataclasses import dataclass
from typing import Self

from hop.sources.layout import Grain

FEWEST_UNITS = 20
FEWEST_SEEN = 10
"""A key gets a bar once it has turned up in this many units."""


@dataclass(frozen=True)
class Sampling:
    """The first `exact_units` are counted as they are. The rest come in random order."""

    units: int
    exact_units: int = 0
    sampled_share: float = 1.0
    """How much of the input the random ones are."""
    obstacle: str | None = None
    last_unit: int | None = None
    """The job stops before this unit, to keep to a budget."""

    @classmethod
    def none(cls, units: int, why: str, in_order: bool = True) -> Self:
        return cls(units, 0 if in_order else units, obstacle=why)

    @classmethod
    def of(cls, units: int, grain: Grain) -> Self:
        return cls.none(units, "the input is read in order") if grain.seed is None else cls(units)

    @property
    def population(self) -> int:
        return self.units - self.exact_units

    @property
    def is_sample(self) -> bool:
        return not self.obstacle and self.population >= FEWEST_UNITS

    def why_no_bars(self, units_committed: int) -> str | None:
        if not self.is_sample:
            return self.obstacle or f"the input makes fewer than {FEWEST_UNITS} tasks to sample"
        if units_committed < self.exact_units:
            return "the files that cannot be sampled are being read first"
        if units_committed < self.exact_units + FEWEST_SEEN:
            return f"fewer than {FEWEST_SEEN} tasks of the sample are done"
        return None
