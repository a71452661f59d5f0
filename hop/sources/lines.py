"""Whole lines of text from some pages, kept as bytes until a step needs more."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hop.batches import Batch
from hop.sources.files import printable_name
from hop.sources.reader import Reader, name_files
from hop.sources.text_format import BYTES, Page
from spill.line_runs import count_lines
from spill.views import from_offsets

LINE = "line"
_LINE_FEED = ord("\n")


@dataclass
class LineReader(Reader):
    file_column: str | None = None

    @property
    def schema(self) -> pl.Schema:
        line = pl.Binary() if self.text_format.encoding == BYTES else pl.String()
        file = {self.file_column: pl.String()} if self.file_column else {}
        return pl.Schema({LINE: line} | file)

    def batch(self, pages: Sequence[Page]) -> Batch:
        return Lines(pages, self)


class Lines(Batch):
    def __init__(self, pages: Sequence[Page], reader: LineReader) -> None:
        self._pages, self._reader = pages, reader

    def __bool__(self) -> bool:
        return any(page.text for page in self._pages)

    def text(self, padding: bytes = b"") -> bytes:
        return b"".join([*(page.text for page in self._pages), padding])

    def clean_text(self) -> bytes:
        text = self.text()
        return text.replace(b"\r\n", b"\n") if b"\r" in text else text

    def records(self) -> Sequence[Any]:
        if self._reader.file_column:
            return super().records()
        text = self.clean_text()
        lines = (
            text.split(b"\n")
            if self._reader.text_format.encoding == BYTES
            else text.decode().split("\n")
        )
        del lines[-1]
        return lines

    def frame(self) -> pl.DataFrame:
        frame = to_frame(self.clean_text(), self._reader.schema[LINE])
        if self._reader.file_column:
            names = pl.Series([printable_name(page.file) for page in self._pages], dtype=pl.String)
            pages = np.repeat(np.arange(len(names)), self._line_counts())
            frame = frame.with_columns(names[pages].alias(self._reader.file_column))
        return frame

    def origin(self, row: int | None) -> str:
        if row is None:
            return name_files(self._pages)
        for page, count in zip(self._pages, self._line_counts(), strict=True):
            if row < count:
                return self._reader.text_format.place(page, row)
            row -= count
        raise IndexError(row)

    def _line_counts(self) -> list[int]:
        return [count_lines(page.text) for page in self._pages]


def to_frame(text: bytes, dtype: pl.DataType) -> pl.DataFrame:
    """The lines of a text that ends in a line feed, without copying them."""
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == _LINE_FEED)
    offsets = np.zeros(2 * len(ends) + 1, np.int64)  # of each line, and then of its ending
    offsets[1::2], offsets[2::2] = ends, ends + 1
    return from_offsets(offsets, text, dtype).gather_every(2).to_frame(LINE)
