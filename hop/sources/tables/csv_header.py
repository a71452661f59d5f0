"""Finding a CSV file's dialect, its header, and where its rows start and end."""

import codecs
import contextlib
import csv
import re
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import dropwhile
from typing import Any, NamedTuple

from hop.sources.files import File
from hop.sources.tables.options import TableOptions
from hop.sources.text_format import TextFormat
from spill.errors import HopError

_HEAD_LINES, _HEAD_BYTES = 60, 32 << 10
_TITLE_LINES = 8
_LONGEST_HEADER = 16 << 20
_TAIL_BYTES = 16 << 10
_VALUE = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?|\d+[-/.]\d+[-/.]\d+([ T].*)?")
_QUOTED = re.compile(r'(?<![^,;|\t\n ])"(?:[^"]|"")*+(?:"|\Z)')
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class Dialect(NamedTuple):
    separator: str
    quote: str
    escape: str


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    names: tuple[str | None, ...]
    """For each field. None is the nameless field that a separator at each line's end makes."""
    line: bytes
    """The header as written, if a row that repeats it cannot be data."""


class _Row(NamedTuple):
    cells: list[str]
    lines: int
    """How many lines of the file lie before its end."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class HeaderFinder:
    def __init__(self, text_format: TextFormat, options: TableOptions) -> None:
        self._format, self._options = text_format, options
        self._dialects: dict[str, Dialect] = {}
        self._usual: dict[bytes, Header] = {}
        """Those that are a file's first line, with a name for each field, by that line."""

    def find(self, file: File) -> tuple[Header, int, int] | None:
        """The header, and the offsets between which the rows lie. None if the file is blank."""
        if not (found := self._recognise(file) or self._work_out(file)):
            return None
        header, start = found
        return header, start, self._end(file, header.dialect, start)

    def _recognise(self, file: File) -> tuple[Header, int] | None:
        """Of thousands of files, most start as an earlier one did, with a row as wide below."""
        if not self._usual:
            return None
        with contextlib.closing(self._format.stream(file)) as stream:
            first = stream.read(1, rest_of_line=_HEAD_BYTES)
            start = stream.offset
            second = stream.read(1, rest_of_line=_HEAD_BYTES).decode(errors="replace")
        if not (header := self._usual.get(first)):
            return None
        widths = [len(row.cells) for row in _rows([second], header.dialect, 0)]
        return (header, start) if widths == [len(header.names)] else None

    def _work_out(self, file: File) -> tuple[Header, int] | None:
        lines, offsets = self._head(file)
        skipped = self._options.skip_rows or 0
        if not (first := next((line for line in lines[skipped:] if line.strip()), None)):
            return None
        if first not in self._dialects:
            self._dialects[first] = self._dialect(lines[skipped:])
        dialect = self._dialects[first]
        rows = [row for row in _rows(lines, dialect, skipped) if row.filled]
        if self._options.skip_rows is None:
            rows = _without_titles(rows)
        if not rows:
            return None
        top, *body = rows
        names, line, start = top.cells, b"", top.lines
        if not self._is_header(file, top, body):
            given = self._options.schema.names()
            names = given if len(given) == len(names) else [""] * len(names)
            start = top.lines - 1 - sum(cell.count("\n") for cell in top.cells)
        elif any(map(_VALUE.fullmatch, body[0].cells if body else ())):
            line = lines[top.lines - 1].encode()
        header = Header(dialect, _name_fields(names, body), line)
        if start == top.lines == 1 and body and all(names) and all(header.names):
            self._usual[lines[0].encode()] = header
        return header, offsets[start]

    def _head(self, file: File) -> tuple[list[str], list[int]]:
        """The first lines, and the offset of each and of the next."""
        lines: list[str] = []
        offsets = [0]
        wanted = _HEAD_LINES + (self._options.skip_rows or 0)
        with contextlib.closing(self._format.stream(file)) as stream:
            while len(lines) < wanted and (offsets[-1] < _HEAD_BYTES or len(lines) < wanted - 50):
                if not (data := stream.read(1, rest_of_line=_LONGEST_HEADER)):
                    break
                if len(data) > _LONGEST_HEADER and not lines:
                    raise HopError(
                        f"{file.name} starts with a line too long for a header. Is it CSV?"
                    )
                lines.append(self._format.page(file, offsets[-1], data).text.decode())
                offsets.append(stream.offset)
                if not data.endswith(b"\n"):
                    break
        if lines and "\0" in lines[0]:
            raise HopError(
                f"{file.name} is not UTF-8 text. If it is UTF-16, say so with encoding= "
                f"(--encoding)"
            )
        if len(lines) == 1 and "\r" in lines[0].rstrip():
            raise HopError(
                f"{file.name} ends its lines in carriage returns, and the first file does not. "
                "Read it by itself, and join the two with union"
            )
        return lines, offsets

    def _dialect(self, lines: Sequence[str]) -> Dialect:
        filled = [line for line in lines if line.strip()]
        told = re.fullmatch(r"sep=(.)\s*", filled[0])
        separator = self._options.separator or (told[1] if told else _sniff(_skeleton(lines)))
        quote = '"' if self._options.quote is None else self._options.quote
        escaped = re.search(rf'[^\\]\\"[^"\r\n{re.escape(separator)}]', "".join(filled))
        return Dialect(separator, quote, "\\" if escaped and quote == '"' else quote)

    def _is_header(self, file: File, top: _Row, body: Sequence[_Row]) -> bool:
        """A row of names has no number or date above a column of them."""
        if self._options.header is not None:
            return self._options.header
        below = zip(top.cells, *(row.cells for row in body), strict=False)
        fits = [
            bool(_VALUE.fullmatch(name))
            for name, *cells in below
            if name and any(cells) and all(map(_VALUE.fullmatch, filter(None, cells)))
        ]
        if not body:
            return not all(map(_VALUE.fullmatch, filter(None, top.cells)))
        if not fits or not all(fits):
            return True
        if len(fits) == top.filled:
            return False
        raise HopError(
            f"{file.name}, line {top.lines} has numbers where the rows below do, so it may be a "
            "header or data. Say which with header=True or False (--header, --no-header)"
        )

    def _end(self, file: File, dialect: Dialect, start: int) -> int:
        footer_rows = self._options.footer_rows
        if not self._format.can_seek(file):
            if footer_rows:
                raise HopError(f"footer_rows needs {file.name} to be plain UTF-8. Unpack it first")
            return file.size
        with file.open() as opened:
            base = max(start, file.size - _TAIL_BYTES - 1000 * (footer_rows or 0))
            tail = opened.read(base, file.size).rstrip(b" \t\r\n" + dialect.separator.encode())
        if footer_rows:
            return base + sum(map(len, tail.splitlines(keepends=True)[:-footer_rows]))
        if footer_rows is None and b"\n" in tail:
            last = tail.rpartition(b"\n")[2].decode(errors="replace")
            cells = [cell for row in _rows([last], dialect, 0) for cell in row.cells if cell]
            if (
                len(cells) > 1
                and _TOTAL.fullmatch(cells[0])
                and all(map(_VALUE.fullmatch, cells[1:]))
            ):
                raise HopError(
                    f"the last line of {file.name} looks like a row of totals: {last!r}. Leave it "
                    "out with footer_rows=1 (--footer-rows 1), or keep it with footer_rows=0"
                )
        return file.size


