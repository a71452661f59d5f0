"""Putting another separator between each line's key and its value."""

import numba

from spill.kernels.fields import find_byte, find_nth
from spill.kernels.intrinsics import INT, copy


@numba.cfunc(INT(*[INT] * 8), error_model="numpy")
def kernel(
    line: int, size: int, old: int, old_size: int, fields: int, new: int, new_size: int, out: int
) -> int:
    """Return the size of `out`. A line with too few separators is all key."""
    first, last = out, line + size
    while line < last:
        end = find_byte(line, 10)
        key_end = find_nth(line, end, old, old_size, fields)
        value = min(key_end + old_size, end)
        copy(out, line, key_end - line)
        out += key_end - line
        copy(out, new, new_size)
        copy(out + new_size, value, end + 1 - value)
        out, line = out + new_size + end + 1 - value, end + 1
    return out - first
