"""Telling a straggler from a worker that merely has a heavy task.

Hadoop Online flagged a host whose 20 s mean was above the others' 120 s mean plus two standard
deviations. This compares seconds for each task in the same way, but over one second, and the
deviation is of the others' windows through time, so one other worker is enough. Slowness alone may
be the data's doing, so it must last for several tasks, or come with a lack of CPU.
"""

import statistics
from collections import defaultdict, deque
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


class _Judged(NamedTuple):
    when: float
    usage: Usage
    pace: float
    """Seconds for each task, with those that a task has taken before this window."""


class Rule:
    def __init__(self, slide: float) -> None:
        self._step = slide / WINDOW_SECONDS
        """The share of a window that is new."""
        self._history: deque[_Judged] = deque()
        self._stalled: dict[str, float] = defaultdict(float)
        self._slow_tasks: dict[str, float] = defaultdict(float)
        self._alerted: dict[str, float] = defaultdict(float)

    def judge(self, now: float, window: Sequence[Usage]) -> Iterator[tuple[str, str]]:
        """The stragglers, each with its evidence."""
        while self._history and self._history[0].when < now - HISTORY_SECONDS:
            self._history.popleft()
        paced = [_Judged(now, usage, self._pace(usage)) for usage in window]
        working = [each for each in paced if each.usage.busy > WINDOW_SECONDS / 2]
        for each in working:
            worker = each.usage.worker
            evidence = self._evidence(each, [other.pace for other in working if other is not each])
            if evidence and now >= self._alerted[worker] + QUIET_SECONDS:
                self._alerted[worker] = now
                yield worker, evidence
        self._history.extend(each for each in working if each.usage.tasks)

    def _pace(self, usage: Usage) -> float:
        stalled = self._stalled[usage.worker]
        self._stalled[usage.worker] = 0 if usage.tasks else stalled + usage.busy * self._step
        return (stalled + usage.busy) / max(usage.tasks, 1)

    def _evidence(self, judged: _Judged, paces_beside: Sequence[float]) -> str | None:
        _now, usage, pace = judged
        others = [each for each in self._history if each.usage.worker != usage.worker]
        if len(others) < _LEAST_HISTORY:
            return None
        mean = statistics.fmean(each.pace for each in others)
        deviation = statistics.fmean((each.pace - mean) ** 2 for each in others) ** 0.5
        # If the others have just slowed too, it is the work that has changed.
        is_slow = pace > _LEAST_RATIO * max(mean, min(paces_beside, default=0))
        tasks = self._slow_tasks[usage.worker] + usage.tasks * self._step if is_slow else 0
        self._slow_tasks[usage.worker] = tasks
        cpu = usage.cpu / usage.busy
        usual_cpu = sum(each.usage.cpu for each in others) / sum(each.usage.busy for each in others)
        is_starved = usual_cpu > _STARVED and cpu < _STARVED * usual_cpu
        if pace <= mean + 2 * deviation or not (is_starved or tasks >= _SLOW_TASKS):
            return None
        return (
            f"{pace:.2g} s a task against the others' {mean:.2g} ± {deviation:.1g}, "
            f"on {cpu:.0%} of a core against {usual_cpu:.0%}"
        )
