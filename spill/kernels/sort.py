"""Sorting a column of Arrow string views."""

from typing import Any

import numba

from spill.kernels.intrinsics import INT, INTS, inline, load, shift_right
from spill.kernels.quicksort import sort_strings


@inline
def _locate(views: int, buffers: Any, rows: int, strings: Any) -> None:
    """Turn each view into an address and a length."""
    for row in range(rows):
        view = views + 16 * row
        length, place = load(view) & 0xFFFFFFFF, load(view + 8)
        outside = length > 12
        address = buffers[(place & 0xFFFFFFFF) * outside] + shift_right(place, 32)
        strings[2 * row], strings[2 * row + 1] = address if outside else view + 4, length


@numba.cfunc(INT(INT, INTS, INT, *[INTS] * 6), error_model="numpy")
def kernel(
    views: int, buffers: Any, rows: int, order: Any, strings: Any, a: Any, b: Any, c: Any, d: Any
) -> int:
    """Fill `order`. The arrays after it are workspace."""
    _locate(views, buffers, rows, strings)
    sort_strings(strings, rows, order, (a, b, c, d))
    return 0
