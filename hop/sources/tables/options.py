"""What a user may say about a table's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, TypedDict

import polars as pl

from hop.errors import brief, check_choice, check_count
from hop.expressions import to_schema
from spill.errors import HopError


class FileOptions(TypedDict, total=False):
    schema: Mapping[str, Any] | None
    file_column: str | None


class JsonOptions(FileOptions, total=False):
    null_values: str | Sequence[str] | None
    encoding: str | None
    compression: str | None
    on_error: Literal["raise", "skip"] | None
    date_format: str | None


class CsvOptions(JsonOptions, total=False):
    separator: str | None
    quote: str | None
    decimal: str | None
    header: bool | None
    skip_rows: int | None
    footer_rows: int | None


@dataclass(frozen=True)
class TableOptions:
    """None is for HOP to work out."""

    schema: pl.Schema = field(default_factory=pl.Schema)
    file_column: str | None = None
    null_values: Sequence[str] = ()
    encoding: str | None = None
    compression: str | None = None
    on_error: str = "raise"
    date_format: str | None = None
    separator: str | None = None
    quote: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    footer_rows: int | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any], accepted: Any = None) -> Self:
        known = list(accepted.__annotations__ if accepted else (each.name for each in fields(cls)))
        if unknown := [name for name in given if name not in known]:
            raise HopError(f"this reader has no option {unknown[0]!r}. It has {', '.join(known)}")
        options = {name: value for name, value in given.items() if value is not None}
        if "schema" in options:
            options["schema"] = to_schema(options["schema"])
        if "null_values" in options:
            nulls = options["null_values"]
            options["null_values"] = [nulls] if isinstance(nulls, str) else list(map(str, nulls))
        if options.get("separator") in ("\\t", "tab"):
            options["separator"] = "\t"
        return cls(**options)

    def __post_init__(self) -> None:
        check_choice("on_error", self.on_error, "raise", "skip")
        check_choice("decimal", self.decimal or ".", ".", ",")
        check_choice("header", self.header or False, True, False)
        for name in ("skip_rows", "footer_rows"):
            check_count(name, getattr(self, name) or 0, least=0)
        for name, mark in (("separator", self.separator), ("quote", self.quote or None)):
            if mark is not None and not (len(str(mark).encode()) == 1 and mark not in "\r\n"):
                raise HopError(f"{name} must be one ASCII character, not {brief(mark)}")
        if self.encoding == "bytes":
            raise HopError('a table cannot be read with encoding="bytes". Try latin-1')
        if self.date_format:
            try:
                pl.Series([""]).str.to_datetime(self.date_format, strict=False)
            except (pl.exceptions.PolarsError, TypeError) as error:
                raise HopError(
                    f"date_format {brief(self.date_format)} is not valid: {error}"
                ) from None
