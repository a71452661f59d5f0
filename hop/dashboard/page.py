"""The page: one file that fetches nothing, whether it is served or saved."""

import base64
import functools
import hashlib
import json
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from hop.dashboard.board import Board
from hop.publish import check_apart
from spill.errors import HopError, writing
from spill.places import is_url

_STYLES = ("uplot/uPlot.min.css", "page.css", "result.css", "engine.css")
_SCRIPTS = ("uplot/uPlot.iife.min.js", "dom.js", "charts.js", "result.js", "engine.js", "main.js")


def encode(frame: dict[str, Any]) -> str:
    """On one line, and with nothing that could end a script element."""
    return json.dumps(frame, separators=(",", ":")).replace("<", "\\u003c")


def page(board: Board) -> str:
    return Template(_read("page.html")).substitute(_assets(), frame=encode(board.frame()))


def report_path(report: str | os.PathLike[str], inputs: Sequence[str]) -> Path:
    """It is checked before the run, whose result a failure afterwards would lose."""
    if is_url(report):
        raise HopError("report takes a file on this machine, not a URL")
    path = Path(report).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise HopError(f"report takes a file whose name ends in .html, not {path}")
    if not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise HopError(f"cannot write the report to {path}. Name a folder that you can write to")
    check_apart(path, inputs)
    return path.absolute()


def save_report(board: Board, path: Path) -> None:
    if board.activity.has_begun or board.trail.latest:
        with writing(path):
            path.write_text(page(board), "utf-8")


@functools.cache
def _assets() -> dict[str, str]:
    style, script = ("\n".join(map(_read, names)) for names in (_STYLES, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    return {"style": style, "script": script, "policy": policy, "licence": _read("uplot/LICENSE")}


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def _read(name: str) -> str:
    return (files(__package__) / "static" / name).read_text("utf-8")
