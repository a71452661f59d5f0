"""Reading cells that are spelt as programs write them: 12, -0.25, 2024-01-31 and ISO times."""

from typing import Any

import numba

from spill.kernels.codes import DATE, DATETIME, FLOAT
from spill.kernels.intrinsics import (
    INT,
    INTS,
    address_of,
    count_digits,
    inline,
    load,
    load_byte,
    multiply,
    shift_right,
    store_byte,
)

_PLUS, _MINUS, _POINT, _ZERO, _COLON, _SPACE, _T, _Z = b"+-.0: TZ"
_EXACT_DIGITS = 15  # a float holds these exactly, so one division rounds as a parser would
_DAYS_TO_1970 = 719469
_SPARE_DAYS = 0x3BBEECC  # two bits for each month: its days beyond 28


@inline
def _eight(at: int, count: int) -> int:
    """The value of one to eight digits."""
    word = load(at) << 8 * (8 - count) & 0x0F0F0F0F0F0F0F0F
    word = shift_right(multiply(word, 0xA01), 8) & 0x00FF00FF00FF00FF
    word = shift_right(multiply(word, 0x640001), 16) & 0x0000FFFF0000FFFF
    return shift_right(multiply(word, 0x271000000001), 32)


@inline
def _sixteen(at: int, count: int) -> int:
    if count <= 8:
        return _eight(at, count)
    return _eight(at, count - 8) * 10**8 + _eight(at + count - 8, 8)


@inline
def _number(at: int, length: int, powers: Any) -> tuple[int, int]:
    """Its digits as one integer, and how many follow the point, or -1 if it is not plain."""
    whole = min(count_digits(at), length)
    decimals = max(length - whole - 1, 0)
    if not whole or whole + decimals > _EXACT_DIGITS or (whole > 1 and load_byte(at) == _ZERO):
        return 0, -1
    if whole == length:
        return _sixteen(at, whole), 0
    if load_byte(at + whole) != _POINT or not 0 < decimals <= count_digits(at + whole + 1):
        return 0, -1
    return _sixteen(at, whole) * powers[decimals] + _sixteen(at + whole + 1, decimals), decimals


@inline
def _date(at: int, length: int) -> tuple[int, bool]:
    """Days since 1970, and whether it is a date."""
    has_digits = (count_digits(at) == 4) & (count_digits(at + 5) == 2) & (count_digits(at + 8) > 1)
    has_dashes = (load_byte(at + 4) == _MINUS) & (load_byte(at + 7) == _MINUS)
    year, month, day = _eight(at, 4), _eight(at + 5, 2), _eight(at + 8, 2)
    if not (has_digits & has_dashes & (length == 10) & (year > 0) & (month > 0) & (month <= 12)):
        return 0, False
    last = 28 + (_SPARE_DAYS >> 2 * month & 3)
    if day == 29 and month == 2:
        last += year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    early = month < 3  # a year that starts in March has its leap day last
    year, month = year - early, month - 3 + 12 * early
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day
    return days - _DAYS_TO_1970, 0 < day <= last


@inline
def _minutes(at: int) -> tuple[int, bool]:
    """Of 23:59, and whether it is such a time."""
    hours, minutes = _eight(at, 2), _eight(at + 3, 2)
    is_spelt = (count_digits(at) == 2) & (load_byte(at + 2) == _COLON) & (count_digits(at + 3) > 1)
    return 60 * hours + minutes, is_spelt & (hours < 24) & (minutes < 60)


@inline
def _datetime(at: int, length: int, powers: Any) -> tuple[int, bool]:
    """Microseconds since 1970 in UTC, and whether it is a date with a time to the second."""
    if length < 19:
        return 0, False
    end = at + length
    days, is_date = _date(at, 10)
    minutes, is_time = _minutes(at + 11)
    seconds = _eight(at + 17, 2)
    is_plain = is_date & is_time & (load_byte(at + 10) in (_SPACE, _T))
    is_plain &= (load_byte(at + 16) == _COLON) & (count_digits(at + 17) > 1) & (seconds < 60)
    at, fraction = at + 19, 0
    if at < end and load_byte(at) == _POINT:
        digits = min(count_digits(at + 1), end - at - 1)
        if not 0 < digits <= 9:
            return 0, False
        fraction = _eight(at + 1, min(digits, 6)) * powers[6 - min(digits, 6)]
        at += 1 + digits
    if end - at == 6 and load_byte(at) in (_PLUS, _MINUS):
        ahead, is_zone = _minutes(at + 1)
        minutes -= ahead if load_byte(at) == _PLUS else -ahead
        is_plain &= is_zone
    elif at < end:
        is_plain &= (end - at == 1) & (load_byte(at) == _Z)
    return ((1440 * days + minutes) * 60 + seconds) * 10**6 + fraction, is_plain


_FLOATS = numba.types.CPointer(numba.float64)


@numba.cfunc(INT(INT, INTS, INT, INT, INTS, _FLOATS, INT, INTS), error_model="numpy")
def kernel(
    text: int, views: Any, rows: int, kind: int, values: Any, floats: Any, empty: int, powers: Any
) -> int:
    """Return how many cells are empty, or -1 at the first that is spelt in another way.

    `values` and `floats` are one array, `empty` has a byte for each row, and `powers` are of ten.
    Two more views must follow the last.
    """
    empties = 0
    for row in range(rows):
        length = views[2 * row] & 0xFFFFFFFF
        store_byte(empty + row, length == 0)
        at = address_of(views) + 16 * row + 4 if length <= 12 else text + (views[2 * row + 1] >> 32)
        if not length:
            empties, values[row] = empties + 1, 0
        elif kind in (DATE, DATETIME):
            values[row], is_date = (
                _date(at, length) if kind == DATE else _datetime(at, length, powers)
            )
            if not is_date:
                return -1
        else:
            negative = int(load_byte(at) == _MINUS)
            digits, decimals = _number(at + negative, length - negative, powers)
            if decimals < 0 or (decimals and kind != FLOAT):
                return -1
            if kind == FLOAT:
                floats[row] = digits / powers[decimals] * (1 - 2 * negative)
            else:
                values[row] = digits * (1 - 2 * negative)
    return empties
