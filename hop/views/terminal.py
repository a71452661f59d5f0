"""The terminal view: a table that converges, over a line of progress."""

import contextlib
import time
from dataclasses import replace

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from hop.execution import Events
from hop.snapshot import Snapshot
from hop.streams.window import CLOSED
from hop.views.escaping import printable
from hop.views.tables import describe
from hop.views.wording import Forecast, basis, caveats, percent
from spill.errors import without_secrets

_FRAME_SECONDS = 0.2


def watch(events: Events) -> Snapshot:
    """Show a run live, and leave its result. Ctrl-C leaves the latest snapshot."""
    view = TerminalView()
    try:
        view.follow(events)
    except KeyboardInterrupt:
        view.leave(view.latest)
        raise
    view.leave(view.latest)
    assert view.latest
    return view.latest


def watch_writing(events: Events) -> Snapshot:
    console = Console(stderr=True)
    view = TerminalView(console, tables=False)
    view.follow(events)
    assert view.latest
    parts, written = view.latest.table, "no files"
    if parts.height:
        folder = printable(without_secrets(parts["path"][0]).rpartition("/")[0])
        written = f"{parts['rows'].sum():,} rows to {folder}"
    console.print(Text(f"wrote {written} in {view.latest.elapsed:.1f} s", "green"))
    return view.latest


class TerminalView:
    def __init__(self, console: Console | None = None, tables: bool = True) -> None:
        self._console, self._tables = console or Console(), tables
        self._began, self._forecast = time.monotonic(), Forecast()
        self._next_draw = 0.0
        self.latest: Snapshot | None = None

    def follow(self, events: Events) -> None:
        live = Live(console=self._console, auto_refresh=False, transient=True)
        table: list[RenderableType] = []
        with contextlib.closing(events), live:
            for event in events:
                if isinstance(event, Snapshot):
                    self.latest = event
                    if event.is_last:
                        return
                    if event.is_stream:
                        event = self.latest = self._without_closed_rows(event)
                    elif time.monotonic() < self._next_draw:
                        continue
                    self._next_draw = time.monotonic() + _FRAME_SECONDS
                    room = max(1, self._console.height - 8 - 2 * len(event.notes))
                    rows = Group(*describe(event, self._console.width, room), Text())
                    table = [self._frozen(rows)] if self._tables else []
                share = event.progress if isinstance(event, Snapshot) else event.share
                live.update(Group(*table, self._status(share)), refresh=True)

    def leave(self, last: Snapshot | None) -> None:
        if last is None:
            self._console.print(Text("stopped before the first answer", "yellow"))
            return
        lines = [Text(line, "bold yellow") for line in caveats(last)]
        if last.kind == "exact":
            lines.append(Text(f"exact, in {last.elapsed:.1f} s", "green"))
        self._console.print(Group(*describe(last, self._console.width), *lines))

    def _without_closed_rows(self, snapshot: Snapshot) -> Snapshot:
        """Each comes only once, so it is printed for good, above the view."""
        if CLOSED not in snapshot.table:
            return snapshot
        is_closed = snapshot.table[CLOSED]
        closed, rest = (
            snapshot.table.filter(rows).drop(CLOSED) for rows in (is_closed, ~is_closed)
        )
        if closed.height:
            bare = replace(snapshot, table=closed, notes=(), counters={})
            self._console.print(Group(*describe(bare, self._console.width)))
        return replace(snapshot, table=rest)

    def _frozen(self, renderable: RenderableType) -> RenderableType:
        """Laid out once, as progress is redrawn more often than the table changes."""
        return SegmentLines(self._console.render_lines(renderable, pad=False), new_lines=True)

    def _status(self, share: float) -> RenderableType:
        now = time.monotonic()
        if self.latest and self.latest.is_stream:
            return Text(f"following · {now - self._began:.0f} s · Ctrl-C stops", "dim")
        self._forecast.advance(share, now)
        share = self._forecast.share
        words = [percent(share), f"{now - self._began:.1f} s", self._forecast.time_left]
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(1.0, share, width=20, complete_style="cyan")
        line.add_row(bar, Text(" · ".join(filter(None, words)), no_wrap=True))
        if not (self.latest and self._tables):
            return line
        return Group(
            Text.assemble((basis(self.latest), "bold"), (" · Ctrl-C keeps it", "dim")), line
        )
