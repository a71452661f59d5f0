"""Whole lines of text from some pages, kept as bytes until a step needs more."""

import codecs
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hop.batches import Batch
from hop.sources.files import File
from hop.sources.streams import Stream, compression_of
from spill.errors import HopError
from spill.views import from_offsets

LINE = "line"
BYTES = "bytes"
"""The encoding that leaves lines as they are."""
LONGEST_LINE = 512 << 20
_ESCAPE = "backslashreplace"
_LINE_FEED = ord("\n")
_FARTHEST_COUNT = 4 << 30  # past this, counting lines would hold up an error message


class Page(NamedTuple):
    file: File
    offset: int
    text: bytes | memoryview
    """UTF-8 unless the encoding is `BYTES`. Every line ends in a line feed."""


@dataclass(frozen=True)
class TextFormat:
    encoding: str | None = None
    compression: str | None = None
    file_column: str | None = None

    @property
    def schema(self) -> pl.Schema:
        line = pl.Binary() if self.encoding == BYTES else pl.String()
        return pl.Schema(
            {LINE: line} | ({self.file_column: pl.String()} if self.file_column else {})
        )

    @cached_property
    def _stream_encoding(self) -> str | None:
        """The encoding, if a line feed cannot be found without decoding from the file's start."""
        if self.encoding in (None, BYTES):
            return None
        assert self.encoding
        stateful = codecs.lookup(self.encoding).name.startswith(("iso2022", "utf-7", "hz"))
        return self.encoding if stateful or "\n".encode(self.encoding) != b"\n" else None

    def can_seek(self, file: File) -> bool:
        return not (self.compression or compression_of(file) or self._stream_encoding)

    def stream(self, file: File) -> Stream:
        return Stream(file, self.compression or compression_of(file), self._stream_encoding)

    def page(self, file: File, offset: int, data: bytes, start: int, end: int) -> Page:
        """The lines in `data[start:end]`, which begin at `offset` in the file."""
        if offset == 0 and data.startswith(codecs.BOM_UTF8, start):
            start += len(codecs.BOM_UTF8)
        text: bytes | memoryview = memoryview(data)[start:end]
        if not (data.isascii() or self.encoding == BYTES or self._stream_encoding):
            text = self._to_utf8(Page(file, offset, text))
        if text and text[-1:] != b"\n":
            text = b"".join((text, b"\n"))
        return Page(file, offset, text)

    def place(self, page: Page, row: int) -> str:
        if page.offset > _FARTHEST_COUNT:
            return f"{page.file.name}, line {row + 1} counting from byte {page.offset:,}"
        with contextlib.closing(self.stream(page.file)) as stream:
            before = sum(chunk.count(b"\n") for chunk in stream.skip_to(page.offset))
        return f"{page.file.name}, line {before + row + 1}"

    def too_long(self, file: File, offset: int) -> HopError:
        return HopError(
            f"{file.name} has a line of over {LONGEST_LINE >> 20} MiB near byte {offset:,}. "
            "Break it up, or leave the file out if it is not text"
        )

    def _to_utf8(self, page: Page) -> bytes | memoryview:
        if self.encoding is None:
            with contextlib.suppress(UnicodeDecodeError):
                str(page.text, "utf-8")
                return page.text  # encoding it again would cost more than the check did
            return str(page.text, "utf-8", _ESCAPE).encode()
        try:
            return str(page.text, self.encoding).encode()
        except UnicodeDecodeError as error:
            place = self.place(page, error.object.count(b"\n", 0, error.start))
            byte = error.object[error.start]
            raise HopError(
                f"{place} is not {self.encoding}: it has the byte {byte:#04x}. "
                "Give the file's encoding, or none to keep such bytes as escapes"
            ) from None


class Lines(Batch):
    def __init__(self, pages: Sequence[Page], text_format: TextFormat) -> None:
        self._pages, self._format = pages, text_format

    def __bool__(self) -> bool:
        return any(page.text for page in self._pages)

    def text(self, padding: bytes = b"") -> bytes:
        return b"".join([*(page.text for page in self._pages), padding])

    def clean_text(self) -> bytes:
        text = self.text()
        return text.replace(b"\r\n", b"\n") if b"\r" in text else text

    def records(self) -> Sequence[Any]:
        if self._format.file_column:
            return super().records()
        text = self.clean_text()
        lines = text.split(b"\n") if self._format.encoding == BYTES else text.decode().split("\n")
        del lines[-1]
        return lines

    def frame(self) -> pl.DataFrame:
        frame = to_frame(self.clean_text(), self._format.schema[LINE])
        if self._format.file_column:
            names = pl.Series([_printable(page.file.name) for page in self._pages], dtype=pl.String)
            pages = np.repeat(np.arange(len(names)), self._line_counts())
            frame = frame.with_columns(names[pages].alias(self._format.file_column))
        return frame

    def origin(self, row: int | None) -> str:
        if row is None:
            names = list(dict.fromkeys(page.file.name for page in self._pages))
            return names[0] + (f" or one of {len(names) - 1} other files" if names[1:] else "")
        for page, count in zip(self._pages, self._line_counts(), strict=True):
            if row < count:
                return self._format.place(page, row)
            row -= count
        raise IndexError(row)

    def _line_counts(self) -> list[int]:
        texts = (np.frombuffer(page.text, np.uint8) for page in self._pages)
        return [int(np.count_nonzero(text == _LINE_FEED)) for text in texts]


def to_frame(text: bytes, dtype: pl.DataType) -> pl.DataFrame:
    """The lines of a text that ends in a line feed, without copying them."""
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == _LINE_FEED)
    offsets = np.zeros(2 * len(ends) + 1, np.int64)  # of each line, and then of its ending
    offsets[1::2], offsets[2::2] = ends, ends + 1
    return from_offsets(offsets, text, dtype).gather_every(2).to_frame(LINE)


def _printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors=_ESCAPE)
