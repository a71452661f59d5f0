"""Splitting text into words, and the fused step that counts them in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from hop.batches import Batch, Frame
from hop.sources.lines import LINE, Lines
from hop.steps import Step
from spill.errors import HopError
from spill.native import Kernel
from spill.views import from_views

WORD = "word"
COUNT_KERNEL = "hop.kernels.count_words"
_OTHER_WHITESPACE = list("\t\n\v\f\r")
_PADDING = b" " * 128
_WORKSPACE = 8192
_LARGEST_TEXT = 16 << 20  # holds fewer distinct words than the kernel can number


@dataclass(frozen=True)
class Words(Step):
    """A row for each word, in place of the text. Other columns are repeated."""

    name = "words"
    column: str | None
    lower: bool
    pattern: str | None
    stop_words: Sequence[str]

    def __call__(self, batch: Batch) -> Batch:
        frame = batch.frame()
        column = self.text_column(frame)
        text = pl.col(column).cast(pl.String)
        if self.lower:
            text = text.str.to_lowercase()
        if self.pattern is None:
            words = text.str.replace_many(_OTHER_WHITESPACE, [" "]).str.split(" ")
        else:
            words = text.str.extract_all(self.pattern)
        exploded = frame.with_columns(words).explode(column, empty_as_null=False)
        return Frame(self.without_stop_words(exploded.filter(pl.col(column) != ""), column))

    def without_stop_words(self, frame: pl.DataFrame, column: str) -> pl.DataFrame:
        if self.stop_words:
            frame = frame.filter(~pl.col(column).is_in(self.stop_words))
        return frame.rename({column: WORD})

    def text_column(self, frame: pl.DataFrame) -> str:
        column = self.column or (frame.columns[0] if frame.width == 1 else LINE)
        if column not in frame.columns:
            raise HopError(f"words needs the column to split: give one of {frame.columns}")
        if frame.schema[column] not in (pl.String, pl.Null):
            raise HopError(
                f"words splits text, but column {column!r} does not hold text. Cast it to "
                "pl.String first, or read the file with an encoding"
            )
        return column


@dataclass
class CountWords(Step):
    """What `words` and then a count by word give, without a row for each word."""

    name = "words"
    words: Words
    count_name: str
    kernel: Kernel
    _bits: int = field(default=16, init=False)  # the table size that was enough last time

    def __call__(self, batch: Batch) -> Batch:
        text = self._text(batch)
        if len(text) > _LARGEST_TEXT:
            counted = self.words(batch).frame().group_by(WORD).len()
            words, counts = counted[WORD], counted["len"].cast(pl.Int64)
        else:
            words, counts = self._count(text)
        frame = pl.DataFrame({WORD: words, self.count_name: counts})
        return Frame(self.words.without_stop_words(frame, WORD))

    def _text(self, batch: Batch) -> bytes:
        if isinstance(batch, Lines) and self.words.column in (None, LINE):
            text = batch.text(_PADDING)
        else:
            frame = batch.frame()
            cells = frame[self.words.text_column(frame)].cast(pl.String)
            text = cells.str.join(" ").cast(pl.Binary).item() + _PADDING
        if self.words.lower:
            text = pl.Series([text]).cast(pl.String).str.to_lowercase().cast(pl.Binary).item()
        return text

    def _count(self, text: bytes) -> tuple[pl.Series, pl.Series]:
        data, size = np.frombuffer(text, np.uint8), len(text) - len(_PADDING)
        while True:
            slots = np.zeros(1 << self._bits, np.int32)
            views, counts = np.empty(len(slots), np.int64), np.empty(len(slots) // 2, np.int64)
            workspace = np.empty((2, _WORKSPACE), np.int64)
            distinct = self.kernel(data, size, *workspace, slots, self._bits, views, counts)
            if distinct >= 0:
                return from_views(views[: 2 * distinct], text, pl.String()), pl.Series(
                    counts[:distinct]
                )
            self._bits += 1
