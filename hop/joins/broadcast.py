"""Joining each batch with a small table that every worker holds. A sample stays a sample."""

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

_FAR_LARGER = 8


@dataclass(frozen=True, eq=False)
class Lookup(Step):
    name = "join"
    matching: Matching
    table: pl.DataFrame
    piece_rows: int

    def __call__(self, batch: Batch) -> Batch:
        return batch.transform(self._join)

    def _join(self, rows: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame | pl.LazyFrame:
        if isinstance(rows, pl.LazyFrame):
            return self.matching.whole(rows, self.table.lazy())
        return self.matching.whole(rows, self._candidates(rows))

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        rows = batch.frame()
        right = self._candidates(rows)
        yield from map(
            Frame, self.matching.pieces(rows, right, self.piece_rows, self._most_matches)
        )

    def describe(self) -> str:
        return f"{self.matching.describe()}, broadcast"

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema:
        return self.matching.schema

    @property
    def is_bounded(self) -> bool:
        return self._most_matches <= FEW_MATCHES

    @cached_property
    def _most_matches(self) -> int:
        return self.matching.most_matches(self.table)

    def _candidates(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Polars would go through the whole table for each batch, however small."""
        if self.matching.how == "cross" or self.table.height < _FAR_LARGER * rows.height:
            return self.table
        hashes, order = self._index
        wanted = hash_keys(rows[self.matching.left_on]).unique().sort().to_numpy()
        starts, ends = hashes.searchsorted(wanted), hashes.searchsorted(wanted, side="right")
        counts = ends - starts
        positions: NDArray[np.int64] = np.repeat(ends - counts.cumsum(), counts)
        return self.table.gather(order[positions + np.arange(len(positions))])

    @cached_property
    def _index(self) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        hashes = hash_keys(self.table[self.matching.right_on]).to_frame("hash").with_row_index()
        hashes = hashes.sort("hash", maintain_order=True)
        return hashes["hash"].to_numpy(), hashes["index"].to_numpy()
