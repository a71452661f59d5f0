"""Splitting lines of JSON objects into cells, checking all their syntax on the way.

Each helper takes an address and returns the one after what it read, or 0 for bad syntax. None
passes a line feed.
"""

from typing import Any

import numba

from spill.kernels.codes import (
    BAD_JSON,
    DEEPEST_JSON,
    DETAIL,
    DETAIL_END,
    ESCAPED_TEXT,
    NESTED,
    NEW_KEY,
    NULL,
    POSITION,
    RECORD,
    ROWS,
    SCALAR,
    SPLIT,
    TEXT,
    TOO_DEEP,
)
from spill.kernels.intrinsics import (
    INT,
    INTS,
    common_prefix,
    count_alike,
    count_digits,
    inline,
    json_stop_bits,
    load,
    load_byte,
    low_bytes,
    store_byte,
    store_view,
    trailing_zeros,
)

_LINE_FEED, _QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO = b'\n"\\,:-+.0'
_OBJECT, _ARRAY, _EXPONENT, _UNICODE = b"{[eu"
_CLOSE = 2  # from an opening bracket to its closing one
_BLANKS, _ESCAPES = tuple(b" \t\r"), tuple(b'"\\/bfnrt')
_NULL, _TRUE, _FALSE, _NAN, _INFINITY = (
    int.from_bytes(word, "little") for word in (b"null", b"true", b"false", b"NaN", b"Infinity")
)
_OVERFLOW = -1


@inline
def _skip_blanks(at: int) -> int:
    while load_byte(at) <= 32 and load_byte(at) in _BLANKS:
        at += 1
    return at


@inline
def _string(at: int) -> tuple[int, bool]:
    """From an opening quote. Also whether the string has escapes."""
    at, escaped = at + 1, False
    while True:
        stops = json_stop_bits(at)
        if not stops:
            at += 16
            continue
        at += trailing_zeros(stops)
        if load_byte(at) == _QUOTE:
            return at + 1, escaped
        if load_byte(at) != _BACKSLASH:
            return 0, False
        if load_byte(at + 1) == _UNICODE:
            for digit in range(at + 2, at + 6):
                if not (_is_digit(digit) or 97 <= load_byte(digit) | 32 <= 102):
                    return 0, False
        elif load_byte(at + 1) not in _ESCAPES:
            return 0, False
        at, escaped = at + 2, True


@inline
def _is_digit(at: int) -> bool:
    return 0 <= load_byte(at) - _ZERO <= 9


@inline
def _digits(at: int) -> int:
    end = at + count_digits(at)
    while _is_digit(end):
        end += 1
    return end if end > at else 0


@inline
def _scalar(at: int) -> int:
    """A number or a word, including the NaN and Infinity that Python writes."""
    start = at + (load_byte(at) == _MINUS)
    if not _is_digit(start):
        if load(start) == _INFINITY:
            return start + 8
        for word, length in ((_NULL, 4), (_TRUE, 4), (_FALSE, 5), (_NAN, 3)):
            if low_bytes(load(at), length) == word:
                return at + length
        return 0
    at = start + 1 if load_byte(start) == _ZERO else _digits(start)
    if load_byte(at) == _POINT:
        at = _digits(at + 1)
    if at and load_byte(at) | 32 == _EXPONENT:
        at = _digits(at + 1 + (load_byte(at + 1) in (_PLUS, _MINUS)))
    return at


@inline
def _key(at: int) -> tuple[int, int, bool]:
    """Where a member's value starts, where its key ends, and whether the key has escapes."""
    if load_byte(at) != _QUOTE:
        return 0, 0, False
    end, escaped = _string(at)
    if not end or load_byte(_skip_blanks(end)) != _COLON:
        return 0, 0, False
    return _skip_blanks(_skip_blanks(end) + 1), end, escaped


@numba.njit(error_model="numpy")
def _nested(at: int, stack: Any) -> int:
    """An object or an array. The stack holds the brackets that are open."""
    depth = 0
    while at:
        byte = load_byte(at)
        if byte in (_OBJECT, _ARRAY):
            if depth == DEEPEST_JSON:
                return _OVERFLOW
            stack[depth], depth, at = byte, depth + 1, _skip_blanks(at + 1)
            if load_byte(at) != byte + _CLOSE:
                at = _key(at)[0] if byte == _OBJECT else at
                continue
        else:
            at = _string(at)[0] if byte == _QUOTE else _scalar(at)
            if not at:
                break
        while load_byte(_skip_blanks(at)) == stack[depth - 1] + _CLOSE:
            at, depth = _skip_blanks(at) + 1, depth - 1
            if not depth:
                return at
        if load_byte(_skip_blanks(at)) != _COMMA:
            break
        at = _skip_blanks(_skip_blanks(at) + 1)
        at = _key(at)[0] if stack[depth - 1] == _OBJECT else at
    return 0


