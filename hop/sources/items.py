"""Rows that are already in the client's memory, as an input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from hop.batches import Batch, Frame, Records, column_names
from hop.columns import hide_objects
from hop.estimate.sampling import Sampling
from hop.sources.dataset import Dataset, Split
from hop.sources.layout import Grain, Layout
from hop.values import detach
from tasktracker.messages import Position
from tasktracker.protocols import Reading

_ROW_BYTES = 64  # layouts are in bytes, so each item stands for this many


class Items(Dataset):
    paths: Sequence[str] = ()

    def __init__(self, rows: list[Any] | pl.DataFrame, is_result: bool = False) -> None:
        self.is_result = is_result
        self.size = len(rows) * _ROW_BYTES
        if isinstance(rows, pl.DataFrame):
            rows = hide_objects(rows)
            self.schema = rows.schema if rows.width else None
        else:
            self.schema = Records(rows).frame().schema if rows else None
            rows = _as_records(rows)
        self._rows = rows

    def describe(self) -> str:
        return f"{len(self._rows):,} items"

    def open(self, scratch: Path) -> Self:
        return self

    def split(self, grain: Grain) -> Split:
        if grain.page_size:
            grain = replace(grain, page_size=max(grain.page_size, _ROW_BYTES))
        layout = Layout.choose(self.size, grain, _ROW_BYTES)
        return Split(_PagedItems(self._rows, self.schema, layout), Sampling.of(layout.tasks, grain))


def _as_records(rows: list[Any]) -> list[Any]:
    """Give rows the shape that a function expects: every column, or the only value."""
    names = column_names(rows)
    if names is None:
        return rows
    filled = [{name: row.get(name) if row else None for name in names} for row in rows]
    return filled if len(names) > 1 else [row[names[0]] for row in filled]


@dataclass(frozen=True)
class _PagedItems:
    rows: list[Any] | pl.DataFrame
    schema: pl.Schema | None
    layout: Layout

    def read(self, unit: int, position: Position) -> Reading:
        return Reading(self._batches(unit), 1 / self.layout.tasks)

    def _batches(self, task: int) -> Iterator[Batch]:
        indexes = [
            index
            for start, end in self.layout.pages(task)
            for index in range(-(-start // _ROW_BYTES), -(-end // _ROW_BYTES))
        ]
        if isinstance(self.rows, pl.DataFrame):
            yield Frame(self.rows[indexes])
        else:
            yield _Numbered([detach(self.rows[index]) for index in indexes], self.schema, indexes)


class _Numbered(Records):
    def __init__(self, records: list[Any], schema: pl.Schema | None, indexes: list[int]) -> None:
        super().__init__(records, schema)
        self._indexes = indexes

    def origin(self, row: int | None) -> str:
        return "the items" if row is None else f"the item at index {self._indexes[row]}"
