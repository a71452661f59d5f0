"""The JobTracker's decisions. An event and the time go in; commands come out."""

import math
from collections.abc import Iterator

from jobtracker.events import (
    Cancel,
    Command,
    Event,
    Failure,
    Heard,
    JobSpec,
    Lost,
    Report,
    Send,
    Submit,
)
from jobtracker.job import Job
from spill.names import Attempt
from spill.wire import Message
from tasktracker.messages import (
    Commit,
    Continues,
    Delivered,
    Extracted,
    Failed,
    Hello,
    Mapped,
    Ready,
)

QUEUE_DEPTH = 2
"""A worker holds its next attempt already, so it never waits for the JobTracker."""


class Scheduler:
    def __init__(self, mappers: int, reducers: int) -> None:
        """The numbers of workers that will say hello."""
        self._expected_mappers, self._expected_reducers = mappers, reducers
        self._mappers: dict[str, set[Attempt]] = {}
        self._reducers: dict[str, str] = {}
        self._waiting: dict[int, JobSpec] = {}
        self._jobs: dict[int, Job] = {}
        self._broken: str | None = None

    @property
    def deadline(self) -> float:
        """When a `Tick` is next needed."""
        return min((job.deadline for job in self._jobs.values()), default=math.inf)

    def handle(self, event: Event, now: float) -> list[Command]:
        commands = list(self._apply(event, now))
        if self._broken:
            for number in [*self._waiting, *self._jobs]:
                commands += [Report(number, Failure(self._broken)), *self._end(number)]
        commands += self._start_waiting_jobs(now)
        for job in self._jobs.values():
            commands += job.tick(now)
        return [*commands, *self._dispatch()]

    def _apply(self, event: Event, now: float) -> Iterator[Command]:
        match event:
            case Submit(number, spec):
                self._waiting[number] = spec
            case Cancel(number):
                yield from self._end(number)
            case Lost(reason):
                self._broken = self._broken or reason
            case Heard(worker, message):
                yield from self._hear(worker, message, now)

    def _hear(self, worker: str, message: Message, now: float) -> Iterator[Command]:
        match message:
            case Hello(maps, address):
                if address:
                    self._reducers[worker] = address
                if maps:
                    self._mappers[worker] = set()
                    for job in self._jobs.values():
                        yield from job.enlist(worker, maps)
            case Mapped(attempt):
                self._mappers[worker].discard(attempt)
            case Failed(number, error) if number in self._jobs:
                yield Report(number, Failure(error))
                yield from self._end(number)
            case (
                Ready(number)
                | Extracted(number)
                | Continues(Attempt(number))
                | Delivered(Commit(Attempt(number)))
            ) if number in self._jobs:
                job = self._jobs[number]
                yield from job.hear(worker, message, now)
                if job.finished:
                    yield from self._end(number)

    def _start_waiting_jobs(self, now: float) -> Iterator[Command]:
        for number, spec in list(self._waiting.items()):
            if len(self._reducers) >= min(spec.partitions, self._expected_reducers):
                del self._waiting[number]
                self._jobs[number] = job = Job(number, spec, self._reducers, now)
                for worker in self._reducers | self._mappers:
                    yield from job.enlist(worker, maps=worker in self._mappers)

    def _dispatch(self) -> Iterator[Command]:
        for depth in range(QUEUE_DEPTH):
            for worker, attempts in self._mappers.items():
                if len(attempts) == depth:
                    yield from self._assign(worker, attempts)

    def _assign(self, worker: str, attempts: set[Attempt]) -> Iterator[Command]:
        for number, job in self._jobs.items():
            if run := job.next_attempt(worker, not attempts, self._expected_mappers):
                attempts.add(run.attempt)
                self._jobs[number] = self._jobs.pop(number)  # jobs take turns
                yield Send(worker, run)
                return

    def _end(self, number: int) -> Iterator[Command]:
        self._waiting.pop(number, None)
        if job := self._jobs.pop(number, None):
            for attempts in self._mappers.values():
                attempts -= {attempt for attempt in attempts if attempt.job == number}
            yield from job.end()
