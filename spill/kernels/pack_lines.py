"""From text to blocks of sorted, front-coded lines. `spill.line_runs` describes the blocks."""

from typing import Any

import numba

from spill.kernels.intrinsics import (
    INT,
    INTS,
    common_prefix,
    copy,
    equal_bits,
    inline,
    prefetch,
    store,
    trailing_zeros,
)
from spill.kernels.quicksort import sort_strings

_AHEAD = 16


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
def _append(out: int, line: int, length: int, shared: int) -> int:
    rest = length - shared
    store(out, shared | min(rest, 255) << 8 | rest << 16)
    out += 2 if rest < 255 else 6
    copy(out, line + shared, rest)
    return out + rest


@numba.cfunc(INT(INT, INT, INT, INT, INT, *[INTS] * 7), error_model="numpy")
def kernel(
    text: int,
    rows: int,
    splitters: int,
    block_bytes: int,
    out: int,
    blocks: Any,
    order: Any,
    strings: Any,
    a: Any,
    b: Any,
    c: Any,
    d: Any,
) -> int:
    """Return the number of blocks, and give each one's partition, end and longest line.

    The first `splitters` lines only mark where partitions start. The text ends in 64 bytes of
    padding. The arrays from `order` on are workspace.
    """
    _find_lines(text, rows, strings)
    sort_strings(strings, rows, order, (a, b, c, d))
    count = partition = longest = last_line = last_length = 0
    start = end = out
    for at in range(rows + 1):
        prefetch(strings[2 * order[min(at + _AHEAD, rows - 1)]])
        is_line = at < rows and order[at] >= splitters
        if end > start and (not is_line or end - start >= block_bytes):
            blocks[3 * count], blocks[3 * count + 1] = partition, end - out
            blocks[3 * count + 2] = longest
            count, start, longest, last_length = count + 1, end, 0, 0
        if is_line:
            line, length = strings[2 * order[at]], strings[2 * order[at] + 1]
            shared = common_prefix(line, last_line, 0, min(length, last_length, 255))
            end = _append(end, line, length, shared)
            last_line, last_length, longest = line, length, max(longest, length)
        else:
            partition += 1
    return count
