"""Arrow string views, which is how Polars and the kernels share strings without a copy."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

INLINE = 12
"""A view is a length and this many bytes, or else a length, 4 bytes, a buffer and an offset."""
_MASKS = np.array([[0] * 4 + [255] * n + [0] * (INLINE - n) for n in (*range(INLINE + 1), INLINE)])
_HEAD_MASKS, _TAIL_MASKS = _MASKS.astype(np.uint8).view(np.int64).T.copy()


@dataclass(frozen=True)
class Views:
    """The addresses of a column's 16-byte views and of the buffers they point into."""

    address: int
    buffers: NDArray[np.int64]
    owner: Any  # keeps both alive

    @classmethod
    def of(cls, strings: pl.Series) -> Self:
        array = strings.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
        _nulls, views, *buffers = array.buffers()
        # Kernels read the first address before they know whether a view needs it.
        addresses = np.array([*(buffer.address for buffer in buffers), 0])
        return cls(views.address + 16 * array.offset, addresses, array)


def substrings(
    data: bytes, starts: NDArray[np.int64], lengths: NDArray[np.int64], dtype: type[pl.DataType]
) -> pl.Series:
    """A column of ranges of `data`, which must go on for `INLINE` bytes past the last start."""
    words = np.ndarray((len(data) - 7,), np.int64, data, strides=(1,))
    short = np.minimum(lengths, INLINE + 1)
    views = np.empty((len(starts), 2), np.int64)
    views[:, 0] = (words[starts] << 32) & _HEAD_MASKS[short] | lengths
    views[:, 1] = np.where(short > INLINE, starts << 32, words[starts + 4] & _TAIL_MASKS[short])
    return from_views(views.ravel(), data, dtype)


def from_views(views: NDArray[np.int64], data: bytes, dtype: type[pl.DataType]) -> pl.Series:
    """A column over `data`, from two integers a row. A String column's must be valid UTF-8."""
    kind = pa.string_view() if dtype == pl.String else pa.binary_view()
    buffers = [None, pa.py_buffer(views), pa.py_buffer(data)]
    return pl.Series(pa.Array.from_buffers(kind, len(views) // 2, buffers))
