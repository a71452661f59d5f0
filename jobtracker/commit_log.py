"""Which attempt of each task counts, and in what order."""

from collections import Counter
from collections.abc import Iterator

from spill.names import Task
from tasktracker.messages import Commit, Delivered


class CommitLog:
    """The first attempt of a task to be delivered is the one that commits.

    Past the unordered units the log is in task order. The tasks that finish first are the cheap
    ones, so a log in order of arrival would be a biased sample.
    """

    def __init__(self, units: int, unordered_units: int) -> None:
        self._units, self._unordered = units, unordered_units
        self._waiting: dict[Task, Delivered] = {}
        self._next_link: Counter[int] = Counter()
        self._ended_early: set[int] = set()
        self.frontier = 0
        """The lowest unit that has not fully committed."""
        self.progress = 0.0
        self.counters: Counter[str] = Counter()

    @property
    def complete(self) -> bool:
        return self.frontier == self._units

    @property
    def units_committed(self) -> int:
        return self.frontier + len(self._ended_early)

    def offer(self, delivered: Delivered) -> Iterator[Commit]:
        """The commits that this allows. At each, the log's totals are those of that prefix."""
        task = delivered.commit.attempt.task
        unit = task.unit
        if unit < self.frontier or unit in self._ended_early or task.link < self._next_link[unit]:
            return
        self._waiting.setdefault(task, delivered)
        while entry := self._take_next(unit) or self._take_next(self.frontier):
            self._append(entry)
            yield entry.commit

    def _take_next(self, unit: int) -> Delivered | None:
        if unit >= self._unordered and unit != self.frontier:
            return None
        return self._waiting.pop(Task(unit, self._next_link[unit]), None)

    def _append(self, entry: Delivered) -> None:
        unit = entry.commit.attempt.task.unit
        self.progress += entry.commit.share
        self.counters.update(entry.counters)
        self._next_link[unit] += 1
        if entry.commit.ends_unit:
            del self._next_link[unit]
            self._ended_early.add(unit)
            while self.frontier in self._ended_early:
                self._ended_early.remove(self.frontier)
                self.frontier += 1
