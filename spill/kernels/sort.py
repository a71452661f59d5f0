"""A stable merge sort of Arrow string views that makes use of sorted runs in its input.

Each row carries an offset-value code (Conner, 1977): how far it agrees with the row before it,
and its bytes from there. Most comparisons are then of two integers, however long a prefix the
strings share. A smaller code means a smaller string, and 0 means an equal one.
"""

from typing import Any

import numba

from spill.kernels.intrinsics import INT, INTS, inline, load, low_bytes, shift_right, swap_bytes

_CHUNK = 6  # bytes in a code, which leaves 3 bits for their number and 12 for the offset
_VALUE_BITS = 8 * _CHUNK + 3
_MAX_OFFSET = 4095
_FAR = 1  # the code of strings that agree past the last offset a code can name


@inline
def _chunk(strings: Any, row: int, offset: int) -> int:
    """A chunk of a string as an integer that sorts as it does. Reads nothing past its buffer."""
    address, length = strings[2 * row], strings[2 * row + 1]
    start = offset * _CHUNK
    safe = min(start, max(length - 8, 0))
    size = min(length - start, _CHUNK)
    word = low_bytes(shift_right(load(address + safe), 8 * (start - safe) & 63), size)
    return shift_right(swap_bytes(word), 64 - _VALUE_BITS) | size


@inline
def _compare(strings: Any, left: int, right: int, offset: int) -> tuple[bool, int]:
    """Whether `right` goes first, and the later one's code. Both agree before `offset`."""
    while True:
        a, b = _chunk(strings, left, offset), _chunk(strings, right, offset)
        if a != b:
            code = (_MAX_OFFSET - offset) << _VALUE_BITS | max(a, b)
            return b < a, code if offset < _MAX_OFFSET else _FAR
        if a & 7 < _CHUNK:
            return False, 0
        offset += 1


@inline
def _first_code(strings: Any, row: int) -> int:
    """The code of a run's first row, against a string that is before all others."""
    return _MAX_OFFSET << _VALUE_BITS | _chunk(strings, row, 0)


@inline
def _merge(strings: Any, source: Any, target: Any, low: int, middle: int, high: int) -> None:
    """Merge two neighbouring runs of (code, row) pairs."""
    left, right, out = low, middle, low
    while left < middle and right < high:
        a, b = source[2 * left], source[2 * right]
        take_right = b < a
        if a == b and a != 0:
            offset = _MAX_OFFSET - (a >> _VALUE_BITS)
            take_right, code = _compare(
                strings, source[2 * left + 1], source[2 * right + 1], offset
            )
            source[2 * (left if take_right else right)] = code
        taken = left + (right - left) * take_right
        target[2 * out], target[2 * out + 1] = min(a, b), source[2 * taken + 1]
        left, right, out = left + 1 - take_right, right + take_right, out + 1
    rest = left if left < middle else right
    for index in range(2 * (high - out)):
        target[2 * out + index] = source[2 * rest + index]


@inline
def _locate(views: int, buffers: Any, rows: int, strings: Any) -> None:
    """Turn each view into an address and a length."""
    for row in range(rows):
        view = views + 16 * row
        length, place = load(view) & 0xFFFFFFFF, load(view + 8)
        outside = length > 12
        address = buffers[(place & 0xFFFFFFFF) * outside] + shift_right(place, 32)
        strings[2 * row], strings[2 * row + 1] = address if outside else view + 4, length


@inline
def _find_runs(strings: Any, rows: int, pairs: Any, bounds: Any) -> int:
    runs = 0
    for row in range(rows):
        descends, code = _compare(strings, row - 1, row, 0) if row else (True, 0)
        if descends:
            bounds[runs], code = row, _first_code(strings, row)
            runs += 1
        pairs[2 * row], pairs[2 * row + 1] = code, row
    bounds[runs] = rows
    return runs


@numba.cfunc(INT(INT, INTS, INT, INTS, INTS, INTS, INTS), error_model="numpy")
def kernel(
    views: int, buffers: Any, rows: int, strings: Any, source: Any, target: Any, order: Any
) -> int:
    """Fill `order` with the rows' sorted order. It has rows + 1 slots, the workspaces 2 * rows."""
    _locate(views, buffers, rows, strings)
    bounds = order
    runs = _find_runs(strings, rows, source, bounds)
    while runs > 1:
        for run in range(0, runs, 2):
            _merge(
                strings, source, target, bounds[run], bounds[run + 1], bounds[min(run + 2, runs)]
            )
            bounds[run >> 1] = bounds[run]
        runs = (runs + 1) >> 1
        bounds[runs] = rows
        source, target = target, source
    for row in range(rows):
        order[row] = source[2 * row + 1]
    return 0
