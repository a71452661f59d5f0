"""Merging runs of front-coded lines into text, with a tree of losers.

Each run's current line has an offset-value code (Conner, 1977): how far it agrees with the line
that last beat it, and its next four bytes. A smaller code means a smaller line and 0 an equal
one, so most comparisons are of two integers, however long a prefix the lines share.
"""

from typing import Any

import numba

from spill.kernels.codes import DONE, END, FIELDS, FULL, LENGTH, LINE, NEXT, STARTED
from spill.kernels.intrinsics import (
    INT,
    INTS,
    common_prefix,
    copy,
    inline,
    load,
    low_bytes,
    shift_right,
    store,
    swap_bytes,
)

_VALUE_BITS = 35
_LAST_CHUNK = (1 << 28) - 2
_EXHAUSTED = (1 << 63) - 1


@inline
def _code(line: int, length: int, shared: int) -> int:
    """For a line that is greater than one with which it has `shared` bytes in common."""
    start = shared & ~3
    size = min(length - start, 4)
    value = shift_right(swap_bytes(low_bytes(load(line + start), size)), 64 - _VALUE_BITS)
    return (_LAST_CHUNK - (shared >> 2)) << _VALUE_BITS | value | size


@inline
def _advance(cursors: Any, at: int) -> int:
    """Decode a run's next line over its current one, and return its code against that."""
    record, line, old_length = cursors[at + NEXT], cursors[at + LINE], cursors[at + LENGTH]
    header = load(record)
    shared, rest = header & 255, header >> 8 & 255
    suffix = record + 2
    if rest == 255:
        rest, suffix = header >> 16 & 0xFFFFFFFF, record + 6
    length = shared + rest
    # A record understates what it shares if that is long, or if it starts a block.
    exact = common_prefix(line, suffix - shared, shared, min(length, old_length))
    copy(line + shared, suffix, rest)
    cursors[at + NEXT], cursors[at + LENGTH], cursors[at + STARTED] = suffix + rest, length, 1
    return 0 if exact == length else _code(line, length, exact)


@inline
def _break_tie(cursors: Any, first: int, second: int, code: int) -> tuple[bool, int]:
    """For two runs with one code: whether the second goes first, and the loser's new code."""
    a, a_length = cursors[FIELDS * first + LINE], cursors[FIELDS * first + LENGTH]
    b, b_length = cursors[FIELDS * second + LINE], cursors[FIELDS * second + LENGTH]
    shared = common_prefix(a, b, 4 * (_LAST_CHUNK - (code >> _VALUE_BITS)), min(a_length, b_length))
    if shared == a_length == b_length:
        return False, 0
    a_code, b_code = _code(a, a_length, shared), _code(b, b_length, shared)
    return b_code < a_code, max(a_code, b_code)


@inline
def _replay(runs: int, losers: Any, codes: Any, cursors: Any, run: int, code: int) -> None:
    """Play a run's new line from its leaf to the root. Slot 0 gets the winner."""
    node = (runs + run) >> 1
    while node:
        other, other_code = losers[node], codes[node]
        beaten, loser_code = other_code < code, max(code, other_code)
        if other_code == code and code != _EXHAUSTED:
            beaten, loser_code = _break_tie(cursors, run, other, code)
        swap = (run ^ other) & -beaten
        losers[node], codes[node] = other ^ swap, loser_code
        run, code, node = run ^ swap, min(code, other_code), node >> 1
    losers[0], codes[0] = run, code


@numba.cfunc(INT(INT, INTS, INTS, INTS, INT, INT, INTS), error_model="numpy")
def kernel(runs: int, losers: Any, codes: Any, cursors: Any, out: int, room: int, used: Any) -> int:
    """Append lines to `out` until `DONE`, until `FULL`, or until the run returned needs a block.

    `used` counts the bytes and the lines in `out`. A run that has no more blocks has END 0.
    """
    while codes[0] != _EXHAUSTED:
        run = losers[0]
        at = FIELDS * run
        if cursors[at + NEXT] == cursors[at + END]:
            return run
        if cursors[at + STARTED]:
            length = cursors[at + LENGTH]
            if used[0] + length >= room:
                return FULL
            copy(out + used[0], cursors[at + LINE], length)
            store(out + used[0] + length, 10)
            used[0], used[1] = used[0] + length + 1, used[1] + 1
        code = _advance(cursors, at) if cursors[at + END] else _EXHAUSTED
        if code:  # a line equal to the winner is the next winner
            _replay(runs, losers, codes, cursors, run, code)
    return DONE
