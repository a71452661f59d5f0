"""Python keys as bytes that are equal when the keys are, and that sort as they do.

Python's `hash` differs between processes and its `<` fails on mixed types. These bytes do neither.
"""

import dataclasses
import datetime as dt
import enum
import math
import struct
import uuid
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any

import numpy as np

from hop.errors import brief
from spill.errors import HopError

_NOT_TEXT = b"\xf8"  # no UTF-8 starts with this, so a string key can be its own bytes
_pack_float = struct.Struct(">d").pack


def encode_key(key: object) -> bytes:
    if isinstance(key, str):
        return key.encode(errors="surrogatepass")
    return _NOT_TEXT + _encode(key)


def _encode(key: Any) -> bytes:
    """No result is a prefix of another, so results can be joined."""
    if encoder := _ENCODERS.get(type(key)):
        return encoder(key)
    for kind, encoder in _ENCODERS.items():
        if isinstance(key, kind):
            return encoder(key)
    if isinstance(key, np.bool_ | np.integer | np.floating):
        return _number(key.item())
    if dataclasses.is_dataclass(key) and type(key).__hash__ is not object.__hash__:
        compared = (each.name for each in dataclasses.fields(key) if each.compare)
        return _named(type(key).__qualname__, *(getattr(key, name) for name in compared))
    raise HopError(
        f"{brief(key)} cannot be a key: workers cannot tell when two of type "
        f"{type(key).__name__} are equal. Use a string, a number, a date, a frozen dataclass, "
        "or a tuple of those"
    )


def _number(number: Any) -> bytes:
    """The nearest float, then what tells the number from that float."""
    if number != number:
        return b"\x03"
    try:
        near = float(number) + 0.0  # adding turns -0.0 into 0.0
    except OverflowError:
        near = math.inf if number > 0 else -math.inf
    bits = int.from_bytes(_pack_float(near)) ^ ((1 << 64) - 1 if near < 0 else 1 << 63)
    head = b"\x02" + bits.to_bytes(8)
    if near == number:
        return head + b"\x01"
    whole, rest = divmod(Fraction(number), 1)
    size = whole.bit_length() // 8 + 1
    length = ((1 << 31) + (size if whole >= 0 else -size)).to_bytes(4)
    side = b"\x00" if number < near else b"\x02"
    return head + side + length + whole.to_bytes(size, signed=True) + _text(str(rest))


def _terminated(data: bytes) -> bytes:
    return data.replace(b"\x00", b"\x00\xff") + b"\x00\x00"


def _text(text: str) -> bytes:
    return b"\x04" + _terminated(text.encode(errors="surrogatepass"))


def _tuple(items: Iterable[object]) -> bytes:
    return b"\x06" + b"".join(map(_encode, items)) + b"\x00"


def _named(kind: str, *parts: object) -> bytes:
    return b"\x08" + _tuple((kind, *parts))


def _datetime(moment: dt.datetime) -> bytes:
    offset = moment.utcoffset()
    since = moment.replace(tzinfo=None) - dt.datetime.min - (offset or dt.timedelta())
    return _named("datetime", offset is not None, since)


_ENCODERS: dict[type, Callable[[Any], bytes]] = {
    type(None): lambda _: b"\x01",
    **dict.fromkeys((bool, int, float, Decimal, Fraction), _number),
    str: _text,
    bytes: lambda data: b"\x05" + _terminated(data),
    tuple: _tuple,
    frozenset: lambda items: b"\x07" + b"".join(sorted(map(_encode, items))) + b"\x00",
    dt.datetime: _datetime,
    dt.date: lambda day: _named("date", day.toordinal()),
    dt.time: lambda time: _named("time", dt.datetime.combine(dt.date.min, time)),
    dt.timedelta: lambda span: _named("timedelta", span // dt.timedelta.resolution),
    complex: lambda z: _named("complex", z.real, z.imag) if z.imag else _number(z.real),
    uuid.UUID: lambda value: _named("UUID", value.bytes),
    PurePath: lambda path: _named("path", *path.parts),
    enum.Enum: lambda member: _named(type(member).__qualname__, member.name),
}
