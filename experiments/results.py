"""What an experiment found: rows on the screen, a JSON file and figures."""

import json
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import psutil

from experiments.suite import options

HEADER = "| Work | HOP | Peer | Peer / HOP |\n|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    peer: str | None
    theirs: float | None
    unit: str

    @property
    def ratio(self) -> float | None:
        return self.theirs / self.ours if self.theirs and self.ours else None

    def __str__(self) -> str:
        peer = f"{self.peer} {self.theirs:.3g} {self.unit}" if self.peer else ""
        ratio = f"{self.ratio:.2f}x" if self.ratio else ""
        return f"| {self.work} | {self.ours:.3g} {self.unit} | {peer} | {ratio} |"


@dataclass
class Results:
    stem: Path
    """Its files' path, without their suffixes."""
    rows: list[Row] = field(default_factory=list)
    series: dict[str, object] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


_open: list[Results] = []


@contextmanager
def recording(stem: Path) -> Iterator[None]:
    stem.parent.mkdir(parents=True, exist_ok=True)
    _open.append(results := Results(stem))
    try:
        yield
        _draw_ratios([row for row in results.rows if row.ratio])
    finally:
        _open.pop()
    found = {
        "machine": _machine(),
        "options": asdict(options),
        "rows": [asdict(row) | {"ratio": row.ratio} for row in results.rows],
        "series": results.series,
        "left_out": results.left_out,
    }
    stem.with_suffix(".json").write_text(json.dumps(found, indent=1, default=str) + "\n")


def report(
    work: str, ours: float, peer: str | None = None, theirs: float | None = None, unit: str = "s"
) -> None:
    """A figure of which less is better, and the one to compare it with, if there is one."""
    _open[-1].rows.append(row := Row(work, ours, peer, theirs, unit))
    print(row, flush=True)


def record(name: str, series: object) -> None:
    """Keep the points of a curve, or anything else that JSON can hold."""
    _open[-1].series[name] = series


def save_text(name: str, text: str) -> None:
    Path(f"{_open[-1].stem}-{name}").write_text(text)


def leave_out(what: str, why: str) -> None:
    if (note := f"{what} is left out: {why}") not in _open[-1].left_out:
        _open[-1].left_out.append(note)
        print(f"| {note} | | | |", flush=True)


@contextmanager
def figure(name: str, rows: int = 1, columns: int = 1, height: float = 2.6) -> Iterator[list[Any]]:
    """Matplotlib axes, row by row, which are then saved as EXPERIMENT-NAME.png."""
    from matplotlib.figure import Figure

    drawing = Figure((9, rows * height), layout="constrained")
    panels = list(drawing.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    yield panels
    drawing.savefig(f"{_open[-1].stem}-{name}.png", dpi=90)


def _draw_ratios(rows: list[Row]) -> None:
    if len(rows) < 3:  # which a table shows as well
        return
    with figure("ratios", height=0.9 + 0.22 * len(rows)) as (axes,):
        ratios = [row.ratio for row in rows]
        colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
        bars = axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, color=colours)
        axes.bar_label(bars, [f" {ratio:.2f}x " for ratio in ratios], fontsize=8)
        labels = [f"{row.work} ({row.peer})" for row in rows]
        axes.set_yticks(range(len(rows)), labels, fontsize=8, parse_math=False)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_xlim(min(1, *ratios) / 2, max(1, *ratios) * 2)
        axes.set(xlabel="The peer's figure over HOP's", ylim=(len(rows) - 0.5, -0.5))


def _machine() -> dict[str, object]:
    return {
        "platform": platform.platform(),
        "python": platform.python_version(),
        "cores": os.cpu_count(),
        "memory": psutil.virtual_memory().total,
    }
