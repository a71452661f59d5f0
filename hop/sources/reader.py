"""What a kind of text file tells the code that cuts files into pages."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from hop.batches import Batch
from hop.estimate.sampling import FEWEST_UNITS
from hop.sources.files import File, OpenFile
from hop.sources.text_format import Page, TextFormat


@dataclass
class Reader(ABC):
    """As it stands, for files in which every line is a record."""

    text_format: TextFormat

    @property
    @abstractmethod
    def schema(self) -> pl.Schema: ...

    @abstractmethod
    def batch(self, pages: Sequence[Page]) -> Batch: ...

    @property
    def interpretation(self) -> object:
        return self.schema

    @property
    def why_in_order(self) -> str:
        return (
            "a compressed or UTF-16 file can only be read from its start, which is no sample. "
            f"Unpack it to UTF-8, or use {FEWEST_UNITS} or more files of like size"
        )

    def can_seek(self, file: File) -> bool:
        return self.text_format.can_seek(file)

    def span(self, file: File) -> tuple[int, int]:
        """Where the records start and, if the file can seek, where they end."""
        return 0, file.size

    def align(self, opened: OpenFile, line_start: int) -> int:
        """Where the first record starts, from a line's start on."""
        return line_start

    def page(self, opened: OpenFile, start: int, end: int) -> Page:
        return self.text_format.page(opened.file, start, opened.read(start, end))

    def is_whole(self, page: Page) -> bool:
        """Whether lines that begin at a record's start also end at one."""
        return True


def name_files(pages: Sequence[Page]) -> str:
    first, *others = dict.fromkeys(page.file.name for page in pages)
    return first + (f" or one of {len(others)} other files" if others else "")
