"""Python keys as bytes that are equal when the keys are, and that sort as they do.

Python's `hash` differs between processes and its `<` fails on mixed types. These bytes do neither.
"""

import contextlib
import dataclasses
import datetime as dt
import enum
import math
import struct
import uuid
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from itertools import groupby
from operator import add, itemgetter
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from hop.errors import brief
from spill.errors import HopError
from spill.views import from_offsets

_NOT_TEXT = b"\xf8"  # no UTF-8 starts with this, so a string key can be its own bytes
_FEW = 200
_pack_float = struct.Struct(">d").pack


def encode_key(key: object) -> bytes:
    if isinstance(key, str):
        return key.encode(errors="surrogatepass")
    return _NOT_TEXT + _encode(key)


def encode_keys(keys: Sequence[Any]) -> pl.Series:
    """As `encode_key` on each, but by columns where they are all numbers or tuples."""
    kinds = set(map(type, keys))
    if len(keys) > _FEW and (kinds <= {int, float} or kinds == {tuple}):
        return _joined(_NOT_TEXT, *_columns(keys))
    return pl.Series(list(map(encode_key, keys)), dtype=pl.Binary)


def _columns(keys: Sequence[Any]) -> list[bytes | pl.Series]:
    """Pieces that, joined row by row, are `_encode` of each key."""
    kinds = set(map(type, keys))
    if kinds == {tuple} and len(widths := set(map(len, keys))) == 1 and keys[0]:
        items = (list(map(itemgetter(at), keys)) for at in range(widths.pop()))
        return [b"\x06", *(piece for each in items for piece in _columns(each)), b"\x00"]
    with contextlib.suppress(OverflowError, TypeError, UnicodeError):  # too huge, or a surrogate
        if kinds == {str}:
            texts = pl.Series(keys, dtype=pl.String).cast(pl.Binary)
            if not texts.bin.contains(b"\x00").any():
                return [b"\x04", texts, b"\x00\x00"]
        elif kinds <= {int, float}:
            numbers = np.array(keys, np.float64) + 0.0
            if (abs(numbers) < 2.0**53).all():
                flips = np.where(numbers < 0, -1, -1 << 63)
                bits = (numbers.view(np.int64) ^ flips).astype(">i8").tobytes()
                offsets = np.arange(0, len(bits) + 1, 8)
                return [b"\x02", from_offsets(offsets, bits, pl.Binary()), b"\x01"]
    return [pl.Series(list(map(_encode, keys)), dtype=pl.Binary)]


def _joined(*pieces: bytes | pl.Series) -> pl.Series:
    merged = (
        each
        for is_constant, run in groupby(pieces, lambda piece: isinstance(piece, bytes))
        for each in ([reduce(add, run)] if is_constant else run)
    )
    return pl.select(reduce(add, map(pl.lit, merged))).to_series().alias("")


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
