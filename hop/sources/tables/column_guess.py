"""What the text seen so far says about one column's kind."""

import contextlib
import re
from dataclasses import dataclass, field

import polars as pl

from hop.errors import brief
from hop.sources.tables.kinds import Kind, Moment, Nested, Number, Text, Unknown, nested_type
from hop.sources.tables.spelling import Spelling
from hop.sources.tables.table_reader import Evidence
from spill.kernels import codes

_TEXT = Text(pl.String())


@dataclass
class ColumnGuess:
    name: str
    spelling: Spelling
    declared: pl.DataType | None
    evidence: list[Evidence] = field(default_factory=list)
    readings: list[Kind] = field(default_factory=lambda: [Unknown(pl.String())])
    """More than one means that the column is ambiguous."""

    @property
    def kind(self) -> Kind:
        return self.readings[0]

    @property
    def marks(self) -> set[str]:
        """The decimal marks that it can be read with, if that matters."""
        numbers = (kind for kind in self.readings if isinstance(kind, Number))
        return {kind.decimal or "." for kind in numbers if kind.decimal or kind.dtype.is_float()}

    def add(self, evidence: Evidence) -> None:
        self.evidence.append(evidence)
        text = pl.concat([each.text for each in self.evidence]).drop_nulls()
        tags = frozenset().union(*(each.tags for each in self.evidence))
        if self.declared:
            self.readings = self.spelling.declared(self.declared, text)
        elif codes.NESTED in tags:
            self.readings = [_TEXT]
            with contextlib.suppress(pl.exceptions.PolarsError):
                self.readings = [Nested(nested_type(text)) if len(tags) == 1 else _TEXT]
        else:
            self.readings = self.spelling.readings(text, codes.SCALAR in tags) or [_TEXT]

    def correct(self, evidence: Evidence) -> None:
        """Take in values that the present kind does not fit."""
        wrong = self.kind
        self.add(evidence)
        if self.kind == wrong:
            self.readings = [_TEXT]

    def prefer(self, mark: str) -> None:
        if len(self.marks) > 1:
            self.readings = [
                k for k in self.readings if (getattr(k, "decimal", None) or ".") == mark
            ]

    def ambiguity(self) -> str:
        first, second = self.readings[:2]
        for evidence in self.evidence:
            values = [kind.parse(evidence.text).values for kind in (first, second)]
            if len(rows := values[0].ne_missing(values[1].cast(values[0].dtype)).arg_true()):
                row = rows[0]
                break
        if isinstance(first, Moment) and isinstance(second, Moment):
            one, other = (kind.formats[0].split(" ")[0] for kind in (first, second))
            cure = f'date_format="{one}" or "{other}" (--date-format)'
        else:
            cure = 'decimal="." or "," (--decimal)'
        return (
            f"{evidence.place(row)} has {evidence.text[row]!r} in column {self.name!r}, "
            f"which could be {values[0][row]} or {values[1][row]}. Say which with {cure}"
        )

    def odd_value(self) -> tuple[str, str, float] | None:
        """If text is much like numbers or dates: an exception, its place, and the usual share."""
        if self.kind != _TEXT or self.declared:
            return None
        text = pl.concat([each.text for each in self.evidence]).drop_nulls()
        middle = text.filter(text.str.contains(r"\d")).sort()
        if 2 * len(middle) < len(text) or middle.is_empty():
            return None
        (kind, *_) = self.spelling.readings(middle[len(middle) // 2 :][:1]) or [
            Number(pl.Float64())
        ]
        if isinstance(kind, Number):
            kind = Number(pl.Float64(), kind.decimal)
        for evidence in self.evidence:
            if len(misfits := kind.parse(evidence.text).misfits):
                share = 1 - len(kind.parse(text).misfits) / len(text)
                return evidence.text[misfits[0]], evidence.place(misfits[0]), share
        return None

    def why_text(self) -> str | None:
        if not (odd := self.odd_value()):
            is_quoted = self.kind == _TEXT and any(codes.TEXT in e.tags for e in self.evidence)
            if not (is_quoted and all(Number(pl.Float64()).fits(e.text) for e in self.evidence)):
                return None
            return (
                f"Column {self.name!r} is text because its numbers are in quotes. Give its type "
                f"in schema= (--type {self.name}=DOUBLE)"
            )
        return (
            f"Column {self.name!r} is text because {odd[1]} has {brief(odd[0])}. If that means no "
            "value, give it in null_values= (--null-value). To leave such rows out, give the "
            'column\'s type in schema= (--type) with on_error="skip" (--on-error skip)'
        )

    @property
    def is_spoilt_number(self) -> bool:
        """Mostly numbers or dates, and not just ids that keep their zeros."""
        odd = self.odd_value()
        return odd is not None and odd[2] > 0.5 and not re.fullmatch(r"\d+", odd[0])
