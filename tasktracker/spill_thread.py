"""The spill thread's half of a map task: turn buffers into spill files and push them."""

import threading
import time
from dataclasses import dataclass, replace

import zmq

from spill.errors import HopError
from spill.files import size_of
from spill.names import Attempt, SpillName
from spill.outbox import Outbox
from spill.push import Ack, Sender
from spill.sockets import Mailbox, Network
from spill.store import Store
from tasktracker.job import Job
from tasktracker.messages import Delivered, Gone
from tasktracker.protocols import MapOutput

_BUFFERS = 2
_TICK_MS = 500


@dataclass(frozen=True)
class _Buffer:
    job: Job
    attempt: Attempt
    batches: list[MapOutput]
    then: Delivered | None


class SpillThread(threading.Thread):
    """Never waits for a reducer, so the task thread does not either."""

    def __init__(self, network: Network, store: Store) -> None:
        super().__init__(name="hop-spill", daemon=True)
        self._network, self._store = network, store
        self._mailbox = Mailbox[_Buffer | Gone | None]()
        self._room = threading.Semaphore(_BUFFERS)

    def spill(
        self, job: Job, attempt: Attempt, batches: list[MapOutput], then: Delivered | None = None
    ) -> None:
        """Hand over a buffer. With an attempt's last comes what to report once all are in."""
        self._room.acquire()
        self._mailbox.put(_Buffer(job, attempt, batches, then))

    def forget(self, reducer: Gone) -> None:
        self._mailbox.put(reducer)

    def stop(self) -> None:
        self._mailbox.put(None)
        self.join()

    def run(self) -> None:
        poller = zmq.Poller()
        poller.register(self._mailbox.fileno(), zmq.POLLIN)
        sender = Sender(self._network, poller)
        try:
            self._serve(poller, sender)
        finally:
            sender.close()
            self._mailbox.close()

    def _serve(self, poller: zmq.Poller, sender: Sender) -> None:
        pushes: dict[tuple[int, int], _Push] = {}
        while True:
            poller.poll(_TICK_MS if pushes else None)
            for buffer in self._mailbox.drain():
                if buffer is None:
                    return
                if isinstance(buffer, Gone):
                    sender.hang_up(buffer.address)
                    continue
                job, attempt = buffer.job, buffer.attempt
                if job.wants(attempt):
                    if (attempt.job, attempt.epoch) not in pushes:
                        pushes[attempt.job, attempt.epoch] = _Push(job, self._store, sender)
                    with job.guarded(attempt):
                        pushes[attempt.job, attempt.epoch].add(buffer)
                del buffer
                self._room.release()
            for ack in sender.acks():
                if push := pushes.get((ack.name.attempt.job, ack.name.attempt.epoch)):
                    push.acknowledge(ack)
            pushes = {name: push for name, push in pushes.items() if not push.job.ended}
            for push in pushes.values():
                push.advance()


@dataclass
class _Account:
    """Of an attempt that is not yet delivered."""

    spills: int = 0
    bytes_sent: int = 0
    report: Delivered | None = None


class _Push:
    """One job's way out of this worker."""

    def __init__(self, job: Job, store: Store, sender: Sender) -> None:
        self.job = job
        self._store, self._sender = store, sender
        credit = max(1, job.map_program.credit_bytes // len(job.start.reducers))
        self._outbox = Outbox(credit, job.start.blocking)
        self._accounts: dict[Attempt, _Account] = {}

    def add(self, buffer: _Buffer) -> None:
        attempt, shuffle = buffer.attempt, self.job.map_program.shuffle
        account = self._accounts.setdefault(attempt, _Account())
        if buffer.batches:
            number = account.spills
            account.spills += 1
            for partition, blocks in shuffle.split(attempt.task, buffer.batches):
                file = self._store.put(blocks)
                self._outbox.add(SpillName(attempt, number, number, partition), file)
        if buffer.then:
            account.report = buffer.then
            self._outbox.seal(attempt)
        self._send()

    def acknowledge(self, ack: Ack) -> None:
        self._outbox.acknowledge(ack.name, ack.credit)

    def advance(self) -> None:
        self._send()
        while backlog := self._outbox.backlog():
            with self.job.guarded(backlog[0][0].attempt):
                blocks = self.job.map_program.shuffle.merge([file for _name, file in backlog])
                self._outbox.merged(backlog, self._store.put(blocks))
            self._send()
        for attempt in filter(self.job.wants, self._outbox.take_delivered()):
            account = self._accounts.pop(attempt)
            assert account.report
            counters = account.report.counters | {
                "hop.tasks": 1,
                "hop.spills": account.spills,
                "hop.shuffled_bytes": account.bytes_sent,
            }
            self.job.report(replace(account.report, counters=counters))

    def _send(self) -> None:
        for attempt in [each for each in self._accounts if not self.job.wants(each)]:
            self._outbox.abandon(attempt)
            del self._accounts[attempt]
        for name, file in self._outbox.take_sendable(time.monotonic()):
            try:
                self._sender.send(self.job.start.reducers[name.partition], name, file)
            except HopError as error:
                self._outbox.acknowledge(name, size_of(file))
                self.job.fail(name.attempt, error)
            if account := self._accounts.get(name.attempt):
                account.bytes_sent += size_of(file)
