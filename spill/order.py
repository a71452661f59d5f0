"""A stable order of rows. Sorting, range partitioning and merging are all built on its argsort."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from spill.native import Kernel
from spill.views import Views

SORT_KERNEL = "spill.kernels.sort"


@dataclass(frozen=True)
class Order:
    keys: Callable[[pl.DataFrame], pl.DataFrame]
    """The columns to compare, for a batch."""
    descending: Sequence[bool] = (False,)
    kernel: Kernel | None = None
    """Speeds up the commonest case: one string column."""

    def sort(self, batch: pl.DataFrame) -> pl.DataFrame:
        return batch[self.argsort(self.keys(batch))]

    def argsort(self, keys: pl.DataFrame) -> NDArray[np.int64]:
        """Row numbers in order, with nulls last and ties as they came."""
        first = keys.to_series()
        is_text = first.dtype in (pl.String, pl.Binary) and not first.has_nulls()
        if self.kernel and is_text and len(self.descending) == 1 and keys.height:
            if not self.descending[0]:
                return _argsort_strings(self.kernel, first)
            # Reversing before as well as after keeps ties as they came.
            return keys.height - 1 - _argsort_strings(self.kernel, first.reverse())[::-1]
        rows = pl.arg_sort_by(
            keys.columns, descending=self.descending, nulls_last=True, maintain_order=True
        )
        return keys.select(rows).to_series().cast(pl.Int64).to_numpy()


def _argsort_strings(kernel: Kernel, strings: pl.Series) -> NDArray[np.int64]:
    rows, views = len(strings), Views.of(strings)
    order, *rest = sort_workspace(rows)
    kernel(views.address, views.buffers, rows, order, *rest)
    return order


def sort_workspace(rows: int) -> list[NDArray[np.int64]]:
    """The arrays that a kernel's quicksort needs. The first ends up holding the order."""
    pairs = 2 * rows + 32
    return [np.empty(size, np.int64) for size in (rows, pairs, rows, rows, pairs, pairs)]
