"""Giving attempts to the workers that have room, and sharing the workers between jobs."""

import math
from collections.abc import Iterator, Mapping, Sequence

from jobtracker.epoch import Epoch, Job
from jobtracker.events import Send
from jobtracker.roster import Roster, Worker
from jobtracker.tasks import Vacancy

QUEUE_DEPTH = 2
"""A worker holds its next attempt already, so it never waits for the JobTracker."""


class Dispatcher:
    def __init__(
        self, roster: Roster, jobs: Mapping[int, Job], epochs: Mapping[int, Epoch]
    ) -> None:
        self._roster, self._jobs, self._epochs = roster, jobs, epochs
        self._suspects: set[str] = set()

    def to_all(self, now: float) -> Iterator[Send]:
        for epoch in self._epochs.values():
            for name, run in epoch.pinned_attempts(now):
                self._roster.workers[name].take(run.attempt, now)
                yield Send(name, run)
        mappers = self._roster.mappers
        suspects = {worker.name for worker in mappers if worker.is_suspect(now)}
        self._suspects = suspects if len(suspects) < len(mappers) else set()
        for epoch in self._epochs.values():
            epoch.tasks.review(self._suspects, now)
        yield from self.to(mappers, now)

    def to(self, mappers: Sequence[Worker], now: float) -> Iterator[Send]:
        busy = [number for number, epoch in self._epochs.items() if epoch.needs_mappers]
        # Between jobs, each choice waits until a worker is free and the last task's time is known.
        for depth in range(QUEUE_DEPTH if len(busy) == 1 else bool(busy)):
            for worker in mappers:
                if len(worker.queue) == depth and self._may_take_more(worker):
                    wanted = self._roster.wanted_mappers
                    vacancy = Vacancy(worker.name, not depth, wanted, self._suspects, now)
                    yield from self._assign(worker, vacancy, busy)

    def _may_take_more(self, worker: Worker) -> bool:
        if worker.name in self._suspects or worker.retiring or worker.unwanted_since < math.inf:
            return False
        return not any(epoch.tasks.isolates(worker.name) for epoch in self._epochs.values())

    def _assign(self, worker: Worker, vacancy: Vacancy, busy: list[int]) -> Iterator[Send]:
        """To the job that has had the least of the workers' time."""
        if len(busy) > 1:
            busy = sorted(busy, key=lambda number: self._service(number, vacancy.now))
        for number in busy:
            if run := self._epochs[number].next_attempt(vacancy):
                worker.take(run.attempt, vacancy.now)
                yield Send(worker.name, run)
                return

    def _service(self, number: int, now: float) -> float:
        at_work = (
            each for each in self._roster.mappers if each.queue and each.queue[0].job == number
        )
        return self._jobs[number].service + sum(now - each.busy_since for each in at_work)
