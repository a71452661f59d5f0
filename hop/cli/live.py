"""The terminal view: a table that converges, over a line of progress."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from hop.cli.tables import describe
from hop.execution import Events
from hop.snapshot import Snapshot
from hop.streams.window import CLOSED
from hop.views.escaping import printable
from hop.views.wording import basis, caveats, percent

_FRAME_SECONDS = 0.2
_RECENT = 50  # progress reports that the pace is taken from


def watch(events: Events) -> Snapshot:
    """Show a run live, and leave its result. Ctrl-C leaves the latest snapshot."""
    console = Console()
    view = _View(console)
    try:
        view.follow(events)
    except KeyboardInterrupt:
        console.print(Group(*view.result()))
        raise
    console.print(Group(*view.result()))
    assert view.latest
    return view.latest


def watch_writing(events: Events) -> Snapshot:
    console = Console(stderr=True)
    view = _View(console, tables=False)
    view.follow(events)
    assert view.latest
    parts = view.latest.table
    folder = printable(parts["path"][0].rpartition("/")[0])
    summary = f"wrote {parts['rows'].sum():,} rows to {folder} in {view.latest.elapsed:.1f} s"
    console.print(Text(summary, "green"))
    return view.latest


class _View:
    def __init__(self, console: Console, tables: bool = True) -> None:
        self._console, self._tables = console, tables
        self._began = time.monotonic()
        self._history: deque[tuple[float, float]] = deque(maxlen=_RECENT)
        self._next_draw = 0.0
        self.latest: Snapshot | None = None

    def follow(self, events: Events) -> None:
        live = Live(console=self._console, auto_refresh=False, transient=True)
        table: list[RenderableType] = []
        with contextlib.closing(events), live:
            for event in events:
                if isinstance(event, Snapshot):
                    self.latest = event
                    if event.kind == "exact" or event.stop_reason:
                        return
                    if event.is_stream:
                        event = self.latest = self._without_closed_rows(event)
                    elif time.monotonic() < self._next_draw:
                        continue
                    self._next_draw = time.monotonic() + _FRAME_SECONDS
                    room = max(1, self._console.height - 6 - 2 * len(event.notes))
                    rows = Group(*describe(event, self._console.width, room))
                    table = [self._frozen(rows)] if self._tables else []
                share = event.progress if isinstance(event, Snapshot) else event.share
                live.update(Group(*table, self._status(share)), refresh=True)

    def result(self) -> Iterator[RenderableType]:
        if (snapshot := self.latest) is None:
            yield Text("stopped before the first answer", "yellow")
            return
        yield from describe(snapshot, self._console.width)
        yield from (Text(line, "bold yellow") for line in caveats(snapshot))
        if snapshot.kind == "exact":
            yield Text(f"exact, in {snapshot.elapsed:.1f} s", "green")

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
        share = max(share, self._history[-1][1]) if self._history else share
        if share:
            self._history.append((now, share))
        words = [percent(share), f"{now - self._began:.1f} s", self._time_left()]
        if self.latest:
            words += [basis(self.latest), "Ctrl-C keeps it"]
        line = Table.grid(padding=(0, 1))
        text = Text(" · ".join(filter(None, words)), no_wrap=True)
        line.add_row(ProgressBar(1.0, share, width=20), text)
        return line

    def _time_left(self) -> str:
        if not self._history:
            return "starting"
        (then, before), (now, share) = self._history[0], self._history[-1]
        if share > 0.998:
            return "finishing"
        if share == before:
            return ""
        seconds = math.ceil((1 - share) * (now - then) / (share - before))
        return f"{seconds} s left" if seconds < 120 else f"{round(seconds / 60)} min left"
