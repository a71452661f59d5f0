"""Blanking the values in JSON, so that what is left of a million rows is a few shapes."""

import numba

from spill.kernels.intrinsics import INT, count_digits, inline, load_byte, store_byte

_LINE_FEED, _SPACE, _QUOTE, _BACKSLASH, _COLON, _ZERO = b'\n "\\:0'
_MOST_COUNTED = 16  # an integer of so many digits may need a wider type, so it is kept


@inline
def _string_end(at: int) -> int:
    """From an opening quote to after the closing one. It never passes a line feed."""
    at += 1
    while load_byte(at) not in (_QUOTE, _LINE_FEED):
        at += 1 + (load_byte(at) == _BACKSLASH and load_byte(at + 1) != _LINE_FEED)
    return at + (load_byte(at) == _QUOTE)


@inline
def _is_key(end: int) -> bool:
    while load_byte(end) <= _SPACE and load_byte(end) != _LINE_FEED:
        end += 1
    return load_byte(end) == _COLON


@numba.cfunc(INT(INT, INT, INT), error_model="numpy")
def kernel(text: int, size: int, out: int) -> int:
    """Copy lines with each string value as "" and each run of digits as 0. Return the new size.

    The text ends in a line feed, and 16 more bytes follow it.
    """
    at, to = text, out
    while at < text + size:
        end, digits = at + 1, count_digits(at)
        if load_byte(at) == _QUOTE:
            end = _string_end(at)
            if not _is_key(end) and end > at + 1:
                store_byte(to, _QUOTE)
                store_byte(to + 1, _QUOTE)
                to, at = to + 2, end
        elif 0 < digits < _MOST_COUNTED:
            store_byte(to, _ZERO)
            to, at = to + 1, at + digits
            continue
        elif digits:
            while count_digits(end):
                end += 1
        while at < end:
            store_byte(to, load_byte(at))
            to, at = to + 1, at + 1
    return to - out
