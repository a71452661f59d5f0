"""From pages of a text table to typed rows. This runs in the workers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from hop.batches import Batch, Frame
from hop.errors import brief
from hop.snapshot import NOTE
from hop.sources.dataset import Replan
from hop.sources.files import File, OpenFile
from hop.sources.reader import Reader, name_files
from hop.sources.tables.cells import Cells, Fault, Syntax
from hop.sources.tables.kinds import Kind, Moment, Nested, Number, Unknown
from hop.sources.tables.options import TableOptions
from hop.sources.tables.path_columns import PathColumns
from hop.sources.tables.spelling import with_times
from hop.sources.text_format import Page
from spill.errors import HopError
from spill.kernels import codes
from tasktracker.context import increment

SKIPPED = "hop.skipped_rows"
_SKIPS_NOTED = 3
_NEAR = 64 << 20  # a note is not worth counting lines any further for
_MISFITS_SHOWN = 100
ROW = "hop.row"
"""A column for when the plan needs none, so that the rows can still be counted."""


@dataclass(frozen=True)
class Evidence:
    """Some of a column's text."""

    text: pl.Series
    tags: frozenset[int]
    """Which sorts of JSON value it came from."""
    place: Callable[[int], str]
    """Where a row of the text is."""


class Surprise(Replan):
    """Values that do not fit the kind that a sample suggested, or columns that it lacked."""

    def __init__(self, about: int, columns: dict[str, Evidence]) -> None:
        super().__init__(about, columns)
        self.columns = columns


class Misguess(Replan):
    """A page may not have started where a record does."""


def _always(place: str) -> Callable[[int], str]:
    return lambda _row: place


def tags_of(cells: Cells, name: str, rows: slice | np.ndarray = slice(None)) -> frozenset[int]:
    if name not in cells.tags:
        return frozenset({codes.SCALAR})
    return frozenset(cells.tags[name][: cells.rows][rows].tobytes()) - {codes.NULL}


