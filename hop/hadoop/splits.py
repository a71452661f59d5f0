"""Cutting files into splits, each for one run of a mapper.

A mapper can tell where its input starts and ends, as when it skips a header or counts its lines.
So splits are cut where Hadoop or mrjob would cut them, and not as the engine's pages are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from hop.batches import Batch
from hop.planner import MOST_TASKS
from hop.sources.chained_text import ChainedText
from hop.sources.files import File
from hop.sources.layout import Layout
from hop.sources.lines import LineReader, Lines
from hop.sources.paged_text import PagedText
from hop.sources.streams import compression_of
from hop.sources.text_format import BYTES, Page, TextFormat
from spill.errors import HopError

BLOCK_BYTES = 32 << 20
"""What Hadoop takes for the block size of a local file."""
PAGE_BYTES = 1 << 20
_SLACK = 1.1  # a file's last split may be this much longer than the others
_LOOK_BYTES = 4 << 10


class FileSplit(NamedTuple):
    file: File
    start: int
    end: int
    overlap: int = 0
    """Hadoop gives a line that starts right at a split's end to that split."""

    def pages(self, size: int = PAGE_BYTES) -> Iterator[Page]:
        """Its lines, with their bytes as they are."""
        file, start = self.file, self.start and self.start + self.overlap
        batches = (
            _whole(file)
            if compression_of(file) and file.size
            else _range(file, start, min(self.end + self.overlap, file.size), size)
        )
        for batch in batches:
            assert isinstance(batch, _Pages)
            yield from (page for page in batch.pages if page.text)


class Cutter(Protocol):
    def cut(self, files: Sequence[File]) -> list[FileSplit]: ...


@dataclass(frozen=True)
class AsHadoop:
    maps: int = 1
    least_bytes: int = 1

    def cut(self, files: Sequence[File]) -> list[FileSplit]:
        total = sum(file.size for file in files)
        size = max(self.least_bytes, _bounded(total // self.maps, total))
        splits = []
        for file in files:
            start = 0
            while file.size - start > _SLACK * size and not compression_of(file):
                splits.append(FileSplit(file, start, start + size, overlap=1))
                start += size
            splits.append(FileSplit(file, start, file.size, overlap=1))
        return sorted(splits, key=lambda split: split.start - split.end)


@dataclass(frozen=True)
class AsMrjob:
    maps: int

    def cut(self, files: Sequence[File]) -> list[FileSplit]:
        sizes = [file.size for file in files if not compression_of(file)]
        maps = max(1, self.maps - (len(files) - len(sizes)))
        size = _bounded(sum(sizes) // maps, sum(sizes))
        return [split for file in files for split in self._cut_file(file, size)]

    def _cut_file(self, file: File, size: int) -> Iterator[FileSplit]:
        start = 0
        while not compression_of(file):
            rest = FileSplit(file, start + size, file.size)
            if (page := next(rest.pages(_LOOK_BYTES), None)) is None:
                break
            yield FileSplit(file, start, page.offset)
            start = page.offset
        yield FileSplit(file, start, file.size)


@dataclass(frozen=True)
class ByLines:
    lines: int

    def cut(self, files: Sequence[File]) -> list[FileSplit]:
        splits = (
            FileSplit(file, start, end)
            for file in files
            for start, end in pairwise(self._bounds(file))
            if end > start
        )
        if len(first := list(islice(splits, MOST_TASKS + 1))) > MOST_TASKS:
            raise HopError(
                f"NLineInputFormat would start over {MOST_TASKS:,} mappers. "
                "Raise mapreduce.input.lineinputformat.linespermap"
            )
        return first

    def _bounds(self, file: File) -> Iterator[int]:
        if compression_of(file):
            raise HopError(f"NLineInputFormat cannot cut {file.name}. Unpack it first")
        seen = 0
        for page in FileSplit(file, 0, file.size).pages():
            starts = page.offset + np.flatnonzero(np.frombuffer(b"\n" + page.text[:-1], "u1") == 10)
            yield from starts[-seen % self.lines :: self.lines].tolist()
            seen += len(starts)
        yield file.size


class ByFile:
    def cut(self, files: Sequence[File]) -> list[FileSplit]:
        return [FileSplit(file, 0, file.size) for file in files]


def _bounded(size: int, total: int) -> int:
    return max(1, min(size, BLOCK_BYTES), total // MOST_TASKS)


class _Verbatim(TextFormat):
    def page(self, file: File, offset: int, data: bytes) -> Page:
        return Page(file, offset, data + b"\n" if data and data[-1:] != b"\n" else data)


class _Pages(Lines):
    def __init__(self, pages: Sequence[Page], reader: LineReader) -> None:
        super().__init__(pages, reader)
        self.pages = pages


class _PageReader(LineReader):
    def batch(self, pages: Sequence[Page]) -> Batch:
        return _Pages(pages, self)


_READER = _PageReader(_Verbatim(BYTES))


@dataclass(frozen=True)
class _OnePage(Layout):
    start: int = 0

    def pages(self, task: int) -> Iterator[tuple[int, int]]:
        yield self.start, self.start + self.size


def _range(file: File, start: int, end: int, size: int) -> Iterator[Batch]:
    for at in range(start, end, size):
        layout = _OnePage(min(size, end - at), 1, 1, None, size, at)
        yield from PagedText([file], _READER, layout).read(0, None).batches


def _whole(file: File) -> Iterator[Batch]:
    source = ChainedText([[file]], _READER, PAGE_BYTES)
    reading = source.read(0, None)
    yield from reading.batches
    while reading.resume is not None:
        reading = source.read(0, reading.resume)
        yield from reading.batches
