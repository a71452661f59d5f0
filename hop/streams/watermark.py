"""How far event time has come. Every reducer works it out alike, from the commits alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hop.streams.window import SECOND, Window

WITNESSES = 3
"""A leap in time is believed once this many events in a row have made it."""
LONGEST_TICK = SECOND
"""A running job makes a chunk at least this often, if only an empty one."""
_GRACE = SECOND
_LEAST_REACH = 60 * SECOND
BEFORE_ALL = -(1 << 62)


@dataclass
class Watermark:
    value: int = BEFORE_ALL
    """Windows that end by this time are closed."""
    trusted: int = BEFORE_ALL
    recent: list[int] = field(default_factory=list)
    """The times of the last events to arrive."""
    silence: int = 0
    """For how long the job has listened since, and heard nothing."""
    arrival: int = 0
    """Of the last chunk."""

    def observe(
        self,
        window: Window,
        arrival: int,
        recent: Sequence[int],
        latest: Sequence[int],
        holds: bool,
    ) -> None:
        """One chunk: the times of its last events, and the latest time in each of its panes.

        It `holds` time back at a start, and while several inputs catch up, as any may be behind.
        """
        if window.time is None:
            self.value = max(self.value, arrival)
            return
        gap, self.arrival = arrival - self.arrival, arrival
        # A longer gap was a restart or a suspension, during which events may have piled up.
        self.silence += gap if 0 < gap < 1.5 * LONGEST_TICK and not holds else 0
        if recent:
            self._trust(window, recent, latest)
        if self.recent and not holds:
            now = self.trusted + max(0, self.silence - _GRACE)
            self.value = max(self.value, now - window.lateness)

    def _trust(self, window: Window, recent: Sequence[int], latest: Sequence[int]) -> None:
        reach = max(_LEAST_REACH, 2 * window.length)
        had_witnesses = len(self.recent) == WITNESSES
        self.recent = [*self.recent, *recent][-WITNESSES:]
        agreed = min(self.recent)
        if not had_witnesses and agreed < self.trusted - reach:  # the very first one was wrong
            self.trusted = self.value = BEFORE_ALL
        limit = max(agreed, self.trusted + self.silence) + reach
        self.trusted = max(self.trusted, agreed, *(time for time in latest if time <= limit))
        self.silence = 0
