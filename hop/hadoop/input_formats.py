"""What a mapper is given of its split."""

import codecs
import contextlib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from hop.formats import write_text
from hop.hadoop.records import Respacer, with_line_feeds
from hop.hadoop.splits import PAGE_BYTES, FileSplit
from hop.sources.files import File
from hop.sources.lines import LINE, to_frame
from hop.sources.streams import Stream
from hop.sources.text_format import Page
from spill.places import is_url

_UNPACKED = {".gz": "gzip", ".bz2": "bz2"}


class InputFormat(Protocol):
    def texts(self, split: FileSplit) -> Iterator[bytes]: ...

    def address(self, file: File) -> str:
        """The value of `mapreduce.map.input.file`."""


class Values:
    """Hadoop's lines."""

    def texts(self, split: FileSplit) -> Iterator[bytes]:
        return map(self._text, split.pages())

    def address(self, file: File) -> str:
        return file.name if is_url(file.name) else f"file:{file.path}"

    def _text(self, page: Page) -> bytes:
        return with_line_feeds(
            page.text if page.offset else page.text.removeprefix(codecs.BOM_UTF8)
        )


@dataclass(frozen=True)
class KeysAndValues(Values):
    respacer: Respacer

    def _text(self, page: Page) -> bytes:
        return self.respacer(super()._text(page))


@dataclass(frozen=True)
class OffsetsAndValues(Values):
    separator: bytes

    def _text(self, page: Page) -> bytes:
        data = np.frombuffer(b"\n" + page.text, np.uint8)
        before, here = data[:-1], data[1:]
        offsets = page.offset + np.flatnonzero((before == 10) | ((before == 13) & (here != 10)))
        keys = pl.Series(offsets).cast(pl.String).cast(pl.Binary)
        lines = to_frame(super()._text(page), pl.Binary())
        return to_text(lines.select(pl.lit(keys) + self.separator + pl.col(LINE)))


class Verbatim:
    """mrjob's lines."""

    def texts(self, split: FileSplit) -> Iterator[bytes]:
        return (page.text for page in split.pages())

    def address(self, file: File) -> str:
        return file.name if is_url(file.name) else f"file://{file.name}"


class WholeFile:
    """For mrjob's `mapper_raw`."""

    def texts(self, split: FileSplit) -> Iterator[bytes]:
        if not split.file.size:
            return
        compression = _UNPACKED.get(os.path.splitext(split.file.name)[1])
        with contextlib.closing(Stream(split.file, compression, None, False)) as stream:
            while not stream.ended:
                yield stream.read(PAGE_BYTES)

    def address(self, file: File) -> str:
        return file.name if is_url(file.name) else file.path


def to_text(lines: pl.DataFrame) -> bytes:
    write_text([lines], text := io.BytesIO())
    return text.getvalue()