def ends_lines_in_returns(file: File, text_format: TextFormat) -> bool:
    with contextlib.closing(text_format.stream(file)) as stream:
        head = stream.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8).rstrip(b"\n")
    return b"\r" in head[:-1] and b"\n" not in head


@cache
def _duckdb() -> Any:
    import duckdb  # slow to import, and only the client needs it

    no_downloads = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={"threads": 1, **no_downloads})


def _skeleton(lines: Sequence[str]) -> list[str]:
    """Without what misleads the sniffer: the insides of quotes, and a title of one column."""
    lines = [f"{line}\n" for line in _QUOTED.sub("x", "".join(lines)).split("\n")[:-1]] or ["x\n"]
    top = lines[: min(_TITLE_LINES, max(0, len(lines) - 2))]
    gap = max((at for at, line in enumerate(top) if not line.strip()), default=0)
    marked = list(dropwhile(lambda line: not re.search("[,;|\t]", line), lines[gap:]))
    return marked if 2 * len(marked) >= len(lines) - gap - 1 else list(lines)


def _sniff(lines: Sequence[str]) -> str:
    """DuckDB's guess at the separator. It gets a copy, as it would take a path for a pattern."""
    if not any(mark in line for line in lines for mark in ";|\t"):
        return ","  # it has no other to choose, and is slow to start
    import duckdb

    query = (
        "SELECT Delimiter FROM sniff_csv(?, ignore_errors=true, strict_mode=false, "
        "all_varchar=true)"
    )
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="hop-sniff-") as copy:
        copy.write("".join(lines).replace("\r\n", "\n"))
        copy.flush()
        try:
            return str(_duckdb().cursor().execute(query, [copy.name]).fetchone()[0])
        except duckdb.InvalidInputException:  # the rows' own errors will say more than its would
            return ","


def _rows(lines: Sequence[str], dialect: Dialect, skipped: int) -> list[_Row]:
    reader = csv.reader(
        (line.replace("\r", "") for line in lines[skipped:]),
        delimiter=dialect.separator,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=None if dialect.escape == dialect.quote else dialect.escape,
        skipinitialspace=dialect.separator != " ",
    )
    rows = []
    with contextlib.suppress(csv.Error):  # a huge cell: the rows before it are enough
        for cells in reader:
            rows.append(_Row([cell.strip() for cell in cells], skipped + reader.line_num))
    return rows


def _without_titles(rows: list[_Row]) -> list[_Row]:
    """Drop the rows above the table: those of one cell, or narrow ones above a gap or a header."""
    if len(rows) < 2:
        return rows
    width = max(statistics.multimode(len(row.cells) for row in rows[len(rows) // 2 :]))
    for at, row in enumerate(rows):
        above = rows[:at]
        if row.filled < max(2, width - 1) or len(row.cells) < width - 1:
            continue
        only_titles = all(each.filled == 1 and each.cells[0] for each in above)
        is_names = not any(map(_VALUE.fullmatch, row.cells))
        has_values = any(_VALUE.fullmatch(cell) for each in rows[at + 1 :] for cell in each.cells)
        after_gap = bool(above) and row.lines > above[-1].lines + 1
        if only_titles or (is_names and (has_values or after_gap)):
            return rows[at:]
        break
    return rows


def _name_fields(cells: Sequence[str], body: Sequence[_Row]) -> tuple[str | None, ...]:
    names: list[str | None] = []
    for at, cell in enumerate(cells):
        name = cell or f"column{at}"
        while name in names:
            name += "_1"
        names.append(name)
    widths = {len(row.cells) for row in body}
    ends_empty = bool(body) and not any(row.cells[-1] for row in body)
    if widths == {len(cells) + 1} and ends_empty:
        return (*names, None)
    if len(cells) > 1 and not cells[-1]:
        if widths == {len(cells) - 1}:
            return tuple(names[:-1])
        if ends_empty:
            return (*names[:-1], None)
    return tuple(names)
