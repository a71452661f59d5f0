"""Putting a snapshot and its cells into words."""

import math
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from hop.formats import to_text
from hop.snapshot import Snapshot
from hop.sources.tables.table_reader import SKIPPED
from hop.views.escaping import printable

KINDS = {"exact": "Exact", "estimate": "Estimate", "so_far": "So far"}
_LONGEST_CELL = 300
_RECENT = 50  # progress reports that the pace is taken from


def percent(share: float) -> str:
    return f"{math.floor(share * 1000) / 10:.1f}%"


def basis(snapshot: Snapshot) -> str:
    kind = "estimate" if snapshot.kind == "estimate" else "values so far"
    return f"{kind} from {percent(snapshot.progress)}"


def footing(snapshot: Snapshot) -> str:
    """Goes after the snapshot's kind."""
    if snapshot.kind == "exact":
        return "from all of the input"
    if snapshot.is_stream:
        return "from the stream"
    return f"from {percent(snapshot.progress)} of the input"


def omissions(snapshot: Snapshot) -> Iterator[str]:
    if skipped := snapshot.counters.get(SKIPPED):
        yield f"bad rows skipped: {skipped:,}"
    if snapshot.is_stream:
        from hop.streams.reducer import LATE  # a batch job loads none of that

        if late := snapshot.counters.get(LATE):
            yield f"late rows left out: {late:,}"


def remarks(snapshot: Snapshot) -> list[str]:
    return list(map(printable, (*snapshot.notes, *omissions(snapshot))))


def caveats(last: Snapshot) -> Iterator[str]:
    yield from omissions(last)
    if last.kind != "exact" and not last.is_stream:
        by = f" by {last.stop_reason}" if last.stop_reason else ""
        yield f"stopped{by}: {basis(last)} of the input, not exact"


def cell(value: object, is_amount: bool = False) -> str:
    """Only an amount has commas if it is whole: a year needs none."""
    if value is None:
        return "null"
    if isinstance(value, float) or (is_amount and type(value) in (int, Decimal)):
        return number(value)
    text = value if isinstance(value, str) else str(to_text(value))
    return printable(text[:_LONGEST_CELL]) + "…" * (len(text) > _LONGEST_CELL)


def number(value: Any) -> str:
    if not isinstance(value, float):
        return f"{value:,}"
    return f"{value:,.2f}" if 1e4 <= abs(value) < 1e15 else f"{value:,.6g}"


def rounded(value: Any, low: Any = None, high: Any = None) -> str:
    """An estimate, without digits that are lost in its bar."""
    if value is None or low is None or not 0 < (arm := float(high - low) / 2) < math.inf:
        return cell(value, is_amount=True)
    places = 1 - math.floor(math.log10(arm))
    if places > 0 and not isinstance(value, int):
        return f"{value:,.{places}f}" if places < 10 else number(value)
    return number(int(round(value, places)))


def interval(low: Any, high: Any) -> str:
    return "no bar yet" if low is None else f"{number(low)} to {number(high)}"


def margin(value: Any, low: Any, high: Any) -> str:
    """The longer arm of a bar: as a share of the value, unless it reaches zero."""
    if value is None or low is None:
        return "?"
    arm = float(max(high - value, value - low))
    if abs(value) > arm:
        return f"{_two_digits(100 * arm / abs(float(value)))}%"
    return _two_digits(arm)


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.12g}"


class Forecast:
    """The progress of a run, which never goes back, and the time left at its recent pace."""

    def __init__(self) -> None:
        self._history: deque[tuple[float, float]] = deque(maxlen=_RECENT)
        self.share = 0.0

    def advance(self, share: float, now: float) -> None:
        self.share = max(self.share, share)
        if self.share:
            self._history.append((now, self.share))

    @property
    def time_left(self) -> str:
        if not self._history:
            return "starting"
        (then, before), (now, share) = self._history[0], self._history[-1]
        if share > 0.998:
            return "finishing"
        if share == before:
            return ""
        seconds = math.ceil((1 - share) * (now - then) / (share - before))
        return f"{seconds} s left" if seconds < 120 else f"{round(seconds / 60)} min left"
