"""Columns that come from a file's path: its `key=value` folders, and its name."""

import os
from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import unquote

import polars as pl

from hop.sources.files import File, printable_name
from hop.sources.tables.options import TableOptions
from hop.sources.tables.spelling import Spelling
from spill.errors import HopError

_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class PathColumns:
    def __init__(
        self, files: Sequence[File], options: TableOptions, inner: Collection[str]
    ) -> None:
        """A column that is in the files themselves, `inner`, is read from there."""
        self._rows = {file.path: row for row, file in enumerate(files)}
        folders = [_folders(file) for file in files]
        columns = [
            _typed(pl.Series(name, [each.get(name) for each in folders], pl.String), options)
            for name in dict.fromkeys(name for each in folders for name in each)
        ]
        if name := options.file_column:
            if name in inner or any(name in each for each in folders):
                raise HopError(f"the files already have a column {name!r}. Rename file_column")
            columns.append(pl.Series(name, list(map(printable_name, files)), pl.String))
        self._all = pl.DataFrame(columns)
        self.schema = self._all.drop(inner, strict=False).schema

    def of(self, files: Sequence[File], names: Collection[str]) -> pl.DataFrame:
        """A row for each file."""
        wanted = self._all[[name for name in self.schema if name in names]]
        return wanted[[self._rows[file.path] for file in files]] if wanted.width else wanted

    def row_of(self, file: File, names: Collection[str]) -> dict[str, Any]:
        row = self._rows[file.path]
        return {name: self._all[row, name] for name in self.schema if name in names}

    def may_pass(self, files: Sequence[File], filters: Sequence[pl.Expr]) -> list[File]:
        """Leave out the files whose paths alone fail a filter."""
        usable = [
            each
            for each in filters
            if not each.meta.has_multiple_outputs()
            and set() < set(each.meta.root_names()) <= set(self.schema)
        ]
        if not usable:
            return list(files)
        passes = self._all.select(pl.all_horizontal(usable).fill_null(False)).to_series().to_list()
        return [file for file in files if passes[self._rows[file.path]]]


def _folders(file: File) -> dict[str, str | None]:
    pairs = (part.partition("=") for part in printable_name(file).split(os.sep)[:-1])
    return {
        unquote(name): None if value in ("", _NULL_FOLDER) else unquote(value)
        for name, equals, value in pairs
        if equals and name
    }


def _typed(text: pl.Series, options: TableOptions) -> pl.Series:
    spelling, dtype = Spelling(decimal="."), options.schema.get(text.name)
    kinds = spelling.declared(dtype, text) if dtype else spelling.readings(text)
    if len(kinds) != 1:
        return text
    values, misfits = kinds[0].parse(text)
    if len(misfits):
        raise HopError(f"the folder {text.name}={text[misfits[0]]} is not {dtype}. Change schema=")
    return values.alias(text.name)
