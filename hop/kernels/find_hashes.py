"""Building and probing a table from hashes to the first rows that have them."""

from typing import Any

import numba

from spill.kernels.intrinsics import INT, INTS, address_of, prefetch, shift_right

_AHEAD = 16  # hashes between fetching a slot and needing it
_LOW = 0xFFFFFFFF


@numba.cfunc(INT(INTS, INT, INTS, INT, INT, INTS), error_model="numpy")
def kernel(hashes: Any, count: int, slots: Any, bits: int, adds: int, rows: Any) -> int:
    """Fill `rows` with each hash's row or -1, and return how many were found.

    If it `adds`, a hash that is not found gets its own position for a row. A slot holds 32 bits of
    a hash above its row plus one, so once in a while two hashes pass for one.
    """
    found = 0
    for at in range(count):
        prefetch(
            address_of(slots) + 8 * shift_right(hashes[min(at + _AHEAD, count - 1)], 64 - bits)
        )
        slot, tag = shift_right(hashes[at], 64 - bits), hashes[at] << 32
        while slots[slot] and slots[slot] & ~_LOW != tag:
            slot = (slot + 1) & ((1 << bits) - 1)
        found += slots[slot] != 0
        if adds and not slots[slot]:
            slots[slot] = tag | (at + 1)
        rows[at] = (slots[slot] & _LOW) - 1
    return found
