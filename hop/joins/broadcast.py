"""Joining each batch with a small table that every worker holds. A sample stays a sample.

Polars would hash the whole table again for each batch. So of a table that is not tiny, we keep a
filter and an index, and give Polars only the rows on each side that are likely to match.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hop.batches import Batch, Frame
from hop.joins.matching import FEW_MATCHES, Matching
from hop.steps import Step
from spill.partition import hash_keys

_TINY_ROWS = 20_000
_FAR_LARGER = 8
Hashes = NDArray[np.uint64]


class _Index:
    def __init__(self, keys: pl.DataFrame) -> None:
        numbered = (
            hash_keys(keys).to_frame("hash").with_row_index().sort("hash", maintain_order=True)
        )
        self._hashes: Hashes = numbered["hash"].to_numpy()
        self._rows = numbered["index"].to_numpy()
        self._shift = 64 - (16 * keys.height).bit_length()
        self._filter = np.zeros(1 << 64 - self._shift, np.bool_)
        self._filter[self._slots(self._hashes)] = True
        self.most_equal: int = numbered["hash"].rle().struct.field("len").max()  # type: ignore[assignment]

    def may_have(self, hashes: Hashes) -> NDArray[np.bool_]:
        return self._filter.take(self._slots(hashes))

    def rows_with(self, hashes: Hashes) -> NDArray[np.uint32]:
        wanted = pl.Series(hashes).unique().sort().to_numpy()
        ends = self._hashes.searchsorted(wanted, side="right")
        counts = ends - self._hashes.searchsorted(wanted)
        positions = np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())
        return np.asarray(self._rows[positions])

    def _slots(self, hashes: Hashes) -> NDArray[np.int64]:
        return (hashes >> self._shift).view(np.int64)


@dataclass(frozen=True, eq=False)
class Lookup(Step):
    name = "join"
    matching: Matching
    table: pl.DataFrame
    piece_rows: int

    def __call__(self, batch: Batch) -> Batch:
        def join(rows: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame | pl.LazyFrame:
            if isinstance(rows, pl.LazyFrame):
                return self.matching.whole(rows, self.table.lazy())
            return self.matching.whole(rows, self.table)

        return batch.transform(join)

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        left, right, matching = batch.frame(), self.table, self.matching
        if index := self._index:
            hashes = hash_keys(left[matching.left_on]).to_numpy()
            likely = np.flatnonzero(index.may_have(hashes))
            if matching.how in ("inner", "semi") and 2 * len(likely) < left.height:
                left = left[likely]
            if _FAR_LARGER * len(likely) < right.height:
                right = right[index.rows_with(hashes[likely])]
        yield from map(Frame, matching.pieces(left, right, self.piece_rows, self._most_matches))

    def describe(self) -> str:
        return f"{self.matching.describe()}, broadcast"

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema:
        return self.matching.schema

    @property
    def fuses(self) -> bool:
        return not self._index and self._most_matches <= FEW_MATCHES

    @cached_property
    def _most_matches(self) -> int:
        return self._index.most_equal if self._index else self.matching.most_matches(self.table)

    @cached_property
    def _index(self) -> _Index | None:
        is_worth_it = self.table.height > _TINY_ROWS and self.matching.how != "cross"
        return _Index(self.table[self.matching.right_on]) if is_worth_it else None
