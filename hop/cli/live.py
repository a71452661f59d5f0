"""The terminal view: a table that converges, over a line of progress."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import SegmentLines
from rich.table import Table
from rich.text import Text

from hop.cli.terminal import printable
from hop.cli.wording import basis, caveats, percent
from hop.execution import Events
from hop.formats import dicts, to_text
from hop.snapshot import Snapshot, bar_columns
from hop.streams.window import CLOSED

MOST_ROWS = 1000
_CHART_WIDTH = 24
_LONGEST_CELL = 300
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
                    table = [self._frozen(Group(*_describe(event, room)))] if self._tables else []
                share = event.progress if isinstance(event, Snapshot) else event.share
                live.update(Group(*table, self._status(share)), refresh=True)

    def result(self) -> Iterator[RenderableType]:
        if (snapshot := self.latest) is None:
            yield Text("stopped before the first answer", "yellow")
            return
        yield from _describe(snapshot, MOST_ROWS)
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
            self._console.print(
                _table(replace(snapshot, table=closed), dicts(closed.head(MOST_ROWS)))
            )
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
        is_key = name not in snapshot.estimable and dtype.is_integer()  # a year needs no comma
        cells = [
            _cell(str(row[name]) if is_key and row[name] is not None else row[name]) for row in rows
        ]
        if dtype.is_numeric():
            add(name, cells, justify="right", no_wrap=True)
        else:
            add(name, cells, overflow="fold" if snapshot.kind == "exact" else "ellipsis")
        if name in snapshot.estimable and snapshot.kind == "estimate":
            if len(snapshot.estimable) == 1:
                add("likely between", [_interval(row, name) for row in rows], no_wrap=True)
            else:
                add("±", [_margin(row, name) for row in rows], justify="right", no_wrap=True)
    if (
        len(snapshot.estimable) == 1
        and len(rows) > 1
        and (chart := _chart(rows, *snapshot.estimable))
    ):
        add("", chart, no_wrap=True, overflow="crop")
    for line in zip(*columns, strict=True):
        table.add_row(*line)
    return table


def _cell(value: object) -> Text:
    if value is None:
        return Text("null", "dim")
    text = _number(value) if isinstance(value, float) or type(value) is int else str(to_text(value))
    return Text(printable(text[:_LONGEST_CELL]) + "…" * (len(text) > _LONGEST_CELL))


def _number(value: float) -> str:
    if not isinstance(value, float):
        return f"{value:,}"
    return f"{value:,.2f}" if 1e4 <= abs(value) < 1e15 else f"{value:,.6g}"


def _interval(row: dict[str, Any], name: str) -> Text:
    low, high = (row[bar] for bar in bar_columns(name))
    return Text("no bar yet" if low is None else f"{_number(low)} to {_number(high)}", "dim")


def _margin(row: dict[str, Any], name: str) -> Text:
    value, low, high = (row[each] for each in (name, *bar_columns(name)))
    if low is None:
        return Text("?", "dim")
    margin = float(max(high - value, value - low))
    return Text(
        f"{100 * margin / abs(float(value)):.2g}%" if abs(value) > margin else f"{margin:.2g}",
        "dim",
    )


def _chart(rows: list[dict[str, Any]], name: str) -> list[Text] | None:
    """Solid up to each low end, and shaded from there to the high. Only for amounts."""
    ends = [
        [float(row[name] or 0 if row[bar] is None else row[bar]) for bar in bar_columns(name)]
        for row in rows
    ]
    if not all(0 <= high < math.inf for _low, high in ends) or not (
        top := max(high for _low, high in ends)
    ):
        return None
    widths = ([math.ceil(max(0, end) / top * _CHART_WIDTH) for end in pair] for pair in ends)
    return [Text("█" * low + "░" * (high - low), "cyan") for low, high in widths]
