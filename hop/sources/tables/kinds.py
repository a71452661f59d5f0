"""The ways in which a column's text may spell its values."""

import contextlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from hop.sources.lines import to_frame
from spill.native import Kernel, load_kernel

NO_VALUE = ["", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "nat", "-"]
"""Null among numbers and dates, in any case. In a column of text they are text."""
_LARGEST_EXACT_FLOAT = 2.0**53
_GAPS = "'\u2019\u00a0\u202f"


class Parsed(NamedTuple):
    values: pl.Series
    misfits: pl.Series
    """The rows whose text is not of this kind."""


_NO_ROWS = pl.Series(dtype=pl.UInt32)


@dataclass(frozen=True)
class Kind(ABC):
    dtype: pl.DataType

    @property
    def reads_plain(self) -> bool:
        """Whether what is spelt as programs write means what it does to them."""
        return False

    @abstractmethod
    def _convert(self, text: pl.Series) -> pl.Series:
        """Null where the text does not fit."""

    def parse(self, text: pl.Series) -> Parsed:
        values = self._convert(text)
        if values.null_count() == text.null_count():
            return Parsed(values, _NO_ROWS)
        rows = (values.is_null() & text.is_not_null()).arg_true()
        rest = text.gather(rows).str.strip_chars()
        second_try = self._convert(rest)
        if second_try.count():
            values = values.scatter(rows, second_try)
        return Parsed(values, rows.filter(second_try.is_null() & ~is_no_value(rest)))

    def fits(self, text: pl.Series) -> bool:
        return self.parse(text).misfits.is_empty()


def is_no_value(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(NO_VALUE).fill_null(True)


@dataclass(frozen=True)
class Text(Kind):
    def _convert(self, text: pl.Series) -> pl.Series:
        return text.cast(self.dtype, strict=False)


@dataclass(frozen=True)
class Unknown(Text):
    """No value has been seen, so the first one is news."""

    def parse(self, text: pl.Series) -> Parsed:
        return Parsed(self._convert(text), (~is_no_value(text)).arg_true())


@dataclass(frozen=True)
class Boolean(Kind):
    def _convert(self, text: pl.Series) -> pl.Series:
        truths = {"true": True, "false": False}
        return text.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Boolean)


@dataclass(frozen=True)
class Number(Kind):
    decimal: str | None = None
    """The decimal mark, if the other mark may group thousands. None is as programs write."""
    guessed: bool = True
    """A guess must not merge what differs: 02134 with 2134, or two long ids as floats."""

    @property
    def reads_plain(self) -> bool:
        return self.decimal != ","

    def _convert(self, text: pl.Series) -> pl.Series:
        if self.decimal:
            text = self._plain(text, self.decimal)
        values = text.cast(self.dtype, strict=False)
        if self.dtype.is_integer() and not self.guessed and values.null_count() > text.null_count():
            values = values.fill_null(text.str.replace(r"\.0*$", "").cast(self.dtype, strict=False))
        return _null_where(values, self._lossy(text, values)) if self.guessed else values

    def _lossy(self, text: pl.Series, values: pl.Series) -> pl.Series:
        lossy = text.str.starts_with("0")
        if lossy.any():
            lossy &= values.is_not_null() & ((values >= 1) | text.str.starts_with("00"))
        if self.dtype.is_float() and (huge := values.abs() >= _LARGEST_EXACT_FLOAT).any():
            lossy |= huge & text.str.contains(r"^[+-]?\d+$")
        return lossy

    @staticmethod
    def _plain(text: pl.Series, decimal: str) -> pl.Series:
        group = f"[{_GAPS}{',' if decimal == '.' else '.'}]"
        whole = rf"(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)"
        text = text.str.replace("\u2212", "-", literal=True)
        valid = text.str.contains(rf"^[+-]?{whole}([{decimal}]\d*)?([eE][+-]?\d+)?$")
        plain = text.str.replace_all(group, "").str.replace(decimal, ".", literal=True)
        return _null_where(plain, ~valid)


@dataclass(frozen=True)
class Moment(Kind):
    """A date, or a date and time. A time with a zone is given in UTC."""

    formats: tuple[str, ...] = ()

    @property
    def reads_plain(self) -> bool:
        if self.dtype == pl.Date:
            return self.formats[0] == "%Y-%m-%d"
        return self.formats[0] == "%Y-%m-%d %H:%M:%S%.f" and len(self.formats) > 1

    def _convert(self, text: pl.Series) -> pl.Series:
        values = self._convert_by(text, self.formats[0])
        for other in self.formats[1:]:
            if values.null_count() > text.null_count():
                values = values.fill_null(self._convert_by(text, other))
        return values

    def _convert_by(self, text: pl.Series, spelling: str) -> pl.Series:
        if self.dtype == pl.Time:
            return text.str.to_time(spelling, strict=False)
        if self.dtype == pl.Date and len(self.formats) == 1:
            return text.str.to_date(spelling, strict=False, cache=False)
        values = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        return values.cast(pl.Datetime("us")).cast(self.dtype)


@dataclass(frozen=True)
class Nested(Kind):
    """JSON objects or arrays."""

    blank: Kernel = field(
        default_factory=lambda: load_kernel("hop.kernels.blank_json"), compare=False, repr=False
    )

    def _convert(self, text: pl.Series) -> pl.Series:
        return text.str.json_decode(self.dtype)

    def parse(self, text: pl.Series) -> Parsed:
        with contextlib.suppress(pl.exceptions.PolarsError):
            # Decoding to a given type would drop the keys that the type lacks.
            found = pl.DataFrame(schema={"": nested_type(self._shapes(text))})
            both = pl.concat([pl.DataFrame(schema={"": self.dtype}), found], how="vertical_relaxed")
            if both.dtypes == [self.dtype]:
                return Parsed(self._convert(text), _NO_ROWS)
        nulls = pl.Series(dtype=self.dtype).clear(len(text))
        return Parsed(nulls, text.is_not_null().arg_true())

    def _shapes(self, text: pl.Series) -> pl.Series:
        """A few values that have the same type as all, which is slow to infer."""
        lines = text.str.join("\n").cast(pl.Binary).item() or b"null"
        padded = np.frombuffer(lines + b"\n" * 32, np.uint8)
        out = np.empty_like(padded)
        shapes = out[: self.blank(padded, len(lines) + 1, out)].tobytes()
        return to_frame(shapes, pl.String()).to_series().unique(maintain_order=True)


def nested_type(text: pl.Series) -> pl.DataType:
    lines = ('{"v":' + text.fill_null("null") + "}").str.join("\n").cast(pl.Binary).item()
    return pl.read_ndjson(lines or b'{"v":null}', infer_schema_length=None).dtypes[0]


def _null_where(values: pl.Series, mask: pl.Series) -> pl.Series:
    return (
        values.zip_with(~mask.fill_null(False), values.clear(len(values))) if mask.any() else values
    )
