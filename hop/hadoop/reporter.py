"""What a command says on standard error: counters, its status, and text whose end is kept."""

import os
import re
from collections import Counter

from hop.snapshot import NOTE
from tasktracker.context import increment

_TAIL_BYTES, _TAIL_LINES = 4096, 20
_LONGEST_LINE = 64 << 10
_LONGEST_STATUS = 200
_COUNTER = re.compile(rb"counter:\s*([^,]*,[^,]*),([-+]?\d{1,18})\s*")


class Reporter:
    def __init__(self, prefix: bytes, echoes: bool) -> None:
        self._prefix, self._echoes = prefix, echoes
        self._report = re.compile(rb"^%b((?:counter|status):.*)\n" % re.escape(prefix), re.M)
        self._partial = self._tail = b""
        self._status: str | None = None

    def hear(self, data: bytes) -> bool:
        """Whether it held a report, which is a sign of progress."""
        lines, newline, self._partial = (self._partial + data).rpartition(b"\n")
        lines += newline
        if len(self._partial) > _LONGEST_LINE:
            lines, self._partial = lines + self._partial, b""
        reports = self._report.findall(lines) if self._prefix in lines else []
        if reports:
            lines = self._report.sub(b"", lines)
            self._take(reports)
        self._tail = (self._tail + lines[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        if self._echoes:
            os.write(2, lines)
        return bool(reports)

    def finish(self) -> None:
        if self._partial:
            self.hear(b"\n")
        if self._status:
            increment(f"{NOTE}status: {self._status}")

    def last_words(self) -> list[str]:
        text = (self._tail + self._partial)[-_TAIL_BYTES:].decode(errors="backslashreplace")
        status = [f"Its last status: {self._status}"] if self._status else []
        if not (lines := text.strip("\n").expandtabs(4).splitlines()[-_TAIL_LINES:]):
            return [*status, "It wrote nothing to standard error."]
        return [*status, "The end of its standard error:", *(f"  {line}" for line in lines)]

    def _take(self, reports: list[bytes]) -> None:
        for report, times in Counter(reports).items():
            if counter := _COUNTER.fullmatch(report):
                increment(counter[1].decode(errors="backslashreplace"), int(counter[2]) * times)
        if status := next((each for each in reversed(reports) if each[:7] == b"status:"), None):
            self._status = status[7:].decode(errors="backslashreplace").strip()[:_LONGEST_STATUS]
