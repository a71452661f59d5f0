"""What the page shows. The run only leaves its news here, and readers turn that into frames."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from hop.dashboard.activity import Activity
from hop.dashboard.downloads import embedded
from hop.dashboard.graph import highest
from hop.request import Request
from hop.snapshot import Snapshot
from hop.views.escaping import printable
from hop.views.grid import Grid, is_windowed
from hop.views.trail import Trail
from hop.views.wording import KINDS, Forecast, cell, footing, interval, remarks, rounded
from jobtracker.events import Progress

MOST_ROWS = 200
_MOST_COLUMNS = _MOST_COUNTERS = 60
_OURS = "hop."
_WORTH_SHOWING = (
    "tasks spills shuffled_bytes retries backups workers_lost rollbacks restarts rounds "
    "skipped_rows late_rows alerts"
)


class Board:
    def __init__(self, title: str, confidence: float, is_stream: bool, request: Request) -> None:
        self.title, self.is_stream, self._confidence = title, is_stream, confidence
        self.is_writing = request.destination is not None
        self.activity, self.trail, self._forecast = Activity(), Trail(MOST_ROWS), Forecast()
        self.state = "running"
        """Then "done", "stopped" or "failed"."""
        self._error: str | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.activity.begin()
        state = "stopped"
        try:
            yield
            state = "done" if self.trail.latest and self.trail.latest.kind == "exact" else state
        except Exception as error:
            if not self.activity.is_stopped:
                state, self._error = "failed", printable(str(error), keep="\n")
            raise
        finally:
            self.activity.end()
            self.state = state

    def show(self, event: Snapshot | Progress) -> None:
        if isinstance(event, Snapshot):
            self.trail = self.trail.after(event)
        share = event.progress if isinstance(event, Snapshot) else event.share
        self._forecast.advance(share, self.activity.elapsed)

    def frame(self, seen: int = 0) -> dict[str, Any]:
        """For a reader that has the result and the points of the first `seen`."""
        state = self.state  # before the trail, so that the last frame has the last answer
        trail, forecast = self.trail, self._forecast
        latest = trail.latest
        final = latest.measures if latest and latest.is_last else ()
        frame = self.activity.view(final) | {
            "title": self.title,
            "state": state,
            "error": self._error,
            "stream": self.is_stream,
            "writing": self.is_writing,
            "progress": forecast.share,
            "elapsed": self.activity.elapsed,
            "timeLeft": forecast.time_left,
            "counters": _counters(self._totals(latest)),
            "seen": trail.count,
            "trail": [point.number for point in trail.points],
            "points": [vars(point) for point in trail.points if point.number > seen],
        }
        if latest and trail.count > seen:
            frame["result"] = self._result(trail, latest)
        if latest and state != "running" and not self.is_writing:
            frame["downloads"] = embedded(trail)
        return frame

    def _totals(self, latest: Snapshot | None) -> Mapping[str, int]:
        """Tasks' own counts are newer than a snapshot's, but lack earlier rounds and runs."""
        if latest and latest.is_last:
            return latest.counters
        return highest(self.activity.counters(), latest.counters if latest else {})

    def _result(self, trail: Trail, latest: Snapshot) -> dict[str, Any]:
        grid, is_estimate = trail.grid, latest.kind == "estimate"
        is_listing = self.is_writing and latest.is_last
        is_preview = self.is_writing and not is_listing
        return {
            "kind": latest.kind,
            "kindName": KINDS[latest.kind],
            "footing": footing(latest)
            + f", at {self._confidence * 100:g}% confidence" * is_estimate,
            "stopReason": latest.stop_reason,
            "notes": remarks(latest),
            "heading": "Files written" if is_listing else "Result",
            "caption": "a preview of what is being written" if is_preview else trail.caption,
            "windowed": is_windowed(latest),
            "labels": grid.labels,
            "columns": list(_columns(grid)),
            "amounts": [_amount(grid, name) for name in grid.amounts],
        }


def _columns(grid: Grid) -> Iterator[dict[str, Any]]:
    for name in grid.columns[:_MOST_COLUMNS]:
        style = "number" if grid.rows.schema[name].is_numeric() else "text"
        yield {"title": cell(name), "style": style, "cells": grid.cells(name)}
        if grid.has_bars(name):
            bars = [interval(low, high) for _value, low, high in grid.ends(name)]
            yield {"title": "likely between", "style": "number faint", "cells": bars}


def _amount(grid: Grid, name: str) -> dict[str, Any]:
    return {
        "name": name,
        "title": cell(name),
        "cells": [rounded(*ends) for ends in grid.ends(name)],
        "margins": grid.margins(name),
        "placed": grid.placed(name),
    }


def _counters(counters: Mapping[str, int]) -> list[tuple[str, str]]:
    """The user's own come first."""
    own = sorted(name for name in counters if not name.startswith(_OURS))[:_MOST_COUNTERS]
    ours = [name for name in _WORTH_SHOWING.split() if _OURS + name in counters]
    return [(cell(name), f"{counters[name]:,}") for name in own] + [
        (name.replace("_", " "), f"{counters[_OURS + name]:,}") for name in ours
    ]
