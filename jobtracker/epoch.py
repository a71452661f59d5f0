"""A job's life with one set of reducers: its tasks, its commits, its cuts and its saves."""

import math
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from jobtracker.commit_log import CommitLog
from jobtracker.cuts import Cuts
from jobtracker.events import Command, Failure, JobSpec, Persist, Prefix, Progress, Report, Send
from jobtracker.saves import Saves
from jobtracker.strikes import Strikes
from jobtracker.tasks import Tasks, Vacancy
from spill.wire import Message
from tasktracker.messages import (
    Abandon,
    AttemptFailed,
    Commit,
    Commits,
    Continues,
    Delivered,
    EndJob,
    Extract,
    Extracted,
    Mapped,
    Ready,
    Reduce,
    RunAttempt,
    Save,
    Saved,
    StartJob,
)

_FEW_HOSTS = 16
_SECONDS_PER_HOST = 0.001
"""With more reducers than a few, commits go in bundles, so messages do not grow with both."""


@dataclass
class Job:
    """What outlasts an epoch. The spec has the newest checkpoint."""

    number: int
    spec: JobSpec
    strikes: Strikes
    """Of its reducers, since that checkpoint."""
    service: float
    """Seconds of the workers' time, counted from the least that any other job had at its start."""
    epochs: int = 0
    shown: float = 0.0
    faults: Counter[str] = field(default_factory=Counter)
    is_asked: bool = False

    @property
    def is_endless(self) -> bool:
        return self.spec.fed_from is not None


class Epoch:
    def __init__(
        self,
        job: Job,
        hosts: list[str],
        addresses: Mapping[str, str],
        pins: Mapping[int, str],
        now: float,
    ) -> None:
        """`hosts` has each partition's worker, and `pins` a unit's."""
        self._job, self.number = job, job.epochs
        job.epochs += 1
        self._spec = spec = job.spec
        self.hosts, self._addresses = hosts, tuple(addresses[host] for host in hosts)
        self._unready = set(self.hosts)
        self._workers: list[str] = []
        start = spec.checkpoint.prefix if spec.checkpoint else Prefix(spec.fed_from or 0)
        self.tasks = Tasks(job.number, self.number, spec, start, pins, job.faults)
        self._log = CommitLog(
            sys.maxsize if job.is_endless else spec.units, spec.unordered_units, start
        )
        self._untold: list[Commit] = []
        self._tell_at = math.inf if spec.blocking else now
        cadence = None if spec.blocking else spec.cadence
        self._cuts = Cuts(cadence, spec.partitions, job.shown, now)
        self._saves = spec.checkpoint and Saves(spec.checkpoint, spec.partitions, now)
        self.closing = False
        """Whether the reducers have been told of every commit, and asked for the last cut."""
        self._pinned_workers = set(pins.values())
        self.sealed = False
        """Whether the last cut is in."""

    @property
    def deadline(self) -> float:
        return min(self._cuts.deadline(self._log), self._tell_at if self._untold else math.inf)

    @property
    def needs_mappers(self) -> bool:
        has_free_units = self._job.is_endless or self._spec.units > len(self._spec.pins)
        return has_free_units and not self._log.complete

    def enlist(self, worker: str, maps: bool) -> Iterator[Command]:
        spec, reduce = self._spec, self._reduce_orders(worker)
        maps = (maps and self.needs_mappers) or worker in self._pinned_workers
        if maps or reduce:
            self._workers.append(worker)
            programs = spec.map_program if maps else None, reduce
            start = StartJob(
                self._job.number, self.number, *programs, self._addresses, spec.blocking
            )
            yield Send(worker, start)

    def next_attempt(self, vacancy: Vacancy) -> RunAttempt | None:
        if self._unready:
            return None
        return self.tasks.next_attempt(vacancy, self._log.frontier, self._job.spec.units)

    def pinned_attempts(self, now: float) -> list[tuple[str, RunAttempt]]:
        return [] if self._unready else list(self.tasks.pinned_attempts(now))

    def depends_on(self, worker: str) -> bool:
        return worker in self.hosts or (worker in self._pinned_workers and not self.sealed)

    def hear(self, worker: str, message: Message, now: float) -> Iterator[Command]:
        job = self._job
        match message:
            case Ready():
                self._unready.remove(worker)
            case Continues(attempt, position):
                self.tasks.continues(worker, attempt, position)
            case Mapped(attempt):
                self.tasks.mapped(attempt, now)
            case Delivered():
                yield from self._commit(message, now)
            case AttemptFailed(attempt, error, may_pass):
                if failure := self.tasks.failed(attempt, error) if may_pass else Failure(error):
                    yield Report(job.number, failure)
            case Extracted() if cut := self._cuts.gather(message):
                job.shown, self.sealed = cut.progress, cut.final
                yield Report(job.number, replace(cut, counters=cut.counters | job.faults))
            case Saved() if checkpoint := self._saves and self._saves.gather(message, now):
                job.spec = replace(job.spec, checkpoint=checkpoint)
                job.strikes = Strikes(job.spec.retries)
                yield Persist(job.number, checkpoint)

    def tick(self, now: float) -> Iterator[Command]:
        is_blocked = self._spec.blocking and not self._log.complete
        if self._unready or self.closing or is_blocked:
            return
        orders: list[Message] = [*self._orders_due(now)]
        if self._untold and (orders or now >= self._tell_at):
            orders.insert(0, Commits.of(self._untold))
            self._untold.clear()
            self._tell_at = now + _SECONDS_PER_HOST * max(0, len(set(self.hosts)) - _FEW_HOSTS)
        for order in orders:
            yield from (Send(host, order) for host in dict.fromkeys(self.hosts))

    def end(self) -> Iterator[Command]:
        return (Send(worker, EndJob(self._job.number)) for worker in self._workers)

    def _orders_due(self, now: float) -> Iterator[Save | Extract]:
        if self._saves and self._saves.begin_if_due(self._log, now):
            yield Save(self._job.number)
        if self._log.complete:
            # The final write may be long, and should not have to start from the maps again.
            self.closing = not (self._saves and self._saves.under_way)
        is_due = not self._log.complete and self._cuts.is_due(self._log, now)
        if self.closing or is_due or self._job.is_asked:
            self._job.is_asked = False
            yield Extract(self._job.number, self._cuts.take(self._log, now), self.closing)

    def _reduce_orders(self, worker: str) -> Reduce | None:
        spec, checkpoint = self._spec, self._spec.checkpoint
        saved = (checkpoint and checkpoint.segments) or [()] * spec.partitions
        partitions = {at: saved[at] for at, host in enumerate(self.hosts) if host == worker}
        if not partitions:
            return None
        folder = checkpoint.folder if checkpoint else None
        watch = self._job.strikes.watch or spec.watch
        return Reduce(spec.reduce_program, partitions, folder, spec.retries, watch)

    def _commit(self, delivered: Delivered, now: float) -> Iterator[Command]:
        if (rivals := self.tasks.delivered(delivered.attempt, now)) is None:
            return
        yield from (Send(worker, Abandon(rival)) for rival, worker in rivals.items())
        for commit in self._log.offer(delivered):
            self._untold.append(commit)
            progress = Progress(min(self._log.progress, 1.0), self._log.frontier)
            yield Report(self._job.number, progress)
            yield from self.tick(now)
