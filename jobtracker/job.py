"""One job's state machine: its tasks, its commits and its cuts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from jobtracker.commit_log import CommitLog
from jobtracker.cuts import Cuts
from jobtracker.events import Command, JobSpec, Progress, Report, Send
from spill.names import Attempt, Task
from spill.wire import Message
from tasktracker.messages import (
    Commit,
    Continues,
    Delivered,
    EndJob,
    Extract,
    Extracted,
    Ready,
    RunAttempt,
    StartJob,
)

LOOK_AHEAD = 8
"""Units for each worker that a sampled job may run beyond its commit log."""


@dataclass(frozen=True)
class _Link:
    """The next task of a chain, and the worker whose reader stands at its start."""

    run: RunAttempt
    worker: str


class Job:
    def __init__(self, number: int, spec: JobSpec, reducers: Mapping[str, str], now: float) -> None:
        """`reducers` has the address of each worker that may reduce."""
        self.number, self._spec = number, spec
        self._epoch = 0
        names = list(reducers)
        self._hosts = [names[partition % len(names)] for partition in range(spec.partitions)]
        self._addresses = tuple(reducers[host] for host in self._hosts)
        self._unready = set(self._hosts)
        self._workers: list[str] = []
        self._next_unit = 0
        self._links: list[_Link] = []
        self._log = CommitLog(spec.units, spec.unordered_units)
        self._withheld: list[Commit] = []
        self._cuts = Cuts(None if spec.blocking else spec.cadence, spec.partitions, now)
        self.finished = False

    @property
    def deadline(self) -> float:
        return self._cuts.deadline(self._log)

    def enlist(self, worker: str, maps: bool) -> Iterator[Command]:
        spec = self._spec
        partitions = tuple(at for at, host in enumerate(self._hosts) if host == worker)
        if maps or partitions:
            self._workers.append(worker)
            programs = (
                spec.map_program if maps else None,
                spec.reduce_program if partitions else None,
            )
            yield Send(
                worker,
                StartJob(
                    self.number, self._epoch, *programs, partitions, self._addresses, spec.blocking
                ),
            )

    def next_attempt(self, worker: str, idle: bool, mappers: int) -> RunAttempt | None:
        """Work for a worker, which if not `idle` will queue it behind what it has."""
        if self._unready:
            return None
        links = [link for link in self._links if link.worker == worker]
        if not links and self._may_start_unit(idle, mappers):
            self._next_unit += 1
            return RunAttempt(Attempt(self.number, self._epoch, Task(self._next_unit - 1), 0), None)
        if not links and self._spec.shared_chains:
            links = self._links
        if not links:
            return None
        lowest = min(links, key=lambda link: link.run.attempt.task)
        self._links.remove(lowest)
        return lowest.run

    def hear(self, worker: str, message: Message, now: float) -> Iterator[Command]:
        match message:
            case Ready():
                self._unready.remove(worker)
                if not self._unready and self._log.complete:
                    yield from self._cut(now)
            case Continues(attempt, position):
                task = Task(attempt.task.unit, attempt.task.link + 1)
                run = RunAttempt(Attempt(self.number, self._epoch, task, 0), position)
                self._links.append(_Link(run, worker))
            case Delivered():
                yield from self._commit(message, now)
            case Extracted():
                if cut := self._cuts.gather(message):
                    self.finished = cut.final
                    yield Report(self.number, cut)

    def tick(self, now: float) -> Iterator[Command]:
        if not self._log.complete and self._cuts.is_due(self._log, now):
            yield from self._cut(now)

    def end(self) -> Iterator[Command]:
        for worker in self._workers:
            yield Send(worker, EndJob(self.number))

    def _may_start_unit(self, idle: bool, mappers: int) -> bool:
        spec = self._spec
        limit = spec.units
        if not idle:
            limit -= mappers  # the last units go to whoever is free, not into a queue
        if spec.sampled:
            limit = min(limit, max(self._log.frontier, spec.unordered_units) + LOOK_AHEAD * mappers)
        return self._next_unit < limit

    def _commit(self, delivered: Delivered, now: float) -> Iterator[Command]:
        for commit in self._log.offer(delivered):
            self._withheld.append(commit)
            if self._log.complete or not self._spec.blocking:
                for entry in self._withheld:
                    yield from self._tell_reducers(entry)
                self._withheld.clear()
            yield Report(self.number, Progress(min(self._log.progress, 1.0)))
            yield from self._cut(now) if self._log.complete else self.tick(now)

    def _cut(self, now: float) -> Iterator[Command]:
        number = self._cuts.take(self._log, now)
        return self._tell_reducers(Extract(self.number, number, self._log.complete))

    def _tell_reducers(self, message: Message) -> Iterator[Command]:
        return (Send(host, message) for host in dict.fromkeys(self._hosts))
