"""Sizing tasks for slow functions, and cutting a job down to a budget of rows."""

import contextlib
import time
from dataclasses import dataclass, replace

import polars as pl

from hop.batches import Batch
from hop.sources.dataset import Split
from hop.steps import Steps
from spill.errors import HopError
from tasktracker.messages import Position
from tasktracker.protocols import Reading, Source

TASK_SECONDS = 0.05
"""Long enough that a task's fixed cost is small, and short enough to stop at."""
_FAST_ROW = 10e-6
_PROBE_SECONDS, _PROBE_ROWS = 0.01, 256


@dataclass(frozen=True)
class Stopwatch:
    """A map step that tries the real steps on a few rows, and gives the seconds a row takes."""

    steps: Steps

    def __call__(self, batch: Batch) -> list[pl.DataFrame]:
        rows = batch.slice(0, 2 * _PROBE_ROWS)
        start, count, timings = 0, 1, []
        with contextlib.suppress(HopError):  # the job itself will report it, and where
            while start < rows.height():
                some = rows.slice(start, start + count)
                began = time.perf_counter()
                list(self.steps(some))
                timings.append((seconds := time.perf_counter() - began, some.height()))
                if start and seconds > _PROBE_SECONDS:  # the first row also pays for any setup
                    break
                start, count = start + count, 2 * count if start else 1
        return [pl.DataFrame({"seconds": [min(s / n for s, n in timings)]})] if timings else []


def rows_per_task(seconds_per_row: float) -> int | None:
    """None if rows are quick. A power of two, so that runs mostly agree on it."""
    if seconds_per_row < _FAST_ROW:
        return None
    return 1 << max(0, int(TASK_SECONDS / seconds_per_row).bit_length() - 1)


def within_budget(split: Split, twin: Split, rows: int) -> Split:
    """The longest run of tasks that holds at most so many rows, counted by reading a twin."""
    for unit in range(split.units):
        position: Position = None
        links = 0
        while links == 0 or position is not None:
            reading = twin.source.read(unit, position)
            rows -= sum(batch.height() for batch in reading.batches)
            if rows < 0:
                return _cut(split, unit, links)
            position, links = reading.resume, links + 1
    return split


def _cut(split: Split, unit: int, links: int) -> Split:
    sampling = split.sampling
    if not links or (sampling.is_sample and unit >= sampling.exact_units):
        return Split(split.source, replace(sampling, last_unit=unit))
    why = sampling.why_no_bars(unit)
    return Split(
        _Shortened(split.source, unit, links), replace(sampling, last_unit=unit + 1, obstacle=why)
    )


@dataclass(frozen=True)
class _Shortened:
    """Ends one chain early. Positions gain their link's number."""

    source: Source
    unit: int
    links: int

    def read(self, unit: int, position: Position) -> Reading:
        link, *inner = position or (0,)
        reading = self.source.read(unit, tuple(inner) or None)
        goes_on = reading.resume and (unit, link + 1) != (self.unit, self.links)
        return replace(
            reading, resume=(link + 1, *reading.resume) if reading.resume and goes_on else None
        )
