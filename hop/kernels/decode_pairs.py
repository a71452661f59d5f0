"""From the records of `hop.hadoop.records` back to lines."""

import numba

from spill.kernels.fields import find_byte
from spill.kernels.intrinsics import (
    INT,
    copy,
    equal_bits,
    inline,
    load_byte,
    store_byte,
    trailing_zeros,
)


@inline
def _unescape(out: int, key: int) -> tuple[int, int]:
    """Return the end of what is written, and the end of the key."""
    plain = trailing_zeros(equal_bits(key, 0) | equal_bits(key, 1))
    copy(out, key, plain)
    out, key = out + plain, key + plain
    byte = load_byte(key)
    while byte:
        if byte == 1:
            key += 1
            byte = load_byte(key) - 1
        store_byte(out, byte)
        out, key = out + 1, key + 1
        byte = load_byte(key)
    return out, key


@numba.cfunc(INT(*[INT] * 7), error_model="numpy")
def kernel(
    record: int, size: int, ranked: int, ordinal_size: int, separator: int, gap: int, out: int
) -> int:
    """Return the size of `out`. `gap` is the size of the separator."""
    first, last = out, record + size
    while record < last:
        key = find_byte(record, 0) + 1 + ordinal_size if ranked else record + 2
        out, key_end = _unescape(out, key)
        value = key_end + 1 + (0 if ranked else ordinal_size)
        record = find_byte(value, 10) + 1
        copy(out, separator, gap)
        copy(out + gap, value, record - value)
        out += gap + record - value
    return out - first
