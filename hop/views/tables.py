"""A snapshot as tables that fit a terminal. Users' text is never taken for markup."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from hop.formats import dicts
from hop.snapshot import Snapshot, bar_columns
from hop.views.escaping import printable
from hop.views.wording import cell, interval, margin

MOST_ROWS = 1000
_CHART_WIDTH = 24
_LEAST_TEXT_WIDTH = 20
_GAP, _HEADER_LINES = 3, 2


@dataclass
class _Column:
    header: str
    cells: list[Text]
    layout: dict[str, Any] = field(default_factory=lambda: {"justify": "right", "no_wrap": True})

    @property
    def least_width(self) -> int:
        """Text may wrap, but a number is never cut."""
        width = max([len(self.header), *(text.cell_len for text in self.cells)])
        return _GAP + (width if self.layout.get("no_wrap") else min(width, _LEAST_TEXT_WIDTH))


def describe(snapshot: Snapshot, width: int, height: int | None = None) -> Iterator[RenderableType]:
    """Its rows, in at most so many lines, and then its notes and counters."""
    shown = min(height or MOST_ROWS, MOST_ROWS)
    parts = _parts(snapshot, shown, width)
    if height and len(parts) > 1:
        shown = max(1, height // len(parts) - _HEADER_LINES)
        parts = _parts(snapshot, shown, width)
    yield from map(_table, parts)
    if (hidden := snapshot.table.height - shown) > 0:
        yield Text("…" if height else f"{hidden:,} more rows: use -o or --format csv", "dim")
    counters = [f"{k}: {v:,}" for k, v in snapshot.counters.items() if not k.startswith("hop.")]
    for note in filter(None, (*snapshot.notes, ", ".join(counters))):
        yield Text(printable(note), "dim")


def _parts(snapshot: Snapshot, most_rows: int, width: int) -> list[list[_Column]]:
    """What is too wide for one table goes on in another, after the same leading keys."""
    rows = dicts(snapshot.table.head(most_rows))
    groups = [_columns_of(snapshot, name, rows) for name in snapshot.values.columns]
    keys: list[_Column] = []
    while len(groups) > 1 and "justify" not in groups[0][0].layout:
        if _width([*keys, *groups[0]]) > width // 2:
            break
        keys += groups.pop(0)
    parts = [list(keys)]
    for group in groups:
        if len(parts[-1]) > len(keys) and _width([*parts[-1], *group]) > width + _GAP:
            parts.append(list(keys))
        parts[-1] += group
    has_room = len(parts) == 1 and _width(parts[0]) + _CHART_WIDTH <= width
    if has_room and len(snapshot.estimable) == 1 and len(rows) > 1:
        chart = _chart(rows, *snapshot.estimable)
        parts[0] += [_Column("", chart, {"no_wrap": True})] if chart else []
    return parts


def _width(columns: list[_Column]) -> int:
    return sum(column.least_width for column in columns)


def _columns_of(snapshot: Snapshot, name: str, rows: list[dict[str, Any]]) -> list[_Column]:
    dtype, is_amount = snapshot.table.schema[name], name in snapshot.estimable
    cells = [Text(cell(row[name], is_amount), "dim" * (row[name] is None)) for row in rows]
    columns = [_Column(name, cells)]
    if not dtype.is_numeric():
        columns[0].layout = {"overflow": "fold" if snapshot.kind == "exact" else "ellipsis"}
    if is_amount and snapshot.kind == "estimate":
        is_alone = len(snapshot.estimable) == 1
        ends = ((row[name], *(row[bar] for bar in bar_columns(name))) for row in rows)
        bars = [interval(*each[1:]) if is_alone else margin(*each) for each in ends]
        header = "likely between" if is_alone else "±"
        columns.append(_Column(header, [Text(bar, "dim") for bar in bars]))
    return columns


def _table(columns: list[_Column]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(Text(printable(column.header)), **column.layout)
    for line in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*line)
    return table


def _chart(rows: list[dict[str, Any]], name: str) -> list[Text] | None:
    """Thick up to each low end, and thin from there to the high. Only for amounts."""
    ends = [
        [float(row[name] or 0 if row[bar] is None else row[bar]) for bar in bar_columns(name)]
        for row in rows
    ]
    if not all(0 <= high < math.inf for _low, high in ends) or not (
        top := max(high for _low, high in ends)
    ):
        return None
    widths = ([math.ceil(max(0, end) / top * _CHART_WIDTH) for end in pair] for pair in ends)
    return [Text("▆" * low + "▂" * (high - low), "cyan") for low, high in widths]
