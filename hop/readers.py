"""Where plans start."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import polars as pl

from hop.errors import brief
from hop.plan import PathLike, Plan
from hop.sources.items import Items
from hop.sources.lines import LINE, LineReader
from hop.sources.tables.inputs import TableInput
from hop.sources.tables.options import CsvOptions, FileOptions, JsonOptions, TableOptions
from hop.sources.text import TextInput
from hop.sources.text_format import TextFormat
from spill.errors import HopError

Paths = PathLike | Iterable[PathLike]


def read_text(
    paths: Paths,
    *more: PathLike,
    encoding: str | None = None,
    compression: str | None = None,
    file_column: str | None = None,
) -> Plan:
    """The lines of files, folders and patterns, in a column `line`. "-" is standard input.

    Text is UTF-8 unless `encoding` says otherwise, and bytes that are not become escapes such as
    `\\xe9`. With `encoding="bytes"` lines stay bytes. A file's suffix tells its compression, unless
    `compression` does. `file_column` names a column for each line's file.
    """
    if file_column == LINE:
        raise HopError(f"file_column needs a name other than {LINE!r}")
    reader = LineReader(TextFormat(encoding, compression), file_column)
    return Plan.of(TextInput(path_names(paths, more), reader))


def read_csv(paths: Paths, *more: PathLike, **options: Unpack[CsvOptions]) -> Plan:
    """Delimited text, whose dialect, header and types HOP works out unless options say.

    Files are matched by their columns' names, and `key=value` folders add columns. `schema` gives
    the types of some columns. A bad row is an error, or with `on_error="skip"` is counted.
    """
    return Plan.of(TableInput(path_names(paths, more), "csv", TableOptions.of(options, CsvOptions)))


def read_jsonl(paths: Paths, *more: PathLike, **options: Unpack[JsonOptions]) -> Plan:
    """A JSON object on each line, with a column for each key. Options are as for `read_csv`."""
    return Plan.of(
        TableInput(path_names(paths, more), "jsonl", TableOptions.of(options, JsonOptions))
    )


def read_parquet(paths: Paths, *more: PathLike, **options: Unpack[FileOptions]) -> Plan:
    """Parquet files, matched by their columns' names. Filters skip files and row groups."""
    return Plan.of(
        TableInput(path_names(paths, more), "parquet", TableOptions.of(options, FileOptions))
    )


def from_items(items: Iterable[Any] | pl.DataFrame) -> Plan:
    """Rows from memory. Dicts give their keys as columns, and other items a column `value`."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise HopError(f"from_items takes a list of items or a DataFrame, not {brief(items)}")
    return Plan.of(Items(items if isinstance(items, pl.DataFrame) else list(items)))


def path_names(paths: Paths, more: Iterable[PathLike] = ()) -> list[str]:
    given = [paths] if isinstance(paths, str) or not isinstance(paths, Iterable) else list(paths)
    given += more
    if not given or not all(isinstance(path, str | os.PathLike) and path for path in given):
        raise HopError(f"a reader takes one or more paths, not {brief(paths)}")
    return [os.path.expanduser(path) for path in given]
