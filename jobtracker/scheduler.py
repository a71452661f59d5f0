"""The JobTracker's decisions. An event and the time go in; commands come out."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice

from jobtracker.dispatch import Dispatcher
from jobtracker.epoch import Epoch, Job
from jobtracker.events import (
    Alive,
    Ask,
    Broken,
    Cancel,
    Command,
    Cut,
    Event,
    Evicted,
    Failure,
    Feed,
    Heard,
    Kill,
    Lost,
    Replace,
    Report,
    Resize,
    Send,
    Submit,
    Suspect,
)
from jobtracker.names import MAPPER, REDUCER
from jobtracker.roster import SUSPICION_SECONDS, Roster, Worker
from jobtracker.strikes import Strikes
from spill.names import Attempt
from spill.wire import Message
from tasktracker.messages import (
    Abandon,
    EndJob,
    Failed,
    Gone,
    Hello,
    Mapped,
    OfAttempt,
    OfEpoch,
)

_RETIRED = "was no longer needed"
_ENDED = Evicted(Lost("a job that it reads", "has ended"))

_FEW_WORKERS = 32
_SECONDS_PER_WORKER = 1e-4
"""With more workers than a few, not every message is cause to look at them all."""

MOST_STILLBORN = 10
"""Workers in a row that may die before they say hello."""


class Scheduler:
    def __init__(self, mappers: int, reducers: int, timeout: float) -> None:
        """The numbers of workers that the pool keeps up, and the silence that means one is hung."""
        self.roster = Roster(mappers, reducers, timeout)
        self._jobs: dict[int, Job] = {}
        self._epochs: dict[int, Epoch] = {}
        """Of the jobs that have their reducers."""
        self._dispatcher = Dispatcher(self.roster, self._jobs, self._epochs)
        self._next_round = 0.0
        self._stillborn = 0
        self._broken: str | None = None

    @property
    def deadline(self) -> float:
        """When a snapshot is next due. Backups and timeouts need only a `Tick` now and then."""
        return min((epoch.deadline for epoch in self._epochs.values()), default=math.inf)

    @property
    def is_mapping(self) -> bool:
        return any(worker.queue for worker in self.roster.workers.values())

    def handle(self, event: Event, now: float) -> list[Command]:
        is_between_rounds = now < self._next_round and not self._broken
        if isinstance(event, Alive) and is_between_rounds:  # most events, in a large cluster
            self.roster.heard_from(event.worker, now)
            return []
        commands = self._follow_up(self._apply(event, now), now)
        if self._broken:
            failures = [Report(number, Failure(self._broken)) for number in self._jobs]
            return commands + self._follow_up(failures, now)
        for epoch in self._epochs.values():
            commands += epoch.tick(now)
        if isinstance(event, Heard) and is_between_rounds:
            worker = self.roster.workers.get(event.worker)
            return [
                *commands,
                *self._dispatcher.to([worker] if worker and worker.maps else [], now),
            ]
        return [*commands, *self._round(now)]

    def _round(self, now: float) -> Iterator[Command]:
        """All that takes a look at every worker."""
        crowd = max(0, len(self.roster.workers) - _FEW_WORKERS)
        self._next_round = now + _SECONDS_PER_WORKER * crowd
        yield from (Kill(worker.name) for worker in self.roster.condemn(now))
        yield from self._retire()
        yield from self._start_epochs(now)
        yield from self._dispatcher.to_all(now)

    def _follow_up(self, commands: Iterable[Command], now: float) -> list[Command]:
        """End the jobs that these commands report as over, and note what workers must leave."""
        done, pending = [], list(commands)
        for command in pending:
            match command:
                case Report(number) if number not in self._jobs:
                    continue  # it has had its last word
                case Send(name) if name not in self.roster.workers:
                    continue
                case Report(number, Failure() | Evicted() as fate):
                    pending += self._end(number, fate)
                case Report(number, Cut(final=True)) if not self._jobs[number].spec.held:
                    pending += self._end(number)
                case Send(name, Abandon() | EndJob() as order):
                    _expect_to_leave(self.roster.workers[name], order, now)
            done.append(command)
        return done

    def _apply(self, event: Event, now: float) -> Iterator[Command]:
        match event:
            case Submit(number, spec):
                rivals = (self._jobs[n] for n, each in self._epochs.items() if each.needs_mappers)
                service = min((job.service for job in rivals), default=0.0)
                self._jobs[number] = Job(number, spec, Strikes(spec.retries), service)
                known = self._epochs if spec.is_preview else self._jobs
                if not all(upstream in known for upstream in spec.upstream):
                    yield Report(number, Evicted(Lost("a reducer", "was lost")))
            case Cancel(number):
                yield from self._end(number)
            case Feed(number, units) if job := self._jobs.get(number):
                job.spec = replace(job.spec, units=max(units, job.spec.units))
            case Ask(number) if number in self._jobs:
                self._jobs[number].is_asked = True
            case Resize(mappers, reducers):
                roster = self.roster
                yield from [Replace(MAPPER)] * (mappers - roster.wanted_mappers)
                yield from [Replace(REDUCER)] * (reducers - roster.wanted_reducers)
                roster.wanted_mappers = mappers
                roster.wanted_reducers = max(reducers, roster.wanted_reducers)
            case Broken(reason, None):
                self._broken = self._broken or reason
            case Broken(reason, int(number)) if number in self._jobs:
                yield Report(number, Failure(reason))
            case Suspect(name, counters) if name in self.roster.workers:
                for job in self._jobs.values():
                    job.faults.update(counters)
                    job.is_asked |= bool(counters and job.spec.cadence)  # to show them now
                self.roster.workers[name].suspected_until = now + SUSPICION_SECONDS
            case Alive(name):
                self.roster.heard_from(name, now)
            case Heard(name, message) if worker := self.roster.heard_from(name, now):
                yield from self._hear(worker, message, now)
            case Lost(name) if worker := self.roster.heard_from(name, now):
                yield from self._lose(worker, replace(event, how=worker.condemned or event.how))

    def _hear(self, worker: Worker, message: Message, now: float) -> Iterator[Command]:
        if isinstance(message, Mapped):
            seconds = worker.mapped(message.attempt, now)
            if owner := self._jobs.get(message.attempt.job):
                owner.service += seconds
        match message:
            case Hello():
                worker.hello, self._stillborn = message, 0
                for epoch in self._epochs.values() if message.maps else ():
                    yield from epoch.enlist(worker.name, maps=True)
            case OfAttempt(Attempt(number, epoch_number)) | OfEpoch(number, epoch_number):
                current = self._epochs.get(number)
                if current is None or current.number != epoch_number:
                    return
                if isinstance(message, Failed):
                    job, error = self._jobs[number], message.error
                    failure = job.strikes.error(error) if message.needs_rollback else Failure(error)
                    yield from self._roll_back(job, failure, Lost(worker.name, "lost a spill"))
                else:
                    yield from current.hear(worker.name, message, now)

    def _lose(self, worker: Worker, lost: Lost) -> Iterator[Command]:
        self.roster.remove(worker.name)
        if worker.condemned == _RETIRED:
            return
        self._stillborn += worker.hello is None
        if (
            self._stillborn
            > MOST_STILLBORN + self.roster.wanted_mappers + self.roster.wanted_reducers
        ):
            self._broken = f"workers keep dying as they start. The last {lost.how}"
            return
        yield from [] if worker.retiring else [Replace(worker.name)]
        for number, epoch in list(self._epochs.items()):
            job = self._jobs[number]
            job.faults["hop.workers_lost"] += 1
            if epoch.depends_on(worker.name):
                is_own = self._can_roll_back(job)
                yield from self._roll_back(
                    job, job.strikes.death(lost, "reducing") if is_own else None, lost
                )
            elif failure := epoch.tasks.lose(lost):
                yield Report(number, failure)
        if worker.hello and worker.hello.address:
            yield from (Send(name, Gone(worker.hello.address)) for name in self.roster.workers)

    def _roll_back(self, job: Job, failure: Failure | None, lost: Lost) -> Iterator[Command]:
        """A new epoch starts from the last checkpoint, as soon as there are enough reducers."""
        if failure or not self._can_roll_back(job):
            yield Report(job.number, failure or Evicted(lost))
        else:
            begun = (each for each in self._readers(job.number) if self._has_begun(each))
            yield from [Report(each.number, Evicted(lost)) for each in begun]
            job.faults["hop.rollbacks"] += 1
            yield from self._epochs.pop(job.number).end()

    def _retire(self) -> Iterator[Command]:
        """A worker too many takes no more tasks, and ends once it has delivered those it has."""
        mappers = self.roster.mappers
        for worker in [each for each in mappers if not each.retiring][self.roster.wanted_mappers :]:
            worker.retiring = True
        for worker in (each for each in mappers if each.retiring and not each.condemned):
            if not any(epoch.tasks.has_work_on(worker.name) for epoch in self._epochs.values()):
                worker.condemned = _RETIRED
                yield Kill(worker.name)

    def _readers(self, number: int) -> list[Job]:
        """The jobs that have yet to get through this one's state."""
        readers = (job for job in self._jobs.values() if number in job.spec.upstream)
        return [job for job in readers if not self._is_sealed(job)]

    def _has_begun(self, job: Job) -> bool:
        return job.number in self._epochs or job.spec.is_preview

    def _is_sealed(self, job: Job) -> bool:
        return job.number in self._epochs and self._epochs[job.number].sealed

    def _can_roll_back(self, job: Job) -> bool:
        return not (job.spec.upstream or job.is_endless or self._is_sealed(job))

    def _start_epochs(self, now: float) -> Iterator[Command]:
        for number, job in self._jobs.items():
            if number in self._epochs or not self._may_begin(job):
                continue
            places = job.spec.pins.items()
            pins = {unit: self._epochs[other].hosts[at] for unit, (other, at) in places}
            hosts = self._hosts(job.spec.partitions)
            self._epochs[number] = epoch = Epoch(job, hosts, self.roster.reducers, pins, now)
            for name, worker in self.roster.workers.items():
                yield from epoch.enlist(name, worker.maps)

    def _may_begin(self, job: Job) -> bool:
        """A worker obeys in order, so it reads each partition as soon as that one is done."""
        spec = job.spec
        for upstream in map(self._epochs.get, spec.upstream):
            if not (upstream and (upstream.closing or spec.is_preview)):
                return False
        return len(self.roster.reducers) >= min(spec.partitions, self.roster.wanted_reducers)

    def _hosts(self, partitions: int) -> list[str]:
        """The sides of a join must lie together, even if reducers have come in between."""
        for number, epoch in self._epochs.items():
            if self._jobs[number].spec.held and len(epoch.hosts) == partitions:
                return epoch.hosts
        return list(islice(cycle(self.roster.reducers), partitions))

    def _end(self, number: int, fate: Failure | Evicted = _ENDED) -> Iterator[Command]:
        """Its readers share its fate."""
        self._jobs.pop(number, None)
        yield from (Report(reader.number, fate) for reader in self._readers(number))
        if epoch := self._epochs.pop(number, None):
            yield from epoch.end()


def _expect_to_leave(worker: Worker, order: Abandon | EndJob, now: float) -> None:
    for attempt in worker.queue[:1] if worker.maps else ():
        if order in (Abandon(attempt), EndJob(attempt.job)):
            worker.unwanted_since = min(worker.unwanted_since, now)
