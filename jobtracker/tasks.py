"""The tasks of one epoch that are not yet delivered, and which attempt a worker should run next."""

import statistics
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from jobtracker.events import Failure, JobSpec, Lost, Prefix
from jobtracker.strikes import Strikes
from spill.names import Attempt, Task
from tasktracker.messages import Position, RunAttempt

LOOK_AHEAD = 8
"""Units for each worker that a sampled job may run beyond its commit log."""
SLOWNESS = 2
"""An attempt gets a backup once it has taken this many times as long as is usual."""
LEAST_PATIENCE = 0.25
_RECENT = 32


@dataclass(frozen=True)
class Vacancy:
    """A worker that has room for an attempt, and how things stand around it."""

    worker: str
    idle: bool
    """If not, it will queue the attempt behind what it has."""
    mappers: int
    suspects: Collection[str]
    now: float


@dataclass
class _Running:
    worker: str
    since: float
    mapped: bool = False


@dataclass
class _Open:
    position: Position
    strikes: Strikes
    reader: str | None = None
    """The worker whose open file stands at this task's start."""
    pin: str | None = None
    """The only worker that can run it."""
    attempts: int = 0
    running: dict[Attempt, _Running] = field(default_factory=dict)
    continued: bool = False


class Tasks:
    def __init__(
        self,
        job: int,
        epoch: int,
        spec: JobSpec,
        start: Prefix,
        pins: Mapping[int, str],
        faults: Counter[str],
    ) -> None:
        self._job, self._epoch, self._spec, self._faults = job, epoch, spec, faults
        self._open = {task: _Open(at, Strikes(spec.retries)) for task, at in start.chains}
        self._begun = {*start.ended_early, *(task.unit for task in self._open)}
        self._next_unit = start.frontier
        self._durations: deque[float] = deque(maxlen=_RECENT)
        for unit, worker in pins.items():
            self._open[Task(unit)] = _Open(
                None, Strikes(spec.retries, watch=spec.watch), pin=worker
            )
            self._begun.add(unit)

    def pinned_attempts(self, now: float) -> Iterator[tuple[str, RunAttempt]]:
        """They start in one step, so all see the same prefix of an upstream job's commits."""
        for task, each in self._open.items() if self._spec.pins else ():
            if each.pin and not each.running:
                yield each.pin, self._attempt(task, Vacancy(each.pin, True, 0, (), now))

    def next_attempt(self, vacancy: Vacancy, frontier: int, available: int) -> RunAttempt | None:
        waiting = sorted(
            task for task, each in self._open.items() if not (each.running or each.pin)
        )
        if watched := [task for task in waiting if self._open[task].strikes.watch]:
            # It runs alone, so that a death can be laid at its door. Nothing else starts till then.
            is_clear = vacancy.idle and not self.has_work_on(vacancy.worker)
            return self._attempt(watched[0], vacancy) if is_clear else None
        readers = (None, vacancy.worker, *vacancy.suspects)
        task = (
            next((task for task in waiting if self._open[task].reader in readers), None)
            or self._backup(vacancy, of_slow=False)
            or self._new_unit(vacancy, frontier, available)
            or (waiting[0] if waiting and self._spec.shared_chains else None)
            or self._backup(vacancy, of_slow=vacancy.idle)
        )
        return self._attempt(task, vacancy) if task else None

    def has_work_on(self, worker: str) -> bool:
        return any(self._on(worker))

    def isolates(self, worker: str) -> bool:
        return any(each.strikes.watch for _attempt, each in self._on(worker))

    def continues(self, worker: str, attempt: Attempt, position: Position) -> None:
        """Every attempt of a task ends at the same place, so the first to say where is enough."""
        task = attempt.task
        if (each := self._open.get(task)) and not each.continued:
            each.continued = True
            following = _Open(position, Strikes(self._spec.retries), worker)
            self._open[Task(task.unit, task.link + 1)] = following

    def mapped(self, attempt: Attempt, now: float) -> None:
        if (each := self._open.get(attempt.task)) and (running := each.running.get(attempt)):
            running.mapped = True
            self._durations.append(now - running.since)

    def delivered(self, attempt: Attempt, now: float) -> dict[Attempt, str] | None:
        """If it is the first of its task, its rivals and their workers."""
        if not self._is_running(attempt):
            return None
        running = self._open.pop(attempt.task).running
        if not (winner := running.pop(attempt)).mapped:
            self._durations.append(now - winner.since)
        return {rival: each.worker for rival, each in running.items()}

    def failed(self, attempt: Attempt, error: bytes) -> Failure | None:
        if not self._is_running(attempt):
            return None
        each = self._open[attempt.task]
        del each.running[attempt]
        self._faults["hop.retries"] += 1
        return each.strikes.error(error)

    def lose(self, lost: Lost) -> Failure | None:
        for each in self._open.values():
            each.reader = None if each.reader == lost.worker else each.reader
        for attempt, each in list(self._on(lost.worker)):
            del each.running[attempt]
            self._faults["hop.retries"] += 1
            if failure := each.strikes.death(lost, f"running map task {attempt.task.unit}"):
                return failure
        return None

    def _is_running(self, attempt: Attempt) -> bool:
        return attempt.task in self._open and attempt in self._open[attempt.task].running

    def _on(self, worker: str) -> Iterator[tuple[Attempt, _Open]]:
        for each in self._open.values():
            for attempt, running in each.running.items():
                if running.worker == worker:
                    yield attempt, each

    def _attempt(self, task: Task, vacancy: Vacancy) -> RunAttempt:
        each = self._open[task]
        attempt = Attempt(self._job, self._epoch, task, each.attempts)
        each.attempts += 1
        each.reader = None
        each.running[attempt] = _Running(vacancy.worker, vacancy.now)
        return RunAttempt(attempt, each.position, each.strikes.watch, each.pin is not None)

    def _new_unit(self, vacancy: Vacancy, frontier: int, available: int) -> Task | None:
        spec = self._spec
        while self._next_unit in self._begun:
            self._next_unit += 1
        limit = available
        if not vacancy.idle:
            limit -= vacancy.mappers  # the last units go to whoever is free, not into a queue
        if spec.sampled:
            limit = min(limit, max(frontier, spec.unordered_units) + LOOK_AHEAD * vacancy.mappers)
        if self._next_unit >= limit:
            return None
        task = Task(self._next_unit)
        self._next_unit += 1
        self._open[task] = _Open(None, Strikes(spec.retries))
        return task

    def _backup(self, vacancy: Vacancy, of_slow: bool) -> Task | None:
        """A task that only suspects are running, or else `of_slow`, one whose attempt is late."""
        if not (self._spec.backups and (of_slow or vacancy.suspects)):
            return None
        for task, each in sorted(self._open.items()):
            attempts = each.running.values()
            is_here = any(running.worker == vacancy.worker for running in attempts)
            if not attempts or is_here or each.strikes.watch or each.pin:
                continue
            trusted = [running for running in attempts if running.worker not in vacancy.suspects]
            if not trusted or (of_slow and self._is_late(task, trusted, vacancy.now)):
                self._faults["hop.backups"] += 1
                return task
        return None

    def _is_late(self, task: Task, attempts: list[_Running], now: float) -> bool:
        running, *backups = attempts
        # A mapped attempt waits for a reducer, and a backup in mid-chain must skip to its place.
        is_futile = running.mapped or (task.link and not self._spec.shared_chains)
        if backups or is_futile or not self._durations:
            return False
        usual = statistics.median(self._durations)
        return now - running.since > max(LEAST_PATIENCE, SLOWNESS * usual)
