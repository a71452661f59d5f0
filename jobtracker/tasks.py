"""The tasks of one epoch that are not yet delivered, and which attempt a worker should run next."""

import math
import statistics
from collections import Counter, defaultdict, deque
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

    def is_for(self, vacancy: Vacancy) -> bool:
        return self.reader in (None, vacancy.worker) or self.reader in vacancy.suspects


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
        # No step of a task goes through all the open ones, which are as many as the workers.
        self._waiting = set(self._open)
        self._by_worker: dict[str, dict[Attempt, _Open]] = defaultdict(dict)
        self._laggards: list[Task] = []
        self._patience = math.inf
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

    def review(self, suspects: Collection[str], now: float) -> None:
        """Find the tasks that may want a backup."""
        if self._durations:
            self._patience = max(LEAST_PATIENCE, SLOWNESS * statistics.median(self._durations))
        tasks = self._open if self._spec.backups else {}
        self._laggards = sorted(task for task in tasks if self._lags(task, suspects, now))

    def next_attempt(self, vacancy: Vacancy, frontier: int, available: int) -> RunAttempt | None:
        waiting = sorted(self._waiting)
        if watched := [task for task in waiting if self._open[task].strikes.watch]:
            # It runs alone, so that a death can be laid at its door. Nothing else starts till then.
            is_clear = vacancy.idle and not self.has_work_on(vacancy.worker)
            return self._attempt(watched[0], vacancy) if is_clear else None
        task = (
            next((task for task in waiting if self._open[task].is_for(vacancy)), None)
            or self._backup(vacancy, of_slow=False)
            or self._new_unit(vacancy, frontier, available)
            or (waiting[0] if waiting and self._spec.shared_chains else None)
            or self._backup(vacancy, of_slow=vacancy.idle)
        )
        return self._attempt(task, vacancy) if task else None

    def has_work_on(self, worker: str) -> bool:
        return bool(self._by_worker[worker])

    def isolates(self, worker: str) -> bool:
        return any(each.strikes.watch for each in self._by_worker[worker].values())

    def continues(self, worker: str, attempt: Attempt, position: Position) -> None:
        """Every attempt of a task ends at the same place, so the first to say where is enough."""
        task = attempt.task
        if (each := self._open.get(task)) and not each.continued:
            each.continued = True
            following = Task(task.unit, task.link + 1)
            self._open[following] = _Open(position, Strikes(self._spec.retries), worker)
            self._waiting.add(following)

    def mapped(self, attempt: Attempt, now: float) -> None:
        if (each := self._open.get(attempt.task)) and (running := each.running.get(attempt)):
            running.mapped = True
            self._durations.append(now - running.since)

    def delivered(self, attempt: Attempt, now: float) -> dict[Attempt, str] | None:
        """If it is the first of its task, its rivals and their workers."""
        if not self._is_running(attempt):
            return None
        running = self._open.pop(attempt.task).running
        for ended, each in running.items():
            del self._by_worker[each.worker][ended]
        if not (winner := running.pop(attempt)).mapped:
            self._durations.append(now - winner.since)
        return {rival: each.worker for rival, each in running.items()}

    def failed(self, attempt: Attempt, error: bytes) -> Failure | None:
        if not self._is_running(attempt):
            return None
        return self._reopen(attempt).strikes.error(error)

    def lose(self, lost: Lost) -> Failure | None:
        for each in self._open.values():
            each.reader = None if each.reader == lost.worker else each.reader
        for attempt in list(self._by_worker[lost.worker]):
            strikes = self._reopen(attempt).strikes
            if failure := strikes.death(lost, f"running map task {attempt.task.unit}"):
                return failure
        return None

    def _is_running(self, attempt: Attempt) -> bool:
        return attempt.task in self._open and attempt in self._open[attempt.task].running

    def _reopen(self, attempt: Attempt) -> _Open:
        each = self._open[attempt.task]
        del self._by_worker[each.running.pop(attempt).worker][attempt]
        self._faults["hop.retries"] += 1
        if not (each.running or each.pin):
            self._waiting.add(attempt.task)
        return each

    def _attempt(self, task: Task, vacancy: Vacancy) -> RunAttempt:
        each = self._open[task]
        attempt = Attempt(self._job, self._epoch, task, each.attempts)
        each.attempts += 1
        each.reader = None
        each.running[attempt] = _Running(vacancy.worker, vacancy.now)
        self._by_worker[vacancy.worker][attempt] = each
        self._waiting.discard(task)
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
        if not (of_slow or vacancy.suspects):
            return None
        here = {attempt.task for attempt in self._by_worker[vacancy.worker]}
        now = vacancy.now if of_slow else -math.inf
        for task in self._laggards:
            if task not in here and task in self._open and self._lags(task, vacancy.suspects, now):
                self._laggards.remove(task)
                self._faults["hop.backups"] += 1
                return task
        return None

    def _lags(self, task: Task, suspects: Collection[str], now: float) -> bool:
        each = self._open[task]
        if not each.running or each.strikes.watch or each.pin:
            return False
        match [running for running in each.running.values() if running.worker not in suspects]:
            case []:
                return True
            case [running]:
                # A mapped attempt waits for a reducer, and in mid-chain a backup must skip ahead.
                is_futile = running.mapped or (task.link and not self._spec.shared_chains)
                return not is_futile and now - running.since > self._patience
        return False
