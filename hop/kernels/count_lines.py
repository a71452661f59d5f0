"""Counting line feeds, many times as fast as `bytes.count`."""

import numba

from spill.kernels.intrinsics import INT, count_ones, equal_bits


@numba.cfunc(INT(INT, INT), error_model="numpy")
def kernel(text: int, size: int) -> int:
    """The 64 bytes after the text must hold none."""
    lines = 0
    for at in range(0, size, 64):
        lines += count_ones(equal_bits(text + at, 10))
    return lines
