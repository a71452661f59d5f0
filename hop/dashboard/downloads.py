"""The current answer as a file, whose name says what it rests on."""

import io
import math
from typing import NamedTuple

import polars as pl

from hop.formats import FORMATS, flat
from hop.views.trail import Trail

FILE_FORMATS = ("csv", "jsonl")
_EMBEDDED_ROWS, _EMBEDDED_BYTES = 10_000, 1 << 20


class Download(NamedTuple):
    name: str
    text: str


def download(trail: Trail, file_format: str, is_embedded: bool = False) -> Download:
    snapshot = trail.latest
    assert snapshot
    rows = snapshot.table if snapshot.kind == "estimate" else snapshot.values
    if trail.windows:
        rows = pl.concat(trail.windows, how="diagonal_relaxed")
    name = f"hop-{snapshot.kind.replace('_', '-')}"
    if trail.windows:
        name += f"-last-{len(trail.windows)}-windows"
    elif snapshot.kind != "exact" and not snapshot.is_stream:
        name += f"-at-{math.floor(snapshot.progress * 100)}-percent"
    if is_embedded and (most := _rows_to_embed(rows)) < rows.height:
        rows, name = rows.head(most), f"{name}-first-{most}-rows"
    FORMATS[file_format].write(
        [_inert(rows) if file_format == "csv" else rows], text := io.BytesIO()
    )
    return Download(f"{name}.{file_format}", text.getvalue().decode())


def embedded(trail: Trail) -> dict[str, Download]:
    """For a page that outlasts its server."""
    return {each: download(trail, each, is_embedded=True) for each in FILE_FORMATS}


def _rows_to_embed(rows: pl.DataFrame) -> int:
    first = rows.head(_EMBEDDED_ROWS)
    return max(1, int(first.height * min(1, _EMBEDDED_BYTES / max(1, first.estimated_size()))))


def _inert(rows: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet opens this file, and takes text for a formula unless a quote comes first."""
    rows = flat(rows)
    texts = [
        name for name, dtype in rows.schema.items() if dtype in (pl.String, pl.Categorical, pl.Enum)
    ]
    rows = rows.with_columns(_quoted(rows[name].cast(pl.String)) for name in texts)
    rows.columns = _quoted(pl.Series(rows.columns, dtype=pl.String)).to_list()
    return rows


def _quoted(texts: pl.Series) -> pl.Series:
    return texts.str.replace(r"^([=+\-@\t\r])", "'$1")
