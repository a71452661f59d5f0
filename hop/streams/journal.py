"""A stream's lines as numbered chunks on disk. Each chunk is a task, and can be read again."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from spill.errors import Damaged, writing
from spill.records import read_records, write_records

LONGEST_LINE = 1 << 20
CHUNK_BYTES = 4 << 20
_LINGER_SECONDS = 0.01
_MOST_UNSAVED = 1 << 30


@dataclass
class Label:
    """All that is known of a chunk besides its lines."""

    arrival: int = 0
    header: str = ""
    """The line that names the columns of CSV."""
    positions: dict[str, Any] = field(default_factory=dict)
    """Where a source that can rewind goes on from, after this chunk."""
    too_long: int = 0
    """Lines that were left out."""
    catching_up: bool = False
    is_last: bool = False


def read_chunk(folder: Path, number: int) -> tuple[Label, bytes]:
    records = list(read_records(folder / f"{number}.chunk"))
    if len(records) != 2:
        raise Damaged(f"{folder / f'{number}.chunk'} is damaged")
    return Label(**json.loads(records[0])), records[1]


class Journal:
    """Sources fill it from their threads, and wait while the job is too far behind."""

    def __init__(self, folder: Path, first: int, positions: dict[str, Any], tick: float) -> None:
        """Chunks from `first` on, which a killed run left, are kept. `tick` is for empty ones."""
        self._folder, self._tick = folder, tick
        self._sizes: dict[int, int] = {}
        self.chunks, self.positions = first, positions
        with contextlib.suppress(Damaged):  # the first that is missing, or was cut short
            while True:
                label, text = read_chunk(folder, self.chunks)
                self._sizes[self.chunks], self.positions = len(text), label.positions
                self.chunks += 1
        for path in folder.glob("*.chunk"):
            if int(path.stem) not in self._sizes:
                path.unlink()
        self.on_chunk: Callable[[int], None] = lambda _chunks: None
        self.backlog: Callable[[], int] = lambda: 0
        """Chunks that are not yet mapped."""
        self.credit = 4
        self.ended = False
        self.error: BaseException | None = None
        self.stopped = threading.Event()
        self._label, self._texts, self._size = Label(), list[bytes](), 0
        self._changed = threading.Condition()

    @property
    def is_holding_back(self) -> bool:
        return self.backlog() >= self.credit - 1

    def put(
        self,
        text: bytes,
        header: bytes = b"",
        positions: Mapping[str, Any] | None = None,
        too_long: int = 0,
        catching_up: bool = False,
    ) -> None:
        """Whole lines."""
        while self._size >= CHUNK_BYTES and not self.stopped.wait(0.002):
            pass
        with self._changed:
            if text and (name := header.decode(errors="backslashreplace")) != self._label.header:
                if self._texts:
                    self.flush()
                self._label.header = name
            self._texts += [text] if text or too_long else []
            self._size += len(text)
            self._label.too_long += too_long
            self._label.catching_up = catching_up
            self.positions = self.positions if positions is None else dict(positions)
            self._changed.notify()

    def flush(self, is_first: bool = False, is_last: bool = False) -> None:
        """Make a chunk of what has been put."""
        with self._changed:
            if self.ended or self.stopped.is_set():
                return
            label, text = self._label, b"".join(self._texts)
            label.arrival, label.positions, label.is_last = (
                time.time_ns() // 1000,
                self.positions,
                is_last,
            )
            written = replace(label, catching_up=label.catching_up or is_first)
            with writing(self._folder):
                records = json.dumps(asdict(written)).encode(), text
                write_records(self._folder / f"{self.chunks}.chunk", records)
            self._sizes[self.chunks] = len(text)
            self._label, self._texts, self._size = (
                Label(header=label.header, catching_up=label.catching_up),
                [],
                0,
            )
            self.chunks, self.ended = self.chunks + 1, is_last
            self.on_chunk(self.chunks)

    def run(self) -> None:
        """Cut chunks until stopped: soon while the workers keep up, and larger if they do not."""
        while not (self.stopped.is_set() or self.ended):
            with self._changed:
                self._changed.wait_for(lambda: self._texts or self.stopped.is_set(), self._tick)
            self.flush_in_turn(_LINGER_SECONDS)

    def flush_in_turn(self, linger: float = 0) -> None:
        """Once the workers have room. A small chunk waits at least `linger` for more."""
        ripe = time.monotonic() + linger
        while not (self._has_credit(time.monotonic() >= ripe) or self.stopped.wait(0.002)):
            pass
        self.flush()

    def stop(self) -> None:
        self.stopped.set()
        with self._changed:
            self._changed.notify()

    def forget(self, before: int) -> None:
        """Once a checkpoint holds them."""
        with self._changed:
            for number in [number for number in self._sizes if number < before]:
                del self._sizes[number]
                (self._folder / f"{number}.chunk").unlink()

    def _has_credit(self, is_ripe: bool) -> bool:
        with self._changed:
            if sum(self._sizes.values()) > _MOST_UNSAVED:
                return False
        if self._size >= CHUNK_BYTES:
            return self.backlog() < self.credit
        return not self._size or (is_ripe and self.backlog() < self.credit // 2)


class LineCutter:
    """Makes whole lines of one input's bytes. With `has_header`, its first line is kept apart."""

    def __init__(self, has_header: bool, header: bytes | None = None) -> None:
        self.header = header if has_header else b""
        self.held = b""
        """A line that is not finished."""
        self._skipping = False

    def cut(self, data: bytes) -> tuple[bytes, int]:
        """The lines now whole, and how many were too long. Takes `LONGEST_LINE` at most."""
        too_long = 0
        if (
            not self._skipping
            and len(self.held) + (data.find(b"\n") + 1 or len(data)) > LONGEST_LINE
        ):
            self.held, self._skipping, too_long = b"", True, 1
        if self._skipping:
            _rest, newline, data = data.partition(b"\n")
            self._skipping = not newline
        end = data.rfind(b"\n") + 1
        text, self.held = (self.held + data[:end], data[end:]) if end else (b"", self.held + data)
        if self.header is None and text.strip():
            header, _, text = text.lstrip(b"\r\n").partition(b"\n")
            self.header = header + b"\n"
        return text, too_long

    def pour(self, read: Callable[[int], bytes], journal: Journal) -> None:
        """Until the input ends, which also ends its last line."""
        while not journal.stopped.is_set():
            data = read(LONGEST_LINE)
            text, too_long = self.cut(data or b"\n" * bool(self.held))
            journal.put(text, self.header or b"", too_long=too_long)
            if not data:
                return
