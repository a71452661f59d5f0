"""Plans and snapshots as HTML for notebooks.

There are no scripts or style sheets, which front ends strip, and colours suit any theme.
"""

from collections.abc import Iterator
from html import escape

from hop.snapshot import Snapshot
from hop.views.escaping import printable
from hop.views.grid import Grid, Mark
from hop.views.trail import Trail
from hop.views.wording import KINDS, cell, footing, remarks

MOST_ROWS = 20
_COLOURS = {"exact": "#1f9d62", "estimate": "#4775f0", "so_far": "#c98308"}
_LEFT, _RIGHT = "text-align:left", "text-align:right;white-space:nowrap"
_TEXT, _FAINT = f"{_LEFT};max-width:28em;overflow-wrap:anywhere", "opacity:.65"
_WIDTH, _HEIGHT = 140, 22


def plan_html(lines: list[str], columns: str) -> str:
    steps = "".join(f"<li><code>{escape(line)}</code></li>" for line in lines)
    return _block(
        f'<b>Plan</b><ol style="margin:.3em 0">{steps}</ol>',
        f'<div style="{_FAINT}">columns: {escape(columns)}</div>',
    )


def snapshot_html(snapshot: Snapshot, status: str | None = None) -> str:
    """While it runs, `status` says how far it is."""
    trail = snapshot.trail or Trail(MOST_ROWS).after(snapshot)
    colour = _COLOURS[snapshot.kind]
    stopped = f", stopped by {snapshot.stop_reason}" if snapshot.stop_reason else ""
    heading = f"{footing(snapshot)}{stopped} · {status or f'{snapshot.elapsed:.1f} s'}"
    badge = f"background:{colour};color:#fff;border-radius:1em;padding:.1em .7em;font-weight:600"
    notes = filter(None, [trail.caption, *remarks(snapshot)])
    return _block(
        f'<div style="margin:.4em 0"><span style="{badge}">{KINDS[snapshot.kind]}</span> ',
        f"{escape(heading)}</div>",
        _table(trail, _COLOURS["exact" if snapshot.kind == "exact" else "estimate"]),
        *(f'<div style="{_FAINT}">{escape(printable(note))}</div>' for note in notes),
    )


def waiting_html(status: str) -> str:
    return _block(f'<div style="{_FAINT}">Waiting for the first answer · {escape(status)}</div>')


def _block(*parts: str) -> str:
    """Its classes keep MathJax from taking dollar signs for formulas."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(trail: Trail, colour: str) -> str:
    headers, styles, cells = [], [], []
    for header, style, column in _columns(trail, colour):
        headers.append(f'<th style="{style}">{escape(header)}</th>')
        styles.append(style)
        cells.append(column)
    rows = (
        "".join(f'<td style="{style}">{html}</td>' for style, html in zip(styles, row, strict=True))
        for row in zip(*cells, strict=True)
    )
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return (
        '<table style="font-variant-numeric:tabular-nums;margin:0;table-layout:auto">'
        f"<thead><tr>{''.join(headers)}</tr></thead><tbody>{body}</tbody></table>"
    )


def _columns(trail: Trail, colour: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each one's header, style and cells."""
    grid = trail.grid
    for name in grid.columns:
        style = _RIGHT if grid.rows.schema[name].is_numeric() else _TEXT
        yield cell(name), style, list(map(escape, grid.cells(name)))
        if grid.has_bars(name):
            yield "", f"{_RIGHT};{_FAINT}", grid.margins(name)
    for name in grid.amounts[:1]:
        if grid.rows.height > 1:
            yield cell(name) * (len(grid.amounts) > 1), _LEFT, list(_bars(grid, name, colour))
        if len(trail.points) > 1:
            courses = (trail.course(label, name) for label in grid.labels)
            header = "by window" if trail.windows else "over time"
            yield header, _LEFT, [_sparkline(course, trail, colour) for course in courses]


def _bars(grid: Grid, name: str, colour: str) -> Iterator[str]:
    def stretch(start: float, end: float, style: str) -> str:
        place = f"left:{min(start, end):.1%};width:{abs(end - start):.1%}"
        return f'<div style="position:absolute;box-sizing:border-box;{place};{style}"></div>'

    marks, zero = grid.placed(name)
    for value, low, high in marks:
        fill = f"top:0;height:14px;border-radius:2px;background:{colour}99"
        parts = [] if value is None else [stretch(zero, value, fill)]
        if low is not None and high is not None:
            parts.append(stretch(low, high, "top:6px;height:2px;background:currentColor"))
            parts.append(stretch(low, high, "top:3px;height:8px;border:solid;border-width:0 1px"))
        yield f'<div style="position:relative;width:200px;height:14px">{"".join(parts)}</div>'


def _sparkline(course: list[tuple[float, Mark]], trail: Trail, colour: str) -> str:
    line = [(time, mark.value) for time, mark in course if mark.value is not None]
    band = [(time, mark.high) for time, mark in course if mark.high is not None]
    band += [(time, mark.low) for time, mark in reversed(course) if mark.low is not None]
    if len(line) < 2:
        return ""
    heights = [height for _time, height in (*line, *band)] + [0.0] * bool(trail.windows)
    start, end, least, most = (
        trail.points[0].time,
        trail.points[-1].time,
        min(heights),
        max(heights),
    )

    def path(points: list[tuple[float, float]]) -> str:
        return " ".join(
            f"{_WIDTH * (time - start) / (end - start or 1):.0f},"
            f"{1 + (_HEIGHT - 2) * (most - height) / (most - least or 1):.1f}"
            for time, height in points
        )

    return (
        f'<svg width="{_WIDTH}" height="{_HEIGHT}" style="display:block;height:{_HEIGHT}px">'
        f'<polygon points="{path(band)}" fill="{colour}" opacity=".2"/>'
        f'<polyline points="{path(line)}" fill="none" stroke="{colour}" stroke-width="1.5"/></svg>'
    )
