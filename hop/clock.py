"""A run's time and progress, and when a chain's next early answer is due."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from hop.snapshot import Snapshot
from hop.watchdog import ALERTS
from jobtracker.cuts import ALLOWANCE
from jobtracker.events import Cadence, Progress

_ALMOST_DONE = 0.999


@dataclass
class Clock:
    """Time, and the progress shown, which never goes back."""

    began: float
    progress: float = 0.0
    snapshot_progress: float = 0.0
    alerts: int = 0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def advance(self, share: float) -> Progress:
        self.progress = max(self.progress, min(share, _ALMOST_DONE))
        return Progress(self.progress)

    def shown(self, snapshot: Snapshot) -> list[Snapshot]:
        """After a restart, nothing is shown until the run is back where it was."""
        alerts = snapshot.counters.get(ALERTS, 0)
        if (snapshot.progress, alerts) <= (self.snapshot_progress, self.alerts):
            return []
        self.snapshot_progress, self.alerts = snapshot.progress, alerts
        return [snapshot]


class Pace:
    """When a preview is due. They keep to the cadence's share of the time, as cuts do."""

    def __init__(self, cadence: Cadence | None, clock: Clock) -> None:
        self._cadence, self._clock = cadence, clock
        self._due = self._mark = self._work_per_share = 0.0
        self._affordable = -ALLOWANCE / cadence.effort if cadence else 0.0

    def is_due(self, share: float, is_urgent: bool) -> bool:
        if not self._cadence or share <= self._clock.snapshot_progress:
            return False
        if self._cadence.share:
            return share >= max(self._mark, self._cadence.share)
        return is_urgent or (self._clock.elapsed >= self._due and self._is_worth_it(share))

    def _is_worth_it(self, share: float) -> bool:
        """Not if, as the state has grown, it alone would take the whole run's share."""
        assert self._cadence
        return self._work_per_share * share < self._cadence.effort * self._clock.elapsed / share

    def worked(self, share: float, seconds: float) -> None:
        """Each worker spent so long on the rows of a preview at this share."""
        self._work_per_share = seconds / share

    @contextlib.contextmanager
    def timing(self, share: float) -> Iterator[None]:
        cadence, began = self._cadence, self._clock.elapsed
        assert cadence
        yield
        self._affordable += (self._clock.elapsed - began) / cadence.effort
        self._due = max(began + (cadence.seconds or 0), self._affordable)
        self._mark = (math.floor(share / cadence.share) + 1) * cadence.share if cadence.share else 0
