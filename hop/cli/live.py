"""The terminal view: a table that converges, over a line of progress."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from hop.cli.terminal import printable
from hop.execution import Events
from hop.formats import dicts, to_text
from hop.snapshot import Snapshot, bar_columns

MOST_ROWS = 1000
_CHART_WIDTH = 24
_LONGEST_CELL = 300
_RECENT = 50  # progress reports that the pace is taken from


def watch(events: Events) -> None:
    """Show a run live, and leave its result. Ctrl-C leaves the latest snapshot."""
    console = Console()
    view = _View(console)
    try:
        view.follow(events)
    except KeyboardInterrupt:
        console.print(Group(*view.result()))
        raise
    console.print(Group(*view.result()))


def watch_writing(events: Events) -> None:
    console = Console(stderr=True)
    view = _View(console, tables=False)
    view.follow(events)
    assert view.latest
    parts = view.latest.table
    folder = printable(parts["path"][0].rpartition("/")[0])
    summary = f"wrote {parts['rows'].sum():,} rows to {folder} in {view.latest.elapsed:.1f} s"
    console.print(Text(summary, "green"))


class _View:
    def __init__(self, console: Console, tables: bool = True) -> None:
        self._console, self._tables = console, tables
        self._began = time.monotonic()
        self._history: deque[tuple[float, float]] = deque(maxlen=_RECENT)
        self.latest: Snapshot | None = None

    def follow(self, events: Events) -> None:
        live = Live(console=self._console, auto_refresh=False, transient=True)
        table: list[RenderableType] = []
        with contextlib.closing(events), live:
            for event in events:
                if isinstance(event, Snapshot):
                    self.latest = event
                    if event.kind == "exact":
                        return
                    room = max(1, self._console.height - 6 - 2 * len(event.notes))
                    table = [self._frozen(Group(*_describe(event, room)))] if self._tables else []
                share = event.progress if isinstance(event, Snapshot) else event.share
                live.update(Group(*table, self._status(share)), refresh=True)

    def result(self) -> Iterator[RenderableType]:
        snapshot = self.latest
        if snapshot is None:
            yield Text("stopped before the first answer", "yellow")
        elif snapshot.kind == "exact":
            yield from _describe(snapshot, MOST_ROWS)
            yield Text(f"exact, in {snapshot.elapsed:.1f} s", "green")
        else:
            yield from _describe(snapshot, MOST_ROWS)
            yield Text(f"stopped: {_basis(snapshot)} of the input, not exact", "bold yellow")

    def _frozen(self, renderable: RenderableType) -> RenderableType:
        """Laid out once, as progress is redrawn more often than the table changes."""
        return SegmentLines(self._console.render_lines(renderable, pad=False), new_lines=True)

    def _status(self, share: float) -> RenderableType:
        now = time.monotonic()
        share = max(share, self._history[-1][1]) if self._history else share
        if share:
            self._history.append((now, share))
        words = [_percent(share), f"{now - self._began:.1f} s", self._time_left()]
        if self.latest:
            words += [_basis(self.latest), "Ctrl-C keeps it"]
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


def _basis(snapshot: Snapshot) -> str:
    kind = "estimate" if snapshot.kind == "estimate" else "values so far"
    return f"{kind} from {_percent(snapshot.progress)}"


def _percent(share: float) -> str:
    return f"{math.floor(share * 1000) / 10:.1f}%"


def _describe(snapshot: Snapshot, most_rows: int) -> Iterator[RenderableType]:
    yield _table(snapshot, dicts(snapshot.table.head(most_rows)))
    if (hidden := snapshot.table.height - most_rows) > 0:
        more = f"{hidden:,} more rows: use -o or --format csv" if snapshot.kind == "exact" else "…"
        yield Text(more, "dim")
    counters = [f"{k}: {v:,}" for k, v in snapshot.counters.items() if not k.startswith("hop.")]
    for note in filter(None, (*snapshot.notes, ", ".join(counters))):
        yield Text(printable(note), "dim")


def _table(snapshot: Snapshot, rows: list[dict[str, Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    columns: list[list[Text]] = []

    def add(header: str, cells: list[Text], **layout: Any) -> None:
        table.add_column(Text(printable(header)), **layout)
        columns.append(cells)

    for name, dtype in snapshot.values.schema.items():
        cells = [_cell(row[name]) for row in rows]
        if dtype.is_numeric():
            add(name, cells, justify="right", no_wrap=True)
        else:
            add(name, cells, overflow="fold" if snapshot.kind == "exact" else "ellipsis")
        if name in snapshot.estimable and snapshot.kind == "estimate":
            add("likely between", [_interval(row, name) for row in rows], no_wrap=True)
    if len(snapshot.estimable) == 1 and rows:
        (name,) = snapshot.estimable
        scale = _CHART_WIDTH / max(1, *(row[bar_columns(name)[1]] or row[name] for row in rows))
        add("", [_bar(row, name, scale) for row in rows], no_wrap=True, overflow="crop")
    for line in zip(*columns, strict=True):
        table.add_row(*line)
    return table


def _cell(value: object) -> Text:
    if value is None:
        return Text("null", "dim")
    text = f"{value:,}" if type(value) is int else str(to_text(value))
    return Text(printable(text[:_LONGEST_CELL]) + "…" * (len(text) > _LONGEST_CELL))


def _interval(row: dict[str, Any], name: str) -> Text:
    low, high = (row[bar] for bar in bar_columns(name))
    return Text("no bar yet" if low is None else f"{low:,} to {high:,}", "dim")


def _bar(row: dict[str, Any], name: str, scale: float) -> Text:
    """Solid up to the low end, and shaded from there to the high."""
    low, high = (row[name] if row[bar] is None else row[bar] for bar in bar_columns(name))
    solid = math.ceil(low * scale)
    return Text("█" * solid + "░" * (math.ceil(high * scale) - solid), "cyan")
