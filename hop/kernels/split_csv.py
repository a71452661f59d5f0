"""Splitting CSV records into cells, checking every record's width and keeping only wanted cells.

A quote is special only at the start of a cell. Spaces around a cell are not part of it.
"""

from typing import Any

import numba

from spill.kernels.codes import (
    AFTER_QUOTE,
    DETAIL,
    OPEN_QUOTE,
    POSITION,
    RECORD,
    ROWS,
    SPLIT,
    WRONG_WIDTH,
)
from spill.kernels.intrinsics import (
    INT,
    INTS,
    common_prefix,
    equal_bits,
    inline,
    load_byte,
    store_byte,
    store_view,
    trailing_zeros,
)

_TAB, _LINE_FEED, _RETURN, _SPACE = 9, 10, 13, 32


@inline
def _stops(address: int, separator: int) -> int:
    return equal_bits(address, separator) | equal_bits(address, _LINE_FEED)


@inline
def _skip_spaces(text: int, at: int, separator: int) -> int:
    while load_byte(text + at) == _SPACE and separator != _SPACE:
        at += 1
    return at


@inline
def _without_padding(text: int, start: int, stop: int) -> int:
    while stop > start and load_byte(text + stop - 1) in (_SPACE, _RETURN):
        stop -= 1
    return stop


@inline
def _filler_end(text: int, at: int, separator: int, quote: int) -> int:
    """The next line's start if this one holds nothing but separators and blanks, else 0."""
    while True:
        byte = load_byte(text + at)
        if byte == _LINE_FEED:
            return at + 1
        if byte == quote and load_byte(text + at + 1) == quote:
            at += 1
        elif byte != separator and byte not in (_SPACE, _RETURN, _TAB):
            return 0
        at += 1


@inline
def _closing_quote(text: int, at: int, end: int, quote: int, escape: int) -> tuple[int, bool]:
    """Where a quoted cell closes, which may be past `end`, and whether it has escapes."""
    escaped = False
    while at < end:
        marks = equal_bits(text + at, quote) | equal_bits(text + at, escape)
        if not marks:
            at += 64
            continue
        at += trailing_zeros(marks)
        following = load_byte(text + at + 1)
        if load_byte(text + at) == quote and following != quote:
            break
        pair = following in (quote, escape)
        escaped |= pair
        at += 1 + pair
    return at, escaped


@inline
def _unescape(text: int, start: int, stop: int, quote: int, escape: int) -> int:
    at = out = start
    while at < stop:
        if load_byte(text + at) in (quote, escape) and load_byte(text + at + 1) in (quote, escape):
            at += 1
        store_byte(text + out, load_byte(text + at))
        at, out = at + 1, out + 1
    return out


@numba.cfunc(INT(INT, INT, INTS, INTS, INTS, INT, INTS, INT, INT), error_model="numpy")
def kernel(
    text: int,
    end: int,
    state: Any,
    starts: Any,
    dialect: Any,
    width: int,
    columns: Any,
    header: int,
    header_length: int,
) -> int:
    """Split records up to `end`, or stop after the first bad one. Escapes are undone in place.

    `columns` has the address of each field's views, or 0 if it is not wanted. `starts` gets each
    row's offset. A line feed comes just before `end`, and 128 bytes follow the text. A line equal
    to `header` is skipped, as joining files leaves such lines.
    """
    separator, quote, escape = dialect[0], dialect[1], dialect[2]
    row, at = state[ROWS], state[POSITION]
    record = block = at
    stops = _stops(text + block, separator)
    status = SPLIT
    while at < end and status == SPLIT:
        record = at
        skipped = _filler_end(text, at, separator, quote if width > 1 else _LINE_FEED)
        if 0 < header_length == common_prefix(text + at, header, 0, min(header_length, end - at)):
            skipped = at + header_length
        if skipped:
            at = block = skipped
            stops = _stops(text + block, separator)
            continue

        field, ended = 0, False
        while not ended:
            start, close = _skip_spaces(text, at, separator), 0
            escaped = False
            if load_byte(text + start) == quote:
                start += 1
                close, escaped = _closing_quote(text, start, end, quote, escape)
                if close >= end:
                    status, at = OPEN_QUOTE, end
                    break
                block = close + 1
                stops = _stops(text + block, separator)
            while not stops:
                block += 64
                stops = _stops(text + block, separator)
            stop = block + trailing_zeros(stops)
            stops &= stops - 1
            at, ended = stop + 1, load_byte(text + stop) == _LINE_FEED
            if close and _without_padding(text, close + 1, stop) > close + 1:
                status = AFTER_QUOTE
            if field < width and columns[field]:
                stop = close if close else _without_padding(text, start, stop)
                if escaped:
                    stop = _unescape(text, start, stop, quote, escape)
                store_view(columns[field] + 16 * row, text, start, stop - start)
            field += 1

        if status == SPLIT and field != width:
            status, state[DETAIL] = WRONG_WIDTH, field
        starts[row] = record
        row += status == SPLIT
    state[ROWS], state[POSITION], state[RECORD] = row, at, record
    return status
