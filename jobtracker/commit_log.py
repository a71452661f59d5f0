"""The order in which tasks count."""

from collections import Counter
from collections.abc import Iterator

from jobtracker.events import Prefix
from spill.names import Task
from tasktracker.messages import Commit, Delivered


class CommitLog:
    """Past the unordered units the log is in task order.

    The tasks that finish first are the cheap ones, so a log in order of arrival would be a biased
    sample.
    """

    def __init__(self, units: int, unordered_units: int, start: Prefix) -> None:
        self._units, self._unordered = units, unordered_units
        self._waiting: dict[Task, Delivered] = {}
        self._chains = {task.unit: (task, position) for task, position in start.chains}
        self._ended_early = set(start.ended_early)
        self.frontier = start.frontier
        """The lowest unit that has not fully committed."""
        self.progress = start.progress
        self.counters = Counter(start.counters)

    @property
    def complete(self) -> bool:
        return self.frontier >= self._units

    @property
    def units_committed(self) -> int:
        return self.frontier + len(self._ended_early)

    def prefix(self) -> Prefix:
        ended, chains = tuple(sorted(self._ended_early)), tuple(self._chains.values())
        return Prefix(self.frontier, ended, chains, self.progress, dict(self.counters))

    def offer(self, delivered: Delivered) -> Iterator[Commit]:
        """The commits that this allows. At each, the log's totals are those of that prefix.

        Requires that no attempt of the task was offered before.
        """
        task = delivered.attempt.task
        self._waiting[task] = delivered
        while entry := self._take_next(task.unit) or self._take_next(self.frontier):
            self._append(entry)
            yield Commit(entry.attempt, entry.share, entry.resume)

    def _take_next(self, unit: int) -> Delivered | None:
        if unit >= self._unordered and unit != self.frontier:
            return None
        task, _position = self._chains.get(unit, (Task(unit), None))
        return self._waiting.pop(task, None)

    def _append(self, entry: Delivered) -> None:
        task = entry.attempt.task
        self.progress += entry.share
        self.counters.update(entry.counters)
        if entry.resume is not None:
            self._chains[task.unit] = Task(task.unit, task.link + 1), entry.resume
            return
        self._chains.pop(task.unit, None)
        self._ended_early.add(task.unit)
        while self.frontier in self._ended_early:
            self._ended_early.remove(self.frontier)
            self.frontier += 1
