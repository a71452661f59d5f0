"""Following files as they grow, are rotated, are truncated and appear."""

import contextlib
import os
import time
import zlib
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

from hop.sources.files import is_pattern, list_names, split_pattern
from hop.sources.streams import is_compressed
from hop.streams.journal import LONGEST_LINE, Journal, LineCutter
from spill.errors import HopError

_QUICKEST_POLL, _SLOWEST_POLL, _SCAN_SECONDS = 0.01, 0.08, 0.25
_LINGER_SECONDS = 5.0  # for a writer that still has a rotated file open
_MARK_BYTES = 256
_MOST_FILES = 512


class _Tail:
    """One file, known by its inode, so that it is the same under any name."""

    def __init__(self, path: str, has_header: bool) -> None:
        self._descriptor, self._has_header = os.open(path, os.O_RDONLY), has_header
        self.folder = os.path.dirname(os.path.abspath(path))
        self.status = os.fstat(self._descriptor)
        self.active = time.monotonic()
        self.seek(0)

    @property
    def position(self) -> list[Any]:
        """The start of the first line not yet put, and a checksum of what comes before."""
        offset = self._offset - len(self._cutter.held)
        return [self.folder, offset, self._mark(offset) if self._cutter.held else self._last_mark]

    @property
    def is_behind(self) -> bool:
        return self._offset < self.status.st_size

    def seek(self, offset: int, mark: int | None = None) -> None:
        """If the bytes there are not those marked, it is another file, and is read from 0."""
        self._offset = offset if mark in (None, self._mark(offset)) else 0
        self._last_mark = self._mark(self._offset)
        head = os.pread(self._descriptor, min(self._offset, LONGEST_LINE), 0).lstrip(b"\r\n")
        self._cutter = LineCutter(self._has_header, head[: head.find(b"\n") + 1] or None)

    def skip_to_end(self) -> None:
        start = max(0, self.status.st_size - LONGEST_LINE)
        self.seek(start + os.pread(self._descriptor, LONGEST_LINE, start).rfind(b"\n") + 1)

    def read(self) -> tuple[bytes, bytes, int] | None:
        """New lines, their header, and how many were too long. None if nothing is new."""
        before, self.status = self.status, os.fstat(self._descriptor)
        if not self.is_behind and self.status.st_mtime_ns == before.st_mtime_ns:
            return None
        data = os.pread(self._descriptor, LONGEST_LINE, self._offset)
        if self._mark(self._offset) != self._last_mark:  # truncated, and perhaps grown again
            self.seek(0)
            data = os.pread(self._descriptor, LONGEST_LINE, 0)
        self._offset += len(data)
        self._last_mark = (
            zlib.crc32(data[-_MARK_BYTES:])
            if len(data) >= _MARK_BYTES
            else self._mark(self._offset)
        )
        self.active = time.monotonic()
        text, too_long = self._cutter.cut(data)
        return text, self._cutter.header or b"", too_long

    def close(self) -> tuple[bytes, bytes]:
        """The last line, if it had no end, and its header."""
        os.close(self._descriptor)
        return self._cutter.held and self._cutter.held + b"\n", self._cutter.header or b""

    def _mark(self, offset: int) -> int:
        start = max(0, offset - _MARK_BYTES)
        return zlib.crc32(os.pread(self._descriptor, offset - start, start))


@dataclass
class Followed:
    pattern: str
    has_header: bool
    from_beginning: bool

    def open(self, journal: Journal, stack: contextlib.ExitStack) -> None:
        folder = (
            split_pattern(self.pattern)[0]
            if is_pattern(self.pattern)
            else os.path.dirname(self.pattern)
        )
        if not os.path.isdir(folder or "."):
            raise HopError(f"cannot follow {self.pattern}: there is no folder {folder}")
        self._tails: dict[str, _Tail] = {}
        stack.callback(lambda: [tail.close() for tail in self._tails.values()])
        saved = journal.positions.get("files")
        for inode, (folder, offset, mark) in (saved or {}).items():
            with contextlib.suppress(OSError):  # it may have been renamed since, or removed
                for entry in os.scandir(folder):
                    if str(entry.stat().st_ino) == inode and inode not in self._tails:
                        self._tails[inode] = _Tail(entry.path, self.has_header)
                        self._tails[inode].seek(offset, mark)
        self._scan()
        for tail in self._tails.values() if saved is None and not self.from_beginning else ():
            tail.skip_to_end()
        journal.put(b"", positions=self._positions())

    def run(self, journal: Journal) -> None:
        next_scan, pause = 0.0, _QUICKEST_POLL
        while not journal.stopped.is_set():
            if time.monotonic() >= next_scan:
                self._retire(self._scan(), journal)
                next_scan = time.monotonic() + _SCAN_SECONDS
            for tail in self._tails.values():
                if new := tail.read():
                    text, header, too_long = new
                    is_uneven = len(self._tails) > 1 and any(
                        t.is_behind for t in self._tails.values()
                    )
                    journal.put(text, header, self._positions(), too_long, is_uneven)
                    pause = _QUICKEST_POLL
            if not any(tail.is_behind for tail in self._tails.values()):
                journal.stopped.wait(pause := min(1.05 * pause, _SLOWEST_POLL))

    def _scan(self) -> set[str]:
        """Open the files that are new, and give the inodes of all that the pattern names."""
        named = set()
        for path in filterfalse(is_compressed, list_names(self.pattern)):
            with contextlib.suppress(FileNotFoundError):
                if (inode := str(os.stat(path).st_ino)) not in self._tails:
                    tail = _Tail(path, self.has_header)  # which a rotation may just have replaced
                    inode = str(tail.status.st_ino)
                    self._tails.setdefault(inode, tail)
                named.add(inode)
        if len(self._tails) > _MOST_FILES:
            raise HopError(f"{self.pattern} names over {_MOST_FILES} files. Follow fewer")
        return named

    def _retire(self, named: set[str], journal: Journal) -> None:
        for inode, tail in list(self._tails.items()):
            is_done = not tail.is_behind and time.monotonic() > tail.active + _LINGER_SECONDS
            if inode in named:
                tail.active = time.monotonic()
            elif is_done:
                journal.put(*self._tails.pop(inode).close(), self._positions())

    def _positions(self) -> dict[str, Any]:
        return {"files": {inode: tail.position for inode, tail in self._tails.items()}}
