"""Saying what a snapshot rests on."""

import math
from collections.abc import Iterator

from hop.snapshot import Snapshot
from hop.sources.tables.table_reader import SKIPPED
from hop.streams.reducer import LATE


def percent(share: float) -> str:
    return f"{math.floor(share * 1000) / 10:.1f}%"


def basis(snapshot: Snapshot) -> str:
    kind = "estimate" if snapshot.kind == "estimate" else "values so far"
    return f"{kind} from {percent(snapshot.progress)}"


def caveats(last: Snapshot) -> Iterator[str]:
    if skipped := last.counters.get(SKIPPED):
        yield f"bad rows skipped: {skipped:,}"
    if late := last.counters.get(LATE):
        yield f"late rows left out: {late:,}"
    if last.kind != "exact" and not last.is_stream:
        by = f" by {last.stop_reason}" if last.stop_reason else ""
        yield f"stopped{by}: {basis(last)} of the input, not exact"