@inline
def _value(at: int, stack: Any) -> tuple[int, int]:
    """Its end and its tag."""
    byte = load_byte(at)
    if byte == _QUOTE:
        end, escaped = _string(at)
        return end, ESCAPED_TEXT if escaped else TEXT
    if byte in (_OBJECT, _ARRAY):
        return _nested(at, stack), NESTED
    return _scalar(at), NULL if low_bytes(load(at), 4) == _NULL else SCALAR


@inline
def _find(keys: Any, count: int, first: int, address: int, length: int) -> int:
    """A key's number or -1. Objects mostly list keys in one order, so look from `first` on."""
    for step in range(count):
        key = first + step - (count if first + step >= count else 0)
        if (
            keys[4 * key + 1] == length
            and common_prefix(keys[4 * key], address, 0, length) == length
        ):
            return key
    return -1


@numba.cfunc(INT(INT, INT, INTS, INTS, INTS, INT, INT, INTS), error_model="numpy")
def kernel(
    text: int, end: int, state: Any, starts: Any, keys: Any, count: int, all_keys: int, stack: Any
) -> int:
    """Split lines up to `end`, or stop after the first bad one, or before one with a new key.

    For each key, `keys` has its spelling's address and length, and the addresses of its views and
    tags or else 0. Each spelling stands in quotes, before a colon. A key that is not there is new
    if it has escapes, or if `all_keys` matter.
    """
    row, line, status = state[ROWS], text + state[POSITION], SPLIT
    while line < text + end and status == SPLIT:
        state[RECORD] = starts[row] = line - text
        for key in range(count):
            if keys[4 * key + 2]:
                store_view(keys[4 * key + 2] + 16 * row, text, 0, 0)
                store_byte(keys[4 * key + 3] + row, NULL)
        at = _skip_blanks(line)
        if load_byte(at) == _LINE_FEED:
            line = at + 1
            continue

        status, expected = BAD_JSON, 0
        more = load_byte(at) == _OBJECT
        if more and load_byte(_skip_blanks(at + 1)) == _OBJECT + _CLOSE:
            at, more = _skip_blanks(at + 1), False
        while more:
            name = _skip_blanks(at + 1)
            key, name_end, escaped = expected, 0, False
            if count and count_alike(name, keys[4 * key] - 1) >= keys[4 * key + 1] + 3:
                start = _skip_blanks(name + keys[4 * key + 1] + 3)
            else:
                start, name_end, escaped = _key(name)
                key = _find(keys, count, expected, name + 1, name_end - name - 2) if start else -1
            stop, tag = _value(start, stack) if start else (0, NULL)
            if stop <= 0:
                status, at = TOO_DEEP if stop == _OVERFLOW else BAD_JSON, line
                break
            if key < 0 and (all_keys or escaped):
                state[ROWS], state[POSITION] = row, line - text
                state[DETAIL], state[DETAIL_END] = name + 1 - text, name_end - 1 - text
                return NEW_KEY
            if key >= 0 and keys[4 * key + 2]:
                quoted = tag in (TEXT, ESCAPED_TEXT)
                length = (stop - start - 2 * quoted) * (tag != NULL)
                store_view(keys[4 * key + 2] + 16 * row, text, start + quoted - text, length)
                store_byte(keys[4 * key + 3] + row, tag)
            at, expected = _skip_blanks(stop), key + 1 if 0 <= key < count - 1 else 0
            more = load_byte(at) == _COMMA

        closed = at > line and load_byte(at) == _OBJECT + _CLOSE
        if closed and load_byte(_skip_blanks(line)) == _OBJECT:
            at = _skip_blanks(at + 1)
            status = SPLIT if load_byte(at) == _LINE_FEED else BAD_JSON
        while load_byte(at) != _LINE_FEED:
            at += 1
        row, line = row + (status == SPLIT), at + 1
    state[ROWS], state[POSITION] = row, line - text
    return status
