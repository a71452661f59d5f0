"""Arrow string views, which is how Polars and the kernels share strings without a copy."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray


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


def to_series(array: Any) -> pl.Series:
    """By the Arrow C interface alone. Shown a pyarrow type, Polars imports much more of pyarrow."""
    return pl.Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))


def from_views(views: NDArray[np.int64], data: bytes | bytearray, dtype: pl.DataType) -> pl.Series:
    """A column over `data`, from two integers a row. A String column's must be valid UTF-8."""
    kind = pa.string_view() if dtype == pl.String else pa.binary_view()
    buffers = [None, pa.py_buffer(views), pa.py_buffer(data)]
    return to_series(pa.Array.from_buffers(kind, len(views) // 2, buffers))


def from_offsets(offsets: NDArray[np.int64], data: bytes, dtype: pl.DataType) -> pl.Series:
    """A column over `data`, with a row between each offset and the next."""
    kind = pa.large_string() if dtype == pl.String else pa.large_binary()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return to_series(pa.Array.from_buffers(kind, len(offsets) - 1, buffers))
