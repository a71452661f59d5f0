"""CSV: files matched by their columns' names, and records that may span lines."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from hop.sources.files import File, OpenFile
from hop.sources.tables.cells import Cells, Fault, Kernels, Syntax
from hop.sources.tables.csv_header import Dialect, Header, HeaderFinder, ends_lines_in_returns
from hop.sources.tables.options import TableOptions
from hop.sources.text_format import Page, TextFormat
from spill.errors import HopError
from spill.kernels import codes

_LOOK_AHEAD = (1 << 10, 32 << 10)
_NO_QUOTE = 0xFF  # a byte that UTF-8 never has


class CsvSyntax(Syntax):
    def __init__(
        self, files: Sequence[File], text_format: TextFormat, options: TableOptions
    ) -> None:
        self.unreadable = {}
        self._kernels = Kernels.load("split_csv")
        self._files: dict[str, tuple[Header, int, int]] = {}
        self._names: dict[str, str] = {}
        self.text_format = text_format
        if any(ends_lines_in_returns(file, text_format) for file in files[:1]):
            self.text_format = replace(text_format, returns=True)
        finder = HeaderFinder(self.text_format, options)
        headers: dict[Header, Header] = {}
        for file in files:
            try:
                if found := finder.find(file):
                    header, start, end = found
                    if header not in headers:
                        headers[header] = self._match_names(file, header)
                    self._files[file.path] = headers[header], start, end
            except HopError as error:
                self.unreadable[file.path] = error
        self.names = list(
            dict.fromkeys(name for each in headers.values() for name in each.names if name)
        )
        self.commas_may_be_decimal = any(each.dialect.separator == ";" for each in headers)

    def _match_names(self, file: File, header: Header) -> Header:
        """Spell names as earlier files do, if they differ only in case."""
        own = [name for name in header.names if name]
        if self._names and not any(name.lower() in self._names for name in own):
            raise HopError(
                f"{file.name} shares no column with the files before it: it has {own[:5]}. "
                "Name only the files of one table"
            )
        for name in own:
            self._names.setdefault(name.lower(), name)
        if len({name.lower() for name in own}) < len(own):
            return header
        return replace(
            header, names=tuple(name and self._names[name.lower()] for name in header.names)
        )

    def span(self, file: File) -> tuple[int, int]:
        return self._files[file.path][1:] if file.path in self._files else (0, 0)

    def guesses_records(self, file: File) -> bool:
        return bool(self._files[file.path][0].dialect.quote)

    def align(self, opened: OpenFile, line_start: int) -> int:
        """Guess whether the line is inside a quoted cell, from how the next quotes look.

        The pages on both sides make the same guess. It is proved right when the earlier one, read
        from a proved start, ends outside quotes.
        """
        dialect = self._files[opened.file.path][0].dialect
        for size in _LOOK_AHEAD if dialect.quote else ():
            text = opened.read(line_start, line_start + size)
            if (inside := _starts_inside_quotes(text, dialect)) is not None:
                rest = inside and _rest_of_record(dialect).match(
                    opened.read(line_start, line_start + _LOOK_AHEAD[-1])
                )
                return line_start + (rest.end() if rest else 0)
        return line_start

    def is_whole(self, page: Page) -> bool:
        faults: list[Fault] = []
        if (
            page.file.path in self._files
            and self._files[page.file.path][0].dialect.quote.encode() in page.text
        ):
            self.split([page], [], False, faults.append)
        return not any(fault.swallows_rest for fault in faults)

    def split(
        self,
        pages: Sequence[Page],
        names: Sequence[str],
        all_names: bool,
        on_fault: Callable[[Fault], None],
    ) -> Cells:
        pages = [page for page in pages if page.file.path in self._files]
        headers = [self._files[page.file.path][0] for page in pages]
        cells = Cells(pages, self._kernels)
        for name in names:
            cells.add_column(name)
        arguments = {header: _arguments(header, cells) for header in set(headers)}
        for header, (_page, end) in zip(headers, cells.each_page(), strict=True):
            first = cells.rows
            while status := self._kernels.split(
                cells.text, end, cells.state, cells.starts, *arguments[header]
            ):
                on_fault(_fault(status, header, cells))
            for name in cells.views.keys() - header.names:
                cells.views[name][first : cells.rows] = 0
        return cells

    def text(self, cells: Cells, name: str) -> pl.Series:
        text, empty = cells.column(name), cells.views[name][: cells.rows, 0] == 0
        return text.set(pl.Series(empty), None) if empty.any() else text


def _arguments(header: Header, cells: Cells) -> tuple[object, ...]:
    dialect = np.array([ord(mark) if mark else _NO_QUOTE for mark in header.dialect])
    columns = [cells.views[name].ctypes.data if name in cells.views else 0 for name in header.names]
    line = np.frombuffer(header.line + bytes(8), np.uint8)
    return dialect, len(columns), np.array(columns), line, len(header.line)


def _fault(status: int, header: Header, cells: Cells) -> Fault:
    if status == codes.WRONG_WIDTH:
        found, separator = cells.state[codes.DETAIL], header.dialect.separator
        return cells.fault(
            f"has {found} field{'s' * int(found != 1)} where the header has {len(header.names)} "
            f"(separated by {separator!r})"
        )
    advice = 'A quote inside a quoted field must be doubled; quote="" reads quotes as text'
    if status == codes.AFTER_QUOTE:
        return cells.fault(f"has text after a closing quote ({advice})")
    return cells.fault(f"opens a quote that never closes ({advice})", swallows_rest=True)


def _starts_inside_quotes(text: bytes, dialect: Dialect) -> bool | None:
    """None if no quote in the text can only be an opening one, or only a closing one."""
    quote, edges = ord(dialect.quote), dialect.separator.encode() + b"\r\n"
    flipped, at = False, text.find(quote)
    while at >= 0:
        end = at + 1
        while text[end : end + 1] == dialect.quote.encode():
            end += 1
        escaped = dialect.escape != dialect.quote and text[at - 1 : at] == dialect.escape.encode()
        if (end - at - escaped) % 2 and end < len(text):
            opens, closes = text[max(0, at - 8) : at].rstrip(b" ")[-1:] in edges, text[end] in edges
            if opens != closes:
                return closes != flipped
            flipped ^= opens
        at = text.find(quote, end)
    return None


def _rest_of_record(dialect: Dialect) -> re.Pattern[bytes]:
    separator, quote, escape = map(re.escape, dialect)
    quoted = f"(?:[^{quote}{escape}]|{escape}[{quote}{escape}]|(?!{quote}){escape})*+{quote}"
    cell = f"(?: *{quote}{quoted})?[^{separator}\\n]*+"
    return re.compile(f"{quoted}[^{separator}\\n]*+(?:{separator}{cell})*+(?:\\n|\\Z)".encode())
