"""What the planner needs of an input."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from pathlib import Path
from typing import Protocol

import polars as pl

from hop.estimate.sampling import Sampling
from hop.sources.layout import Grain
from tasktracker.messages import Position
from tasktracker.protocols import Reading, Source


@dataclass(frozen=True)
class Split:
    source: Source
    sampling: Sampling

    @property
    def units(self) -> int:
        return self.sampling.units


class Dataset(Protocol):
    """An input as it stood when a run began."""

    @property
    def schema(self) -> pl.Schema | None: ...

    @property
    def size(self) -> int:
        """Roughly, in bytes."""

    def split(self, grain: Grain) -> Split: ...


class Input(Protocol):
    @property
    def schema(self) -> pl.Schema | None: ...

    @property
    def paths(self) -> Sequence[str]:
        """The files, folders and patterns that it names."""

    def open(self, scratch: Path) -> Dataset: ...


@dataclass(frozen=True)
class Part:
    source: Source
    units: int
    size: int


class Joined:
    """The units of several sources, one after another."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._starts = list(accumulate((part.units for part in parts), initial=0))
        self.units = self._starts[-1]
        self.size = sum(part.size for part in parts)

    def read(self, unit: int, position: Position) -> Reading:
        at = bisect.bisect_right(self._starts, unit) - 1
        part = self._parts[at]
        reading = part.source.read(unit - self._starts[at], position)
        return replace(reading, share=reading.share * part.size / self.size)


@dataclass(frozen=True)
class _Glimpse:
    source: Source
    units: range

    def read(self, unit: int, position: Position) -> Reading:
        reading = self.source.read(self.units[unit], position)
        return Reading(islice(reading.batches, 1), 1 / len(self.units))


def glimpse(dataset: Dataset, seed: int, tasks: int = 4) -> Split:
    """A few megabytes from all over a dataset, to plan by. Answers never rest on it."""
    whole = dataset.split(Grain(seed=seed, page_size=4 << 10, most_strata=512))
    units = range(whole.units)[:: max(1, whole.units // tasks)][:tasks]
    return Split(_Glimpse(whole.source, units), Sampling.none(len(units), "this is a glimpse"))
