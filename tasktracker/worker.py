"""The TaskTracker: a control thread that only routes, a spill thread, and the task thread."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import zmq

from spill import wire
from spill.channel import Channel, Packet
from spill.ledger import Ledger
from spill.names import SpillName
from spill.push import Receiver
from spill.sockets import Mailbox, Network, waiting_messages
from spill.store import Store
from tasktracker.clues import Clue
from tasktracker.context import held, resources, scratch
from tasktracker.job import Cancelled, Job
from tasktracker.map_task import run_map_task
from tasktracker.messages import (
    HEARTBEAT_SECONDS,
    Abandon,
    Commits,
    EndJob,
    Extract,
    Gone,
    Hello,
    Ready,
    RunAttempt,
    Save,
    StartJob,
)
from tasktracker.protocols import Reducer
from tasktracker.reduce_task import ReduceTask
from tasktracker.shipping import Courier
from tasktracker.spill_thread import SpillThread


@dataclass(frozen=True)
class Surroundings:
    """What a pool provides for a worker."""

    jobtracker: str
    network: Network
    store: Store
    courier: Courier
    clue: Clue = field(default_factory=Clue)
    interrupt: Callable[[], None] = lambda: None
    """Asks that `leave_unwanted_work` be called on the task thread."""


@dataclass(frozen=True)
class _Reducing:
    job: Job
    ledger: Ledger
    task: ReduceTask


class TaskTracker:
    """Whoever calls `work` is the task thread, and runs the user's functions."""

    def __init__(
        self, name: str, maps: bool, place: str | None, surroundings: Surroundings
    ) -> None:
        """It reduces if it has a `place` to listen for spills."""
        self._around = around = surroundings
        self._resources: dict[str, Any] = {}
        self._jobs: dict[int, Job] = {}
        self._reducing: dict[int, _Reducing] = {}
        self._running: Job | None = None
        self._work: queue.SimpleQueue[tuple[Job | None, Callable[[], None]]] = queue.SimpleQueue()
        self._reports = Mailbox[wire.Message | None]()

        self._channel = Channel()
        self._poller = poller = zmq.Poller()
        self._control = around.network.connect(around.jobtracker, name)
        poller.register(self._control, zmq.POLLIN)
        poller.register(self._reports.fileno(), zmq.POLLIN)
        self._receiver = Receiver(around.network, poller, place) if place else None
        self._reports.put(Hello(maps, self._receiver.address if self._receiver else None))

        self._spill_thread = SpillThread(around.network, around.store)
        self._control_thread = threading.Thread(target=self._route, name="hop-control", daemon=True)
        self._spill_thread.start()
        self._control_thread.start()

    def work(self, timeout: float | None = None) -> None:
        """Do one piece of work, if any comes in time."""
        try:
            self._running, action = self._work.get(timeout=timeout)
        except queue.Empty:
            return
        tokens = resources.set(self._resources), held.set(self._find_reducer)
        scratch.set(self._around.store.folder)
        try:
            action()
        finally:
            resources.reset(tokens[0])
            held.reset(tokens[1])
            self._running = None

    def wake(self) -> None:
        self._work.put((None, lambda: None))

    def leave_unwanted_work(self) -> None:
        """For a signal handler on the task thread."""
        if self._running and self._running.is_wasting_time:
            raise Cancelled

    def stop(self) -> None:
        self._reports.put(None)
        self._control_thread.join()
        self._spill_thread.stop()

    def _find_reducer(self, job: int, partition: int) -> Reducer:
        reducing = self._reducing.get(job)
        if reducing is None or reducing.job.ended or partition not in reducing.task.reducers:
            raise Cancelled  # the JobTracker ends the jobs that read one that has ended
        return reducing.task.reducers[partition]

    def _route(self) -> None:
        with contextlib.ExitStack() as stack:
            for thing in (self._control, self._reports, self._receiver):
                if thing:
                    stack.callback(thing.close)
            next_beat = time.monotonic() + HEARTBEAT_SECONDS
            while True:
                self._poller.poll(max(1, int(1000 * (next_beat - time.monotonic()))))
                for report in self._reports.drain():
                    if report is None:
                        return
                    self._send(self._channel.send(report))
                for (data,) in waiting_messages(self._control):
                    self._receive(wire.decode(data))
                if self._receiver:
                    self._receiver.receive(self._keep)
                if time.monotonic() >= next_beat:
                    self._send(self._channel.beat())
                    next_beat = time.monotonic() + HEARTBEAT_SECONDS

    def _send(self, packet: Packet) -> None:
        # A wait for a closed JobTracker would never end. The channel resends what is lost.
        with contextlib.suppress(zmq.Again):
            self._control.send(wire.encode(packet), zmq.NOBLOCK)

    def _receive(self, packet: Packet) -> None:
        messages, lost = self._channel.receive(packet)
        for each in lost:
            self._send(each)
        for message in messages:
            self._obey(message)

    def _obey(self, message: wire.Message) -> None:
        match message:
            case StartJob():
                self._start(message)
            case RunAttempt(attempt):
                job, clue = self._jobs[attempt.job], self._around.clue
                self._work.put((job, partial(run_map_task, job, message, self._spill_thread, clue)))
            case Commits(number):
                reducing = self._reducing[number]
                for commit in message:
                    spills = reducing.ledger.commit(commit.attempt)
                    self._reduce(number, partial(reducing.task.fold, commit, spills))
            case Extract(number):
                self._reduce(number, partial(self._reducing[number].task.extract, message))
            case Save(number):
                self._reduce(number, self._reducing[number].task.save)
            case Abandon(attempt):
                self._jobs[attempt.job].abandoned.add(attempt)
            case EndJob(number):
                self._reducing.pop(number, None)
                self._jobs.pop(number).ended = True
            case Gone():
                self._spill_thread.forget(message)
        running = self._running
        if isinstance(message, Abandon | EndJob) and running and running.is_wasting_time:
            self._around.interrupt()

    def _start(self, start: StartJob) -> None:
        around = self._around
        self._jobs[start.job] = job = Job(start, around.courier, self._reports.put)
        if start.reduce:
            task = ReduceTask(job, start.reduce, around.store, around.clue)
            self._reducing[start.job] = _Reducing(job, Ledger(start.epoch), task)
            self._reduce(start.job, task.open)
            self._reports.put(Ready(start.job, start.epoch))

    def _reduce(self, number: int, action: Callable[[], None]) -> None:
        job = self._jobs[number]

        def unless_ended() -> None:
            if not job.ended:
                with job.guarded():
                    action()

        self._work.put((job, unless_ended))

    def _keep(self, name: SpillName, blocks: list[bytes]) -> None:
        reducing = self._reducing.get(name.attempt.job)
        if reducing and reducing.ledger.wants(name):
            with self._jobs[name.attempt.job].guarded():
                reducing.ledger.add(name, self._around.store.put(blocks))
