"""A stable multikey quicksort of strings (Bentley and Sedgewick, 1997).

Each row carries seven bytes of its string as an integer key. Rows are partitioned by key without
a branch, and only those that tie go back to their strings for the next seven.
"""

from typing import Any

from spill.kernels.intrinsics import (
    address_of,
    inline,
    load,
    low_bytes,
    multiply,
    shift_right,
    swap_bytes,
)

_CHUNK = 7
_FEW = 12  # rows that are quicker to rank than to partition


@inline
def _key(strings: Any, row: int, depth: int) -> int:
    """The bytes from `depth` on, then their number. Reads nothing past the string's buffer."""
    address, length = strings[2 * row], strings[2 * row + 1]
    safe = min(depth, max(length - 8, 0))
    size = min(length - depth, _CHUNK)
    word = low_bytes(shift_right(load(address + safe), 8 * (depth - safe) & 63), size)
    return shift_right(swap_bytes(word), 5) | size


@inline
def _push(stack: Any, top: int, low: int, high: int, depth: int) -> int:
    """Note a range that is still to sort, unless it has a single row."""
    stack[top], stack[top + 1], stack[top + 2] = low, high, depth
    return top + 3 * (high - low > 1)


@inline
def _deepen(
    strings: Any, keys: Any, order: Any, stack: Any, top: int, low: int, high: int, depth: int
) -> int:
    """Give rows that tie their next keys, unless their strings have ended."""
    if high - low < 2 or keys[low] & 7 < _CHUNK:
        return top
    for at in range(low, high):
        keys[at] = _key(strings, order[at], depth + _CHUNK)
    return _push(stack, top, low, high, depth + _CHUNK)


@inline
def _rank(keys: Any, order: Any, spare: Any, low: int, high: int) -> None:
    for at in range(high - low):
        spare[at], spare[_FEW + at] = keys[low + at], order[low + at]
    for at in range(high - low):
        key, place = spare[at], low
        for other in range(high - low):
            place += spare[other] < key + (other < at)
        keys[place], order[place] = key, spare[_FEW + at]


@inline
def _pivot(keys: Any, low: int, high: int, chance: int) -> int:
    """The median of three keys, from places that no input can plan for."""
    third = (high - low) // 3
    first = low + ((chance & 0xFFFF) * third >> 16)
    a, b, c = keys[first], keys[first + third], keys[first + 2 * third]
    return max(min(a, b), min(max(a, b), c))


@inline
def _partition(
    keys: Any, order: Any, spare: Any, ties: Any, low: int, high: int, pivot: int
) -> tuple[int, int]:
    """Arrange the range as less, equal and greater. Return where the equal start and end."""
    less, equal, greater = low, 0, 0
    for at in range(low, high):
        key, row = keys[at], order[at]
        keys[less], order[less] = key, row
        spare[2 * greater], spare[2 * greater + 1] = key, row
        ties[equal] = row
        less += key < pivot
        equal += key == pivot
        greater += key > pivot
    for at in range(equal):
        keys[less + at], order[less + at] = pivot, ties[at]
    for at in range(greater):
        keys[high - greater + at], order[high - greater + at] = spare[2 * at], spare[2 * at + 1]
    return less, less + equal


@inline
def sort_strings(strings: Any, rows: int, order: Any, workspace: Any) -> None:
    """Fill `order` with the rows in sorted order. `strings` has each row's address and length.

    Of the workspace, the first two arrays have a slot for each row and the others two, plus 32.
    """
    keys, ties, spare, stack = workspace
    for row in range(rows):
        keys[row], order[row] = _key(strings, row, 0), row
    top, chance = _push(stack, 0, 0, rows, 0), address_of(stack)
    while top:
        top -= 3
        low, high, depth = stack[top], stack[top + 1], stack[top + 2]
        if high - low <= _FEW:
            _rank(keys, order, spare, low, high)
            for at in range(low + 1, high + 1):
                if at == high or keys[at] != keys[low]:
                    top, low = _deepen(strings, keys, order, stack, top, low, at, depth), at
        else:
            chance = multiply(chance, 0x5851F42D4C957F2D) + 1
            pivot = _pivot(keys, low, high, shift_right(chance, 48))
            start, end = _partition(keys, order, spare, ties, low, high, pivot)
            top = _push(stack, top, end, high, depth)
            top = _deepen(strings, keys, order, stack, top, start, end, depth)
            top = _push(stack, top, low, start, depth)
