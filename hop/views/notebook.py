"""The notebook view: a table and its charts, updated in place."""

import contextlib
import time
from dataclasses import replace
from typing import Any

from IPython import get_ipython
from IPython.display import DisplayHandle

from hop.execution import Events
from hop.snapshot import Snapshot
from hop.views.html import MOST_ROWS, snapshot_html, waiting_html
from hop.views.trail import Trail
from hop.views.wording import Forecast, percent

_FRAME_SECONDS = 0.25


class NotebookView:
    def __init__(self) -> None:
        self._output, self._began = DisplayHandle(), time.monotonic()
        self._trail, self._forecast = Trail(MOST_ROWS), Forecast()

    @property
    def latest(self) -> Snapshot | None:
        return self._trail.latest and replace(self._trail.latest, trail=self._trail)

    def follow(self, events: Events) -> None:
        self._output.display(self._frame(), raw=True)
        due = 0.0
        with contextlib.closing(events):
            for event in events:
                now = time.monotonic()
                if isinstance(event, Snapshot):
                    self._trail = self._trail.after(event)
                self._forecast.advance(
                    event.progress if isinstance(event, Snapshot) else event.share, now
                )
                # A stream may fall silent, so that no later frame would show this snapshot.
                if now >= due or (isinstance(event, Snapshot) and event.is_stream):
                    self._output.update(self._frame(), raw=True)
                    due = now + _FRAME_SECONDS

    def leave(self, last: Snapshot) -> None:
        """Show it for good, unless the cell ends by showing it anyway."""
        self._output.update(last)
        events = get_ipython().events

        def after_cell(cell: Any) -> None:
            events.unregister("post_run_cell", after_cell)
            if cell and cell.result is last:
                self._output.update({"text/plain": ""}, raw=True)

        events.register("post_run_cell", after_cell)

    def _frame(self) -> dict[str, str]:
        latest, forecast = self.latest, self._forecast
        words = [f"{time.monotonic() - self._began:.1f} s"]
        if not (latest and latest.is_stream):
            words += [forecast.time_left]
        if latest is None:
            status = " · ".join(filter(None, [percent(forecast.share), *words]))
            return {"text/html": waiting_html(status), "text/plain": status}
        status = " · ".join(filter(None, [*words, "interrupt to keep this answer"]))
        return {"text/html": snapshot_html(latest, status), "text/plain": repr(latest)}
