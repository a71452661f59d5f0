"""JSON lines: an object on each line, whose keys are columns."""

import json
import re
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from hop.sources.tables.cells import Cells, Fault, Kernels, Syntax
from hop.sources.text_format import Page, TextFormat
from spill.errors import HopError
from spill.kernels import codes

MOST_COLUMNS = 2000
_MOST_EXPECTED = 64
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')


class JsonSyntax(Syntax):
    open_ended = True

    def __init__(self, text_format: TextFormat) -> None:
        self.text_format, self.names, self.unreadable = text_format, [], {}
        self._kernels = Kernels.load("split_json")
        self._usual_keys: list[str] = []
        """As they came in the sample. The kernel is quickest when it knows the next one."""

    def split(
        self,
        pages: Sequence[Page],
        names: Sequence[str],
        all_names: bool,
        on_fault: Callable[[Fault], None],
    ) -> Cells:
        cells = Cells(pages, self._kernels)
        for name in names:
            cells.add_column(name, tagged=True)
        keys = _Keys(cells)
        for name in dict.fromkeys([*(self._usual_keys if not all_names else ()), *names]):
            if not _NEEDS_ESCAPE.search(name):
                keys.add(name.encode(), name)
        stack = np.empty(codes.DEEPEST_JSON, np.int64)
        for page, end in cells.each_page():
            while status := self._kernels.split(
                cells.text, end, cells.state, cells.starts, *keys.table, int(all_names), stack
            ):
                if status != codes.NEW_KEY:
                    on_fault(cells.fault(_explain(status, cells)))
                    continue
                start, stop = cells.state[codes.DETAIL], cells.state[codes.DETAIL_END]
                spelling = cells.text[start:stop].tobytes()
                name = _unescape(spelling.decode())
                if all_names and name not in cells.views:
                    if len(cells.views) == MOST_COLUMNS:
                        raise _too_wide(page)
                    cells.add_column(name, tagged=True)
                keys.add(spelling, name)
        if all_names:
            self._usual_keys = list(cells.views)[:_MOST_EXPECTED]
        return cells

    def text(self, cells: Cells, name: str) -> pl.Series:
        text, tags = cells.column(name), cells.tags[name][: cells.rows]
        if len(escaped := np.flatnonzero(tags == codes.ESCAPED_TEXT)):
            plain = pl.Series(map(_unescape, text[escaped].to_list()), dtype=pl.String)
            text = text.scatter(escaped, plain)
        return text if tags.all() else text.set(pl.Series(tags == codes.NULL), None)


class _Keys:
    """The spellings of keys, as the kernel looks them up."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._spellings: list[np.ndarray] = []
        self._rows: list[list[int]] = []

    @property
    def table(self) -> tuple[np.ndarray, int]:
        return np.array(self._rows, np.int64), len(self._rows)

    def add(self, spelling: bytes, name: str) -> None:
        self._spellings.append(kept := np.frombuffer(b'"%b":%b' % (spelling, bytes(32)), np.uint8))
        arrays = self._cells.views.get(name), self._cells.tags.get(name)
        addresses = (0 if array is None else array.ctypes.data for array in arrays)
        self._rows.append([kept.ctypes.data + 1, len(spelling), *addresses])


def _unescape(text: str) -> str:
    """Half of a surrogate pair, which UTF-8 cannot hold, stays an escape."""
    plain: str = json.decoder.scanstring(text + '"', 0)[0]  # type: ignore[attr-defined]
    return plain.encode(errors="backslashreplace").decode()


def _explain(status: int, cells: Cells) -> str:
    if status == codes.TOO_DEEP:
        return f"nests more than {codes.DEEPEST_JSON} levels deep"
    if cells.fault("").text.strip() == "{" or cells.fault("").text.lstrip().startswith("["):
        return "is not a whole JSON object. Each line must be one, as `jq -c '.[]'` writes an array"
    return "is not a JSON object"


def _too_wide(page: Page) -> HopError:
    return HopError(
        f"{page.file.name} has more than {MOST_COLUMNS:,} different keys. "
        "Read it with read_text and map(json.loads)"
    )
