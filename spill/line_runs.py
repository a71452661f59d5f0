"""Sorted runs of raw lines, which never become a table on their way from text to text.

Sorted lines mostly start alike, so a record holds only what differs from the line before: a byte
for the length shared, a byte for the length of the rest (or 255 and four bytes), and the rest. A
block is such records, then padding whose last four bytes give its longest line.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from spill.blocks import BLOCK_BYTES
from spill.files import SpillFile
from spill.kernels.codes import DONE, END, FIELDS, FULL, LENGTH, LINE, NEXT, SEEN_BITS
from spill.native import Kernel, load_kernel
from spill.order import sort_workspace

_PADDING = 64  # the kernels copy in steps of this size
_TEXT_BYTES = 1 << 20


class Text(NamedTuple):
    data: bytes | memoryview
    lines: int


def count_lines(text: bytes | memoryview) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


@dataclass(frozen=True)
class LineRuns:
    pack_kernel: Kernel
    merge_kernel: Kernel
    fan_in: int

    @classmethod
    def load(cls, memory: int = 384 << 20) -> Self:
        """`memory` is for a merge."""
        pack, merge = (load_kernel(f"spill.kernels.{each}_lines") for each in ("pack", "merge"))
        return cls(pack, merge, max(2, min(memory // (2 * BLOCK_BYTES), 256)))

    def split(
        self, texts: Sequence[bytes | memoryview], splitters: Sequence[bytes] = ()
    ) -> dict[int, list[bytes]]:
        """Sort whole lines into a run for each range. A splitter is the least line of its range."""
        marks = [splitter + b"\n" for splitter in splitters]
        text = np.frombuffer(b"".join([*marks, *texts, bytes(_PADDING)]), np.uint8)
        rows = len(marks) + sum(map(count_lines, texts))
        out = np.empty(len(text) + len(text) // 32 + rows + _PADDING, np.uint8)
        blocks = np.empty((len(out) // BLOCK_BYTES + len(marks) + 1, 3), np.int64)
        workspace = (
            np.zeros(1 << SEEN_BITS, np.int64),
            np.empty(rows, np.int64),
            *sort_workspace(rows),
        )
        count = rows and self.pack_kernel(
            text, rows, len(marks), BLOCK_BYTES, out, blocks, *workspace
        )

        runs: dict[int, list[bytes]] = {}
        start = 0
        for partition, end, longest in blocks[:count].tolist():
            block = b"".join([out.data[start:end], longest.to_bytes(_PADDING)])
            runs.setdefault(partition, []).append(block)
            start = end
        return runs

    def write(self, batches: Iterable[Text]) -> Iterator[bytes]:
        for batch in batches:
            yield from self.split([batch.data])[0]

    def merge(self, runs: Sequence[SpillFile]) -> Iterator[Text]:
        return _Merge(runs).texts(self.merge_kernel) if runs else iter(())


class _Merge:
    """The arrays that the merge kernel works on. Each run starts on an empty line, unprinted."""

    def __init__(self, runs: Sequence[SpillFile]) -> None:
        count = len(runs)
        self._unread = [run[::-1] for run in runs]
        self._blocks = [np.empty(0, np.uint8)] * count
        self._lines = [np.empty(0, np.uint8)] * count
        self._cursors = np.zeros((count, FIELDS), np.int64)
        self._cursors[:, [NEXT, END]] = 1
        winners = [0] * count + list(range(count))
        self._losers = np.zeros(count, np.int64)
        for node in reversed(range(1, count)):
            winners[node], self._losers[node] = winners[2 * node : 2 * node + 2]
        self._losers[0] = winners[1]

    def texts(self, kernel: Kernel) -> Iterator[Text]:
        tree = len(self._losers), self._losers, np.zeros_like(self._losers), self._cursors
        status = FULL
        while status != DONE:
            room = _TEXT_BYTES + int(self._cursors[self._losers[0], LENGTH])
            out, used = np.empty(room + _PADDING, np.uint8), np.zeros(2, np.int64)
            while (status := kernel(*tree, out, room, used)) >= 0:
                self._refill(status)
            if used[1]:
                yield Text(out.data[: used[0]], int(used[1]))

    def _refill(self, run: int) -> None:
        cursor = self._cursors[run]
        if not self._unread[run]:
            cursor[END] = 0
            return
        data = self._unread[run].pop().read()
        self._blocks[run] = block = np.frombuffer(data, np.uint8)
        if len(self._lines[run]) < (needed := int.from_bytes(data[-4:]) + _PADDING):
            self._lines[run] = np.resize(self._lines[run], 2 * needed)
        start = block.ctypes.data
        cursor[[NEXT, END, LINE]] = (
            start,
            start + len(data) - _PADDING,
            self._lines[run].ctypes.data,
        )
