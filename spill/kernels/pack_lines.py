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
_LONGEST_FOLDED = 64


@inline
def _find_lines(text: int, rows: int, strings: Any) -> None:
    row, start, block = 0, text, text
    while row < rows:
        ends = equal_bits(block, 10)
        while ends:
            end = block + trailing_zeros(ends)
            strings[2 * row], strings[2 * row + 1] = start, end - start
            row, start = row + 1, end + 1
            ends &= ends - 1
        block += 64


@inline
def _slot(line: int, length: int) -> int:
    mixed = multiply(low_bytes(load(line), length) ^ length, _MIXER)
    for at in range(8, length, 8):
        mixed = multiply(mixed ^ low_bytes(load(line + at), length - at), _MIXER)
    return shift_right(mixed, 64 - SEEN_BITS)


@inline
def _fold_repeats(strings: Any, first: int, rows: int, copies: Any, seen: Any) -> int:
    """Count a short line as a copy of one seen lately, to spare sorting it. Return the rows left.

    `seen` has the newest row for each hash. A repeat that it misses is sorted as any line is.
    """
    kept = first
    for row in range(first, rows):
        line, length = strings[2 * row], strings[2 * row + 1]
        if length <= _LONGEST_FOLDED:
            slot = _slot(line, length)
            twin = seen[slot] - 1
            is_alike = twin >= 0 and strings[2 * twin + 1] == length
            if is_alike and common_prefix(line, strings[2 * twin], 0, length) == length:
                copies[twin] += 1
                continue
            seen[slot] = kept + 1
        strings[2 * kept], strings[2 * kept + 1], copies[kept] = line, length, 1
        kept += 1
    return kept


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
    rows: int,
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
    _find_lines(text, rows, strings)
    rows = _fold_repeats(strings, splitters, rows, copies, seen)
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
