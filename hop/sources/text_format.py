"""From a file's bytes to pages of UTF-8, and from a page back to a line number."""

import codecs
import contextlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from hop.sources.files import File
from hop.sources.streams import COMPRESSIONS, Stream, compression_of
from spill.errors import HopError

BYTES = "bytes"
"""The encoding that leaves lines as they are."""
LONGEST_RECORD = 128 << 20
_FARTHEST_COUNT = 4 << 30  # past this, counting lines would hold up an error message


class Page(NamedTuple):
    file: File
    offset: int
    text: bytes
    """UTF-8 unless the encoding is `BYTES`. Every line ends in a line feed."""


@dataclass(frozen=True)
class TextFormat:
    encoding: str | None = None
    compression: str | None = None
    escapes: bool = True
    """Whether, with no encoding given, bytes that are not UTF-8 become escapes or an error."""
    returns: bool = False
    """Whether a carriage return alone ends a line."""

    def __post_init__(self) -> None:
        try:
            "".encode("utf-8" if self.encoding in (None, BYTES) else str(self.encoding))
        except LookupError:
            raise HopError(
                f"there is no encoding {self.encoding!r}. Try latin-1, cp1252 or utf-16"
            ) from None
        if self.compression not in (None, *COMPRESSIONS):
            choices = ", ".join(COMPRESSIONS)
            raise HopError(f"compression must be one of {choices}, not {self.compression!r}")

    @cached_property
    def _stream_encoding(self) -> str | None:
        """The encoding, if a line feed cannot be found without decoding from the file's start."""
        if self.returns:
            return self.encoding or "utf-8"
        if self.encoding is None or self.encoding == BYTES:
            return None
        stateful = codecs.lookup(self.encoding).name.startswith(("iso2022", "utf-7", "hz"))
        return self.encoding if stateful or "\n".encode(self.encoding) != b"\n" else None

    def can_seek(self, file: File) -> bool:
        return not (self.compression or compression_of(file) or self._stream_encoding)

    def stream(self, file: File) -> Stream:
        compression = self.compression or compression_of(file)
        return Stream(file, compression, self._stream_encoding, self.returns)

    def page(self, file: File, offset: int, data: bytes) -> Page:
        """The lines in `data`, which begins at `offset` in the file."""
        if offset == 0:
            data = data.removeprefix(codecs.BOM_UTF8)
        if not (data.isascii() or self.encoding == BYTES or self._stream_encoding):
            data = self._to_utf8(Page(file, offset, data))
        return Page(file, offset, data + b"\n" if data and data[-1:] != b"\n" else data)

    def place(self, page: Page, row: int, farthest: int = _FARTHEST_COUNT) -> str:
        if page.offset > farthest:
            return f"{page.file.name}, line {row + 1} counting from byte {page.offset:,}"
        with contextlib.closing(self.stream(page.file)) as stream:
            before = sum(chunk.count(b"\n") for chunk in stream.skip_to(page.offset))
        return f"{page.file.name}, line {before + row + 1}"

    def _to_utf8(self, page: Page) -> bytes:
        if self.encoding is None and _is_utf8(page.text):
            return page.text
        try:
            text = page.text.decode(self.encoding or "utf-8")
        except UnicodeDecodeError as error:
            if self.escapes and self.encoding is None:
                return page.text.decode(errors="backslashreplace").encode()
            place = self.place(page, page.text.count(b"\n", 0, error.start))
            raise HopError(
                f"{place} is not {self.encoding or 'UTF-8'}: it has the byte "
                f"{page.text[error.start]:#04x}. Give the file's encoding with encoding= "
                "(--encoding), such as cp1252 or utf-16"
            ) from None
        return text.encode()


def _is_utf8(data: bytes) -> bool:
    """Polars checks a large page thirty times as fast as Python decodes it."""
    try:
        pl.Series([data]).cast(pl.String)
    except pl.exceptions.PolarsError:
        return False
    return True


def too_long(file: File, offset: int) -> HopError:
    return HopError(
        f"{file.name} has a record of over {LONGEST_RECORD >> 20} MiB near byte {offset:,}. "
        "Break it up, look for an unclosed quote, or leave the file out if it is not text"
    )
