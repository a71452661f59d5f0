"""From text to blocks of sorted, front-coded lines. `spill.line_runs` describes the blocks."""

from typing import Any

import numba

from spill.kernels.codes import SEEN_BITS
from spill.kernels.intrinsics import (
    INT,
    INTS,
    common_prefix,
    copy,
    equal_bits,
    inline,
    load,
    low_bytes,
    multiply,
    prefetch,
    shift_right,
    store,
    trailing_zeros,
)
from spill.kernels.quicksort import sort_strings

_AHEAD = 16
_MIXER = 0x5851F42D4C957F2D
_LONGEST_COUNTED = 64


@inline
def _slot(line: int, length: int) -> int:
    mixed = multiply(low_bytes(load(line), length) ^ length, _MIXER)
    for at in range(8, length, 8):
        mixed = multiply(mixed ^ low_bytes(load(line + at), length - at), _MIXER)
    return shift_right(mixed, 64 - SEEN_BITS)


@inline
def _note_line(line: int, length: int, row: int, strings: Any, copies: Any, seen: Any) -> bool:
    """Whether it takes the row. A short line that was seen lately is only counted, and not sorted.

    `seen` has the newest row for each hash. A repeat that it misses is sorted as any line is.
    """
    if length <= _LONGEST_COUNTED:
        slot = _slot(line, length)
        twin = seen[slot] - 1
        is_alike = twin >= 0 and strings[2 * twin + 1] == length
        if is_alike and common_prefix(line, strings[2 * twin], 0, length) == length:
            copies[twin] += 1
            return False
        seen[slot] = row + 1
    strings[2 * row], strings[2 * row + 1], copies[row] = line, length, 1
    return True


@inline
def _find_lines(text: int, lines: int, splitters: int, strings: Any, copies: Any, seen: Any) -> int:
    """Return the number of rows."""
    found, rows, start, block = 0, 0, text, text
    while found < lines:
        ends = equal_bits(block, 10)
        while ends:
            end = block + trailing_zeros(ends)
            if found < splitters:
                strings[2 * rows], strings[2 * rows + 1] = start, end - start
                rows += 1
            else:
                rows += _note_line(start, end - start, rows, strings, copies, seen)
            found, start = found + 1, end + 1
            ends &= ends - 1
        block += 64
    return rows


@inline
def _append(out: int, line: int, length: int, shared: int) -> int:
    rest = length - shared
    store(out, shared | min(rest, 255) << 8 | rest << 16)
    out += 2 if rest < 255 else 6
    copy(out, line + shared, rest)
    return out + rest


@numba.cfunc(INT(INT, INT, INT, INT, INT, *[INTS] * 9), error_model="numpy")
def kernel(
    text: int,
    lines: int,
    splitters: int,
    block_bytes: int,
    out: int,
    blocks: Any,
    seen: Any,
    copies: Any,
    order: Any,
    strings: Any,
    a: Any,
    b: Any,
    c: Any,
    d: Any,
) -> int:
    """Return the number of blocks, and give each one's partition, end and longest line.

    The first `splitters` lines only mark where partitions start. The text ends in 64 bytes of
    padding. The arrays from `seen`, which starts as zeros, are workspace.
    """
    rows = _find_lines(text, lines, splitters, strings, copies, seen)
    sort_strings(strings, rows, order, (a, b, c, d))
    count = partition = longest = last_line = last_length = 0
    start = end = out
    for at in range(rows + 1):
        prefetch(strings[2 * order[min(at + _AHEAD, rows - 1)]])
        is_line = at < rows and order[at] >= splitters
        for _ in range(copies[order[at]] if is_line else 1):
            if end > start and (not is_line or end - start >= block_bytes):
                blocks[3 * count], blocks[3 * count + 1] = partition, end - out
                blocks[3 * count + 2] = longest
                count, start, longest, last_length = count + 1, end, 0, 0
            if is_line:
                line, length = strings[2 * order[at]], strings[2 * order[at] + 1]
                shared = common_prefix(line, last_line, 0, min(length, last_length, 255))
                end = _append(end, line, length, shared)
                last_line, last_length, longest = line, length, max(longest, length)
        partition += not is_line
    return count
