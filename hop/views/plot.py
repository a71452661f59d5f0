"""A snapshot drawn by matplotlib. Users' text is never taken for a formula."""

import datetime as dt
import math
from collections import Counter
from typing import Any

import matplotlib.dates
import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from hop.errors import check_choice, check_count
from hop.snapshot import Snapshot
from hop.views.grid import Grid, is_windowed
from hop.views.trail import Trail
from hop.views.wording import KINDS, cell, footing
from spill.errors import HopError

_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST_LABEL = 40
_MOST_LINES = 10
_RANKED_ROWS = _MOST_WINDOWS = 1000


def plot(snapshot: Snapshot, column: str | None, rows: int, axes: Axes | None) -> Axes:
    check_count("rows", rows)
    grid = Grid(snapshot, snapshot.table).cut(rows)
    if not grid.amounts:
        raise HopError(f"plot needs a column of numbers beside the keys, and has {grid.columns}")
    column = grid.amounts[0] if column is None else column
    check_choice("column", column, *grid.numbers)
    title = f"{KINDS[snapshot.kind]}, {footing(snapshot)}"
    if is_windowed(snapshot):
        axes = axes or _new_axes(4)
        trail = snapshot.trail or Trail(_RANKED_ROWS, _MOST_WINDOWS).after(snapshot)
        _lines(axes, trail, column, min(rows, _MOST_LINES))
        if len(trail.points) == trail.most_windows:
            title += f" · last {trail.most_windows:,} windows"
    else:
        axes = axes or _new_axes(1.3 + 0.26 * grid.rows.height)
        _bars(axes, grid, column)
        title += f"\n{grid.caption}" * bool(grid.caption)
    axes.set_title(title, loc="left", **_PLAIN)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    return axes


def _new_axes(height: float) -> Axes:
    return plt.subplots(figsize=(7.5, height), layout="constrained")[1]


def _bars(axes: Axes, grid: Grid, column: str) -> None:
    marks = [[math.nan if end is None else end for end in mark] for mark in grid.marks(column)]
    arms = [max(0, v - low) for v, low, _ in marks], [max(0, high - v) for v, _, high in marks]
    places = range(len(marks))
    axes.barh(places, [value for value, *_ in marks], height=0.7, alpha=0.75)
    barred = [at for at in places if not math.isnan(marks[at][1])]
    if barred:
        errors = [[arm[at] for at in barred] for arm in arms]
        values = [marks[at][0] for at in barred]
        axes.errorbar(values, barred, xerr=errors, fmt="none", ecolor="0.2", capsize=3)
    axes.set_yticks(places, list(map(_short, grid.labels)), **_PLAIN)
    axes.set_ylim(len(marks) - 0.4, -0.6)
    axes.set_xlabel(cell(column), **_PLAIN)
    axes.locator_params("x", nbins=5)
    axes.xaxis.set_major_formatter(FuncFormatter(_tick))
    axes.grid(axis="x", alpha=0.3)


def _lines(axes: Axes, trail: Trail, column: str, most: int) -> None:
    totals = Counter[str]()
    for point in trail.points:
        marks = zip(point.labels, point.marks.get(column, ()), strict=False)
        totals.update({label: abs(mark.value or 0) for label, mark in marks})
    labels = [label for label, _total in totals.most_common(most)]
    times: Any = [dt.datetime.fromtimestamp(point.time, dt.UTC) for point in trail.points]
    lines: list[Any] = []
    for label in labels:
        course = {time: mark.value for time, mark in trail.course(label, column)}
        values: Any = [course.get(point.time) for point in trail.points]
        lines += axes.plot(times, values, marker=".")
    if still_open := [at for at, point in enumerate(trail.points) if point.kind == "open"]:
        lines.append(
            axes.axvspan(
                times[max(0, still_open[0] - 1)], times[-1], color="0.5", alpha=0.12, linewidth=0
            )
        )
        labels.append("(still open)")
    axes.update_datalim([(0, 0)], updatex=False)
    axes.autoscale_view()
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    legend = axes.legend(lines, ["-"] * len(lines), **beside)  # it hides labels that start with _
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=_short(label), **_PLAIN)
    axes.xaxis.set_major_formatter(
        matplotlib.dates.ConciseDateFormatter(axes.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
    )
    axes.set_xlabel("window start, UTC")
    axes.set_ylabel(cell(column), **_PLAIN)
    axes.yaxis.set_major_formatter(FuncFormatter(_tick))
    axes.grid(axis="y", alpha=0.3)


def _tick(value: float, _position: int) -> str:
    return f"{value:,.12g}"


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
