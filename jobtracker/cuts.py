"""When to cut the commit log for a snapshot, and gathering the reducers' answers."""

import math
from collections import Counter
from dataclasses import replace

from jobtracker.commit_log import CommitLog
from jobtracker.events import Cadence, Cut
from tasktracker.messages import Extracted

ALLOWANCE = 0.15
"""Seconds that timed snapshots may take beyond their share of a job's time."""
FIRST_WAIT = 0.2
_ALMOST = 1 - 1e-9  # shares are floats, whose sum may just miss a mark or just pass 1


class Cuts:
    def __init__(self, cadence: Cadence | None, partitions: int, shown: float, now: float) -> None:
        """No cut is due until the log is past the progress that an earlier epoch has `shown`."""
        self._cadence = cadence or Cadence()
        self._partitions = partitions
        self._open: dict[int, tuple[Cut, dict[int, Extracted]]] = {}
        self._taken = 0
        self._progress = shown
        self._due = math.inf
        self._affordable = now - ALLOWANCE / self._cadence.effort
        """When the work so far will be within its share."""

    def deadline(self, log: CommitLog) -> float:
        """When a timed cut is next due. There is no use in one while nothing has changed."""
        return self._due if not self._open and log.progress > self._progress else math.inf

    def is_due(self, log: CommitLog, now: float) -> bool:
        cadence = self._cadence
        if cadence.share:
            mark = (math.floor(self._progress / _ALMOST / cadence.share) + 1) * cadence.share
            return log.progress >= mark * _ALMOST
        if cadence.seconds and not self._taken and log.progress > self._progress:
            wait = min(cadence.seconds, FIRST_WAIT)
            self._due = min(self._due, now + wait * (log.units_committed < cadence.first_units))
        return now >= self.deadline(log)

    def take(self, log: CommitLog, now: float) -> int:
        """Note the log's present state as a cut, and return the cut's number."""
        self._taken += 1
        self._progress = log.progress
        self._due = now + (self._cadence.seconds or math.inf)
        cut = Cut(min(log.progress, _ALMOST), log.units_committed, log.complete, dict(log.counters))
        self._open[self._taken] = (cut, {})
        return self._taken

    def gather(self, answer: Extracted) -> Cut | None:
        """The whole cut, if this was the last partition to answer."""
        cut, answers = self._open[answer.cut]
        answers[answer.partition] = answer
        if len(answers) < self._partitions:
            return None
        del self._open[answer.cut]
        self._affordable += max(each.seconds for each in answers.values()) / self._cadence.effort
        self._due = max(self._due, self._affordable)
        counters = Counter(cut.counters)
        for each in answers.values():
            counters.update(each.counters)
        results = tuple(answers[partition].result for partition in range(self._partitions))
        return replace(cut, counters=dict(counters), results=results)
