"""From lines to the records of `hop.hadoop.records`, with Hadoop's hashes and orders of keys."""

from typing import Any

import numba

from spill.kernels.fields import find, find_byte, find_nth
from spill.kernels.intrinsics import (
    INT,
    INTS,
    copy,
    equal_bits,
    inline,
    load_byte,
    store_byte,
    trailing_zeros,
)

_SPEC = 6  # numbers for each `-k`, as in `KeySpec`
_MASK = (1 << 31) - 1  # Java's hashes wrap at 32 bits, and partitioners drop the sign
_MISSING, _END, _FIRST_DIGIT, _LAST_SYMBOL = 0, 1, 2, 17


@inline
def _field(key: int, end: int, number: int, separator: Any) -> tuple[int, int]:
    """A field's offset and size, or -1. Like Hadoop, it steps over one byte of a separator."""
    address, size = separator
    offset = 0
    for _ in range(number - 1):
        found = find(key, end, address, size)
        if found == end:
            return -1, 0
        offset, key = offset + found - key + size, found + 1
    return offset, find(key, end, address, size) - key


@inline
def _span(key: int, end: int, specs: Any, at: int, separator: Any) -> tuple[int, int]:
    """The bytes that a `-k` picks. It starts at 0 if the key is too short for it."""
    offset, _size = _field(key, end, specs[at], separator)
    start = key + offset + specs[at + 1] - 1
    if offset < 0 or start >= end:
        return 0, 0
    if specs[at + 2]:
        offset, size = _field(key, end, specs[at + 2], separator)
        if offset >= 0:
            end = min(end, key + offset + (specs[at + 3] if specs[at + 3] else size))
    return start, end


@inline
def _hash_bytes(start: int, end: int, total: int) -> int:
    while start < end:
        total = (31 * total + (load_byte(start) ^ 128) - 128) & _MASK
        start += 1
    return total


@inline
def _hash_string(start: int, end: int) -> int:
    """Java's hash of a String, which is of UTF-16 code units."""
    total = 0
    while start < end:
        lead = load_byte(start)
        more = (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)
        code = lead & (0x3F >> more) if more else lead
        for at in range(start + 1, min(start + 1 + more, end)):
            code = code << 6 | load_byte(at) & 0x3F
        if code > 0xFFFF:
            total, code = 31 * total + 0xD7C0 + (code >> 10), 0xDC00 | code & 0x3FF
        total, start = (31 * total + code) & _MASK, start + 1 + more
    return total


@inline
def _hash(key: int, end: int, specs: Any, count: int, separator: Any) -> int:
    if count < 0:
        return _hash_bytes(key, end, 1)
    if count == 0:
        return _hash_string(key, end)
    total = 0
    for at in range(count):
        start, stop = _span(key, end, specs, _SPEC * at, separator)
        total = _hash_bytes(start, stop, total)
    return total


@inline
def _put(out: int, symbol: int, reverse: int) -> int:
    store_byte(out, 64 + (_LAST_SYMBOL - symbol if reverse else symbol))
    return out + 1


@inline
def _rank_text(out: int, start: int, end: int, reverse: int) -> int:
    out = _put(out, _END, reverse)
    for at in range(start, end):
        out = _put(out, _FIRST_DIGIT + (load_byte(at) >> 4), reverse)
        out = _put(out, _FIRST_DIGIT + (load_byte(at) & 15), reverse)
    return _put(out, _END, reverse)


@inline
def _skip(start: int, end: int, highest: int) -> int:
    """Past the digits up to `highest`."""
    while start < end and 48 <= load_byte(start) <= 48 + highest:
        start += 1
    return start


@inline
def _rank_number(out: int, start: int, end: int, reverse: int) -> int:
    """Its sign, how many digits come before the point, and the digits. Other text counts as 0."""
    negative = int(start < end and load_byte(start) == 45)
    start = _skip(start + negative, end, 0)
    last = point = _skip(start, end, 9)
    if point < end and load_byte(point) == 46:
        last = _skip(point + 1, end, 9)
        while last > point and load_byte(last - 1) <= 48:  # trailing zeros, and then the point
            last -= 1
    out = _put(out, 2 if last == start else 3 - 2 * negative, reverse)
    if last == start:
        return out
    reverse ^= negative
    for nibble in range(7):
        out = _put(out, (point - start) >> (24 - 4 * nibble) & 15, reverse)
    for at in range(start, last):
        if at != point:
            out = _put(out, _FIRST_DIGIT + load_byte(at) - 48, reverse)
    return _put(out, _END, reverse)


@inline
def _rank(out: int, key: int, end: int, specs: Any, count: int, separator: Any) -> int:
    for number in range(count):
        at = _SPEC * number
        start, stop = _span(key, end, specs, at, separator)
        if not start:
            out = _put(out, _MISSING, specs[at + 5])
        elif specs[at + 4]:
            out = _rank_number(out, start, stop, specs[at + 5])
        else:
            out = _rank_text(out, start, stop, specs[at + 5])
    return out


@inline
def _escape(out: int, key: int, end: int) -> int:
    if trailing_zeros(equal_bits(key, 0) | equal_bits(key, 1)) >= end - key:  # as is usual
        copy(out, key, end - key)
        return out + end - key
    while key < end:
        byte = load_byte(key)
        if byte < 2:
            store_byte(out, 1)
            out, byte = out + 1, byte + 1
        store_byte(out, byte)
        out, key = out + 1, key + 1
    return out


@numba.cfunc(INT(*[INT] * 9, INTS, INT, INTS, *[INT] * 3), error_model="numpy")
def kernel(
    line: int,
    size: int,
    separator: int,
    separator_size: int,
    key_fields: int,
    dropped: int,
    key_separator: int,
    key_separator_size: int,
    partitions: int,
    routes: Any,
    route_count: int,
    ranks: Any,
    rank_count: int,
    ordinal: int,
    out: int,
) -> int:
    """Return the size of `out`.

    `dropped` bytes go from between key and value. A `route_count` of -1 hashes a key as a Text,
    and 0 as a String. `ordinal` is that of the first line, or -1 for none.
    """
    first, last, between = out, line + size, (key_separator, key_separator_size)
    while line < last:
        end = find_byte(line, 10)
        key_end = find_nth(line, end, separator, separator_size, key_fields)
        partition = 0
        if partitions > 1:
            partition = _hash(line, key_end, routes, route_count, between) % partitions
        store_byte(out, 64 + (partition >> 6))
        store_byte(out + 1, 64 + (partition & 63))
        if rank_count:
            out = _rank(out + 2, line, key_end, ranks, rank_count, between)
        else:
            out = _escape(out + 2, line, key_end)
        out = store_byte(out, 0) + 1
        if ordinal >= 0:
            for at in range(8):
                store_byte(out + at, 128 | ordinal >> (49 - 7 * at) & 127)
            out, ordinal = out + 8, ordinal + 1
        if rank_count:
            out = store_byte(_escape(out, line, key_end), 0) + 1
        value, line = min(key_end + dropped, end), end + 1
        copy(out, value, line - value)
        out += line - value
    return out - first
