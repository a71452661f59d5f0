"""Telling a straggler from a worker that merely has a heavy task.

Hadoop Online flagged a host whose 20 s mean was above the others' 120 s mean plus two standard
deviations. This compares seconds for each task in the same way, but over one second, and the
deviation is of the others' windows through time, so one other worker is enough. Slowness alone may
be the data's doing, so it must last for several tasks, or come with a lack of CPU.
"""

import statistics
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

WINDOW_SECONDS = 1.0
HISTORY_SECONDS = 120.0
QUIET_SECONDS = 5.0
"""Between alerts about one worker."""
_LEAST_RATIO = 4
_LEAST_HISTORY = 4
_SLOW_TASKS = 4
_STARVED = 0.3


class Usage(NamedTuple):
    """Of one worker in one window."""

    worker: str
    tasks: int
    busy: float
    cpu: float

    @property
    def pace(self) -> float:
        return self.busy / max(self.tasks, 1)


class Rule:
    def __init__(self, slide: float) -> None:
        self._slide = slide
        self._history: deque[tuple[float, Usage]] = deque()
        self._slow_tasks: dict[str, float] = {}
        self._alerted: dict[str, float] = {}

    def judge(self, now: float, window: Sequence[Usage]) -> Iterator[tuple[str, str]]:
        """The stragglers, each with its evidence."""
        while self._history and self._history[0][0] < now - HISTORY_SECONDS:
            self._history.popleft()
        working = [each for each in window if each.busy > WINDOW_SECONDS / 2]
        for usage in working:
            evidence = self._evidence(usage, [each for each in working if each is not usage])
            if evidence and now >= self._alerted.get(usage.worker, 0) + QUIET_SECONDS:
                self._alerted[usage.worker] = now
                yield usage.worker, evidence
        self._history.extend((now, each) for each in working if each.tasks)

    def _evidence(self, usage: Usage, beside: Sequence[Usage]) -> str | None:
        others = [each for _when, each in self._history if each.worker != usage.worker]
        if len(others) < _LEAST_HISTORY:
            return None
        paces = [each.pace for each in others]
        mean = statistics.fmean(paces)
        deviation = statistics.fmean((pace - mean) ** 2 for pace in paces) ** 0.5
        # If the others have just slowed too, it is the work that has changed.
        usual = max([mean, *(min(each.pace for each in beside) for _ in beside[:1])])
        if usage.pace <= max(mean + 2 * deviation, _LEAST_RATIO * usual):
            self._slow_tasks[usage.worker] = 0
            return None
        tasks = self._slow_tasks.get(usage.worker, 0) + usage.tasks * self._slide / WINDOW_SECONDS
        self._slow_tasks[usage.worker] = tasks
        cpu = usage.cpu / usage.busy
        usual_cpu = sum(each.cpu for each in others) / sum(each.busy for each in others)
        if tasks < _SLOW_TASKS and not (usual_cpu > _STARVED and cpu < _STARVED * usual_cpu):
            return None
        return (
            f"{usage.pace:.2g} s a task against the others' {mean:.2g} ± {deviation:.1g}, "
            f"on {cpu:.0%} of a core against {usual_cpu:.0%}"
        )
