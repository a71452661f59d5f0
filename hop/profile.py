"""Rows, bytes and time for each step, which workers report as counters."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from hop.batches import Batch, Frame
from spill.blocks import weigh
from tasktracker.context import FOLD, PROFILE, READ, increment, timed

REDUCE = "reduce"


class Measure(NamedTuple):
    """What came out of a step, and the time that it took on all workers together."""

    job: int
    step: str
    position: int
    rows: int | None
    bytes: int | None
    seconds: float | None


def measured(name: str, batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in timed(name, batches):
        increment(f"{PROFILE}{name} rows", batch.height())
        if isinstance(batch, Frame):
            increment(f"{PROFILE}{name} bytes", weigh(batch.frame()))
        yield batch


def measures(
    job: int,
    before: Sequence[str],
    after: Sequence[str],
    size: int | None,
    counters: Mapping[str, int],
) -> list[Measure]:
    """From the names of the steps on each side of the shuffle, and the size of the input."""
    positions = itertools.count()

    def measure(step: str, name: str) -> Measure:
        rows, size, ns = (counters.get(f"{PROFILE}{name} {u}") for u in ("rows", "bytes", "ns"))
        return Measure(job, step, next(positions), rows, size, ns and ns / 1e9)

    return [
        measure(READ, READ)._replace(bytes=size),
        *(measure(step, f"map {at}") for at, step in enumerate(before)),
        measure("shuffle", FOLD)._replace(bytes=counters.get("hop.shuffled_bytes", 0)),
        *([measure(REDUCE, REDUCE)] if f"{PROFILE}{REDUCE} ns" in counters else []),
        *(measure(step, f"reduce {at}") for at, step in enumerate(after)),
    ]


def to_table(all_measures: Sequence[Measure]) -> pl.DataFrame:
    """The rounds of a loop add up, as they number their jobs alike."""
    types = pl.Int64, pl.String, pl.Int64, pl.Int64, pl.Int64, pl.Float64
    table = pl.DataFrame(all_measures, dict(zip(Measure._fields, types, strict=True)), orient="row")
    amounts = pl.col("rows", "bytes", "seconds")
    totals = table.group_by("job", "position", "step").agg(
        pl.when(amounts.count() > 0).then(amounts.sum())
    )
    return totals.sort("job", "position").drop("position")