@dataclass
class TableReader(Reader):
    syntax: Syntax
    options: TableOptions
    kinds: Mapping[str, Kind]
    """Of the columns to read."""
    all_names: bool
    path_columns: PathColumns
    path_names: Sequence[str]
    certain: bool
    """Whether to read from each file's start, where no guess is needed."""
    dataset: int
    is_endless: bool
    """A stream cannot be read again as text, so there a value that does not fit is a bad row."""
    _skips_noted: int = field(default=0, init=False)

    @property
    def schema(self) -> pl.Schema:
        paths = {name: self.path_columns.schema[name] for name in self.path_names}
        columns = {name: kind.dtype for name, kind in self.kinds.items()} | paths
        return pl.Schema(columns or {ROW: pl.Null()})

    @property
    def interpretation(self) -> object:
        return self.kinds, self.certain

    @property
    def why_in_order(self) -> str:
        if self.certain:
            return "records cannot be told apart in mid-file, so it is being read from its start"
        return super().why_in_order

    def can_seek(self, file: File) -> bool:
        return not self.certain and super().can_seek(file)

    def span(self, file: File) -> tuple[int, int]:
        return self.syntax.span(file)

    def align(self, opened: OpenFile, line_start: int) -> int:
        return self.syntax.align(opened, line_start)

    def page(self, opened: OpenFile, start: int, end: int) -> Page:
        if start > end:
            raise Misguess(self.dataset)
        return super().page(opened, start, end)

    def is_whole(self, page: Page) -> bool:
        return self.syntax.is_whole(page)

    def batch(self, pages: Sequence[Page]) -> Batch:
        cells = self.syntax.split(pages, list(self.kinds), self.all_names, self._on_fault)
        columns, surprises, dropped = [], {}, set[int]()
        for name in cells.views:
            if (plain := self._plain_values(cells, name)) is not None:
                columns.append(plain)
                continue
            text = self.cell_text(cells, name)
            if name not in self.kinds:
                surprises[name] = Evidence(text, tags_of(cells, name), _always(name_files(pages)))
                continue
            values, misfits = self.kinds[name].parse(text)
            columns.append(values.alias(name))
            misfits, bad = self._news_and_faults(name, text, misfits)
            for row in set(bad) - dropped:
                what = f"has {brief(text[row])} in column {name!r}, which is not {values.dtype}"
                self._on_fault(cells.fault_in(row, what))
                dropped.add(row)
            if len(misfits):
                shown = (
                    misfits if isinstance(self.kinds[name], Nested) else misfits[:_MISFITS_SHOWN]
                )
                fault = cells.fault_in(misfits[0], "")
                tags = tags_of(cells, name, shown.to_numpy())
                surprises[name] = Evidence(
                    text.gather(shown), tags, _always(self.place(fault, _NEAR))
                )
        if surprises:
            raise Surprise(self.dataset, surprises)
        return self._rows(cells, columns, dropped)

    def _news_and_faults(
        self, name: str, text: pl.Series, misfits: pl.Series
    ) -> tuple[pl.Series, pl.Series]:
        """The rows that show a guessed kind to be wrong, and those that are themselves wrong."""
        kind, none = self.kinds[name], misfits.clear()
        if name in self.options.schema:
            return none, misfits
        if not (self.is_endless and len(misfits)) or isinstance(kind, Unknown | Nested):
            return misfits, none
        if isinstance(kind, Moment) and kind.dtype == pl.Date:
            wider: Kind = Moment(pl.Datetime("us"), with_times(kind.formats[0]))
        elif isinstance(kind, Number) and kind.dtype.is_integer():
            wider = replace(kind, dtype=pl.Float64())
        else:
            return none, misfits
        fits = wider.parse(text.gather(misfits)).values.is_not_null()
        return misfits.filter(fits), misfits.filter(~fits)

    def _plain_values(self, cells: Cells, name: str) -> pl.Series | None:
        kind = self.kinds.get(name)
        if kind and kind.reads_plain and not self.options.null_values:
            return cells.plain_values(name, kind.dtype)
        return None

    def cell_text(self, cells: Cells, name: str) -> pl.Series:
        text = self.syntax.text(cells, name)
        nulls = self.options.null_values
        return text.set(text.is_in(nulls).fill_null(False), None) if nulls else text

    def place(self, fault: Fault, *farthest: int) -> str:
        return self.text_format.place(fault.page, fault.line, *farthest)

    def place_of_row(self, cells: Cells, row: int) -> str:
        return self.place(cells.fault_in(row, ""))

    def _rows(self, cells: Cells, columns: list[pl.Series], dropped: set[int]) -> Batch:
        if self.path_names:
            paths = self.path_columns.of([page.file for page in cells.pages], self.path_names)
            columns.extend(paths[np.repeat(np.arange(paths.height), np.diff(cells.page_rows))])
        frame = pl.DataFrame(columns or [pl.repeat(None, cells.rows, eager=True).alias(ROW)])
        kept = np.delete(np.arange(cells.rows), list(dropped)) if dropped else None
        return _Rows(frame if kept is None else frame[kept], self, cells, kept)

    def _on_fault(self, fault: Fault) -> None:
        if fault.swallows_rest or self.options.on_error == "raise":
            file = fault.page.file
            if not self.is_endless and self.can_seek(file) and self.syntax.guesses_records(file):
                raise Misguess(self.dataset)  # the inside of a quoted cell would look like bad data
            cure = (
                ""
                if fault.swallows_rest
                else ', or leave such rows out with on_error="skip" (--on-error skip)'
            )
            raise HopError(f"{self.place(fault)} {fault.what}: {fault.text!r}. Mend the line{cure}")
        increment(SKIPPED)
        if self._skips_noted < _SKIPS_NOTED:
            self._skips_noted += 1
            increment(
                f"{NOTE}skipped {self.place(fault, _NEAR)}, which {fault.what}: {fault.text!r}"
            )


class _Rows(Frame):
    def __init__(
        self, frame: pl.DataFrame, reader: TableReader, cells: Cells, kept: np.ndarray | None
    ) -> None:
        super().__init__(frame)
        self._reader, self._cells, self._kept = reader, cells, kept

    def origin(self, row: int | None) -> str:
        if row is None:
            return name_files(self._cells.pages)
        return self._reader.place_of_row(
            self._cells, row if self._kept is None else self._kept[row]
        )
