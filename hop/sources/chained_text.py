"""Text files that can only be read from their start, each as a chain of short tasks."""

from collections.abc import Sequence

from hop.sources.files import File
from hop.sources.layout import SAMPLED_TASKS
from hop.sources.lines import LONGEST_LINE, Lines, Page, TextFormat
from hop.sources.streams import Stream
from tasktracker.messages import Position
from tasktracker.protocols import Reading

Unit = list[File]
_LARGEST_BUNDLE = 1 << 20


def size_of(unit: Unit) -> int:
    return sum(file.size for file in unit)


def bundle(files: Sequence[File]) -> list[Unit]:
    """Put small neighbours together, so that each does not cost a task."""
    limit = min(size_of(list(files)) // SAMPLED_TASKS, _LARGEST_BUNDLE)
    units: list[Unit] = []
    room = 0
    for file in files:
        if file.size > room:
            units.append([])
            room = limit
        units[-1].append(file)
        room -= file.size
    return units


class ChainedText:
    """A position is a file of the unit, an offset in its stream, and the unit's bytes consumed."""

    def __init__(self, units: Sequence[Unit], text_format: TextFormat, task_bytes: int) -> None:
        self._units, self._format, self._task_bytes = units, text_format, task_bytes
        self._size = sum(map(size_of, units))
        self._open: dict[tuple[int, int], Stream] = {}

    def read(self, unit: int, position: Position) -> Reading:
        files = self._units[unit]
        index, offset, consumed_before = position if isinstance(position, tuple) else (0, 0, 0)
        pages: list[Page] = []
        room = self._task_bytes
        while room > 0 and index < len(files):
            stream = self._stream_at(unit, index, offset)
            data = stream.read(room, rest_of_line=LONGEST_LINE)
            if stream.offset - offset >= room + LONGEST_LINE:
                raise self._format.too_long(files[index], stream.consumed)
            pages.append(self._format.page(files[index], offset, data, 0, len(data)))
            room -= len(data)
            if stream.ended:
                self._open.pop((unit, index)).close()
                index, offset = index + 1, 0
            else:
                offset = stream.offset
        consumed = max(size_of(files[:index]) + (stream.consumed if offset else 0), consumed_before)
        resume = (index, offset, consumed) if index < len(files) else None
        share = (consumed - consumed_before) / self._size
        return Reading([Lines(pages, self._format)], share, resume)

    def _stream_at(self, unit: int, index: int, offset: int) -> Stream:
        stream = self._open.get((unit, index))
        if stream is None or stream.offset > offset:
            stream = self._open[unit, index] = self._format.stream(self._units[unit][index])
        for _ in stream.skip_to(offset):  # past the tasks that other workers took
            pass
        return stream
