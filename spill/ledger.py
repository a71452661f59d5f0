"""The receiver's state machine: spills are tentative until their attempt commits."""

from collections import Counter, defaultdict

from spill.files import SpillFile
from spill.names import Attempt, SpillName, Task


class Ledger:
    """One epoch of one job on one worker. Each committed spill is handed out exactly once."""

    def __init__(self, epoch: int) -> None:
        self._epoch = epoch
        self._tentative: dict[Task, dict[SpillName, SpillFile]] = defaultdict(dict)
        self._links_committed: Counter[int] = Counter()

    def wants(self, name: SpillName) -> bool:
        """False for a double, a straggler whose task has committed, or another epoch's spill."""
        task = name.attempt.task
        return (
            name.attempt.epoch == self._epoch
            and not self._committed(task)
            and name not in self._tentative.get(task, ())
        )

    def add(self, name: SpillName, file: SpillFile) -> None:
        if self.wants(name):
            self._tentative[name.attempt.task][name] = file

    def commit(self, attempt: Attempt) -> dict[int, list[SpillFile]]:
        """The attempt's spills for each partition, in sequence. Its rivals' are dropped.

        The links of a unit commit in order, and only after all their spills were acknowledged.
        """
        spills = self._tentative.pop(attempt.task, {})
        self._links_committed[attempt.task.unit] = attempt.task.link + 1
        by_partition: dict[int, list[SpillFile]] = defaultdict(list)
        for name in sorted(spills, key=lambda name: (name.first, name.block)):
            if name.attempt == attempt and name.block:
                by_partition[name.partition][-1] += spills[name]
            elif name.attempt == attempt:
                by_partition[name.partition].append(list(spills[name]))
        return by_partition

    def _committed(self, task: Task) -> bool:
        return task.link < self._links_committed[task.unit]
