"""Telling from some of a column's text how its values are spelt."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from hop.sources.tables.kinds import (
    Boolean,
    Kind,
    Moment,
    Nested,
    Number,
    Text,
    Unknown,
    is_no_value,
)

_MONTH = "[A-Za-z]{3,9}"
_DATES = {
    r"\d{4}-\d\d?-\d\d?": ["%Y-%m-%d"],
    r"\d{4}/\d\d?/\d\d?": ["%Y/%m/%d"],
    r"\d{4}\.\d\d\.\d\d": ["%Y.%m.%d"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d?/\d\d?/\d\d": ["%d/%m/%y", "%m/%d/%y"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    rf"\d\d? {_MONTH} \d{{4}}": ["%d %B %Y"],
    rf"\d\d?-{_MONTH}-\d{{4}}": ["%d-%B-%Y"],
    rf"\d\d?-{_MONTH}-\d\d": ["%d-%B-%y"],
    rf"{_MONTH} \d\d?, \d{{4}}": ["%B %d, %Y"],
}
_TIMES = [" %H:%M:%S%.f", "T%H:%M:%S%.f", "T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z", " %H:%M"]
_TIMES += ["T%H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f UTC", ""]


@dataclass(frozen=True)
class Spelling:
    """What the user has said on the matter."""

    decimal: str | None = None
    date_format: str | None = None

    def readings(self, text: pl.Series, numbers: bool = True) -> list[Kind]:
        """The kinds that fit all the text yet disagree on it, plainest first. None for text."""
        values = text.filter(~is_no_value(text.str.strip_chars())) if len(text) else text
        if values.is_empty():
            return [Unknown(pl.String())]
        first = values[0].strip()
        rivals = self._dates(first) or (self._numbers(values) if numbers else [])
        found: list[tuple[Kind, pl.Series]] = []
        for ladder in rivals:
            if fit := _first_fit(ladder, values):
                found += [] if any(fit[1].equals(other) for _kind, other in found) else [fit]
        return [kind for kind, _values in found]

    def declared(self, dtype: pl.DataType, text: pl.Series) -> list[Kind]:
        """The same, for a column whose type the user has given."""
        if dtype.is_numeric():
            marks = [kind.decimal for kind in self.readings(text) if isinstance(kind, Number)]
            return [Number(dtype, mark, guessed=False) for mark in marks or [self.decimal]]
        if dtype in (pl.Date, pl.Datetime):
            found = [kind.formats for kind in self.readings(text) if isinstance(kind, Moment)]
            usual = with_times(self.date_format or "%Y-%m-%d")
            return [Moment(dtype, formats) for formats in found or [usual]]
        if dtype == pl.Time:
            return [Moment(dtype, ("%H:%M:%S%.f", "%H:%M"))]
        if dtype == pl.Boolean:
            return [Boolean(dtype)]
        return [Nested(dtype) if dtype.is_nested() else Text(dtype)]

    def _numbers(self, values: pl.Series) -> list[list[Kind]]:
        """For each decimal mark, the kinds to try in turn."""
        if not re.search(r"(?i)\d|true|false|nan|inf", values[0]):
            return []
        whole, real = pl.Int64(), pl.Float64()
        plain = [Number(whole), Number(pl.Int128()), Number(real), Boolean(pl.Boolean())]
        ladders: dict[str, list[Kind]] = {
            ".": [*plain, Number(whole, "."), Number(real, ".")],
            ",": [Number(whole, ","), Number(real, ",")],
        }
        marks = self.decimal or (".," if values.str.contains(r",|\.\d{3}$").any() else ".")
        return [ladders[mark] for mark in marks]

    def _dates(self, first: str) -> list[list[Kind]]:
        given = self.date_format
        if given and Moment(pl.Datetime("us"), with_times(given)).fits(pl.Series([first])):
            spellings = [given]
        else:
            shapes = (shape for shape in _DATES if re.match(rf"{shape}($|[ T]\d)", first))
            spellings = _DATES.get(next(shapes, ""), [])
        return [
            [
                *([] if _has_time(each) else [Moment(pl.Date(), (each,))]),
                Moment(pl.Datetime("us"), with_times(each)),
            ]
            for each in spellings
        ]


def _first_fit(kinds: Iterable[Kind], text: pl.Series) -> tuple[Kind, pl.Series] | None:
    for kind in kinds:
        values, misfits = kind.parse(text)
        if misfits.is_empty():
            return kind, values.to_physical().cast(pl.Float64)
    return None


def _has_time(spelling: str) -> bool:
    return any(field in spelling for field in ("%H", "%I", "%T", "%R", "%s"))


def with_times(spelling: str) -> tuple[str, ...]:
    return (spelling,) if _has_time(spelling) else tuple(spelling + time for time in _TIMES)
