"""How far event time has come. Every reducer works it out alike, from the commits alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hop.streams.window import SECOND, Window

WITNESSES = 3
"""A leap in time is believed once this many events in a row have made it."""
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
    heard: int | None = None
    """When they did."""

    def observe(
        self,
        window: Window,
        arrival: int,
        recent: Sequence[int],
        latest: Sequence[int],
        holds: bool,
    ) -> None:
        """One chunk: the times of its last events, and the latest time in each of its panes.

        It `holds` time back while several inputs are catching up, as any may be behind the others.
        """
        if window.time is None:
            self.value = max(self.value, arrival)
            return
        silence = 0 if self.heard is None else arrival - self.heard
        if recent:
            self._trust(window, silence, recent, latest)
        if recent or self.heard is None:
            self.heard, silence = arrival, 0
        if self.recent and not holds:
            self.value = max(self.value, self.trusted + max(0, silence - _GRACE) - window.lateness)

    def _trust(
        self, window: Window, silence: int, recent: Sequence[int], latest: Sequence[int]
    ) -> None:
        reach = max(_LEAST_REACH, 2 * window.length)
        had_witnesses = len(self.recent) == WITNESSES
        self.recent = [*self.recent, *recent][-WITNESSES:]
        agreed = min(self.recent)
        if not had_witnesses and agreed < self.trusted - reach:  # the very first one was wrong
            self.trusted = self.value = BEFORE_ALL
        limit = max(agreed, self.trusted + silence) + reach
        self.trusted = max(self.trusted, agreed, *(time for time in latest if time <= limit))
