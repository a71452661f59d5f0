"""Text files that can be read anywhere, laid end to end and cut into pages."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from operator import itemgetter

from hop.sources.files import File, OpenFile
from hop.sources.layout import Layout
from hop.sources.lines import LONGEST_LINE, Lines, Page, TextFormat
from tasktracker.messages import Position
from tasktracker.protocols import Reading

_OVERREAD = 512  # most often enough to finish a page's last line


class PagedText:
    """A line belongs to the page where it starts."""

    def __init__(self, files: Sequence[File], text_format: TextFormat, layout: Layout) -> None:
        self._format, self._layout = text_format, layout
        self._files = list(map(tuple, files))  # plain tuples pickle ten times as fast
        self._starts = list(accumulate((file.size for file in files), initial=0))

    def read(self, unit: int, position: Position) -> Reading:
        return Reading(self._batches(unit), 1 / self._layout.tasks)

    def _batches(self, task: int) -> Iterator[Lines]:
        pages = list(self._layout.pages(task))
        # Rounded up, so that a task of the usual size is one batch.
        per_batch = -(
            -self._layout.batch_bytes * len(pages) * self._layout.tasks // self._layout.size
        )
        for first in range(0, len(pages), per_batch):
            yield Lines(list(self._read(pages[first : first + per_batch])), self._format)

    def _read(self, ranges: Iterable[tuple[int, int]]) -> Iterator[Page]:
        pieces = (piece for start, end in ranges for piece in self._in_files(start, end))
        for index, group in groupby(pieces, itemgetter(0)):
            spans = [(start, end) for _index, start, end in group]
            with File._make(self._files[index]).open() as opened:
                if len(spans) > 1:
                    for span in spans:
                        opened.will_read(*span)
                yield from filter(None, (self._page(opened, *span) for span in spans))

    def _in_files(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        index = bisect.bisect_right(self._starts, start) - 1
        while start < end:
            base, stop = self._starts[index], min(end, self._starts[index + 1])
            yield index, start - base, stop - base
            start, index = stop, index + 1

    def _page(self, opened: OpenFile, start: int, end: int) -> Page | None:
        base = max(start - 1, 0)  # the byte before tells whether a line starts right here
        data = opened.read(base, end + _OVERREAD)
        last = end - 1 - base
        first = data.find(b"\n", 0, last) + 1 if start else 0
        if start and not first:
            return None
        while (stop := data.find(b"\n", last) + 1) == 0 and base + len(data) < opened.file.size:
            if len(data) > end - base + LONGEST_LINE:
                raise self._format.too_long(opened.file, end)
            last = len(data)
            data += opened.read(base + last, base + last + min(last, LONGEST_LINE // 4))
        return self._format.page(opened.file, base + first, data, first, stop or len(data))
