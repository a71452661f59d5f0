"""The spill thread's half of a map task: turn buffers into spill files and push them."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, replace

import zmq

from spill.files import size_of
from spill.names import Attempt, SpillName
from spill.outbox import Outbox
from spill.push import Ack, Sender
from spill.sockets import Context, Mailbox
from spill.store import Store
from tasktracker.job import Job
from tasktracker.messages import Delivered
from tasktracker.protocols import MapOutput

CREDIT_BYTES = 64 << 20
"""What one worker may have unacknowledged for one job, shared between the partitions."""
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

    def __init__(self, context: Context, store: Store) -> None:
        super().__init__(name="hop-spill", daemon=True)
        self._zmq, self._store = context, store
        self._mailbox = Mailbox[_Buffer | None]()
        self._room = threading.Semaphore(_BUFFERS)

    def spill(
        self, job: Job, attempt: Attempt, batches: list[MapOutput], then: Delivered | None = None
    ) -> None:
        """Hand over a buffer. With an attempt's last comes what to report once all are in."""
        self._room.acquire()
        self._mailbox.put(_Buffer(job, attempt, batches, then))

    def stop(self) -> None:
        self._mailbox.put(None)
        self.join()

    def run(self) -> None:
        poller = zmq.Poller()
        poller.register(self._mailbox.fileno(), zmq.POLLIN)
        sender = Sender(self._zmq, poller)
        try:
            self._serve(poller, sender)
        finally:
            sender.close()
            self._mailbox.close()

    def _serve(self, poller: zmq.Poller, sender: Sender) -> None:
        pushes: dict[int, _Push] = {}
        while True:
            poller.poll(_TICK_MS if pushes else None)
            for buffer in self._mailbox.drain():
                if buffer is None:
                    return
                job = buffer.job
                if job.start.job not in pushes:
                    pushes[job.start.job] = _Push(job, self._store, sender)
                if not job.ended:
                    with job.guarded():
                        pushes[job.start.job].add(buffer)
                self._room.release()
            for ack in sender.acks():
                if push := pushes.get(ack.name.attempt.job):
                    push.acknowledge(ack)
            pushes = {number: push for number, push in pushes.items() if not push.job.ended}
            for push in pushes.values():
                with push.job.guarded():
                    push.advance()


class _Push:
    """One job's way out of this worker."""

    def __init__(self, job: Job, store: Store, sender: Sender) -> None:
        self.job = job
        self._store, self._sender = store, sender
        self._outbox = Outbox(CREDIT_BYTES // len(job.start.reducers), job.start.blocking)
        self._sequence: Counter[Attempt] = Counter()
        self._bytes: Counter[Attempt] = Counter()
        self._reports: dict[Attempt, Delivered] = {}

    def add(self, buffer: _Buffer) -> None:
        attempt = buffer.attempt
        if buffer.batches:
            number = self._sequence[attempt]
            self._sequence[attempt] += 1
            for partition, blocks in self.job.map_program.shuffle.split(
                attempt.task, buffer.batches
            ):
                file = self._store.put(blocks)
                self._outbox.add(SpillName(attempt, number, number, partition), file)
        if buffer.then:
            self._reports[attempt] = buffer.then
            self._outbox.seal(attempt)
        self._send()

    def acknowledge(self, ack: Ack) -> None:
        self._outbox.acknowledge(ack.name, ack.credit)

    def advance(self) -> None:
        self._send()
        while backlog := self._outbox.backlog():
            blocks = self.job.map_program.shuffle.merge([file for _name, file in backlog])
            self._outbox.merged(backlog, self._store.put(blocks))
            self._send()
        for attempt in self._outbox.take_delivered():
            report = self._reports.pop(attempt)
            counters = report.counters | {
                "hop.tasks": 1,
                "hop.spills": self._sequence.pop(attempt, 0),
                "hop.shuffled_bytes": self._bytes.pop(attempt, 0),
            }
            self.job.report(replace(report, counters=counters))

    def _send(self) -> None:
        for name, file in self._outbox.take_sendable(time.monotonic()):
            self._sender.send(self.job.start.reducers[name.partition], name, file)
            self._bytes[name.attempt] += size_of(file)
