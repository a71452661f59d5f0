"""The TaskTracker: a control thread that only routes, a spill thread, and the task thread."""

import contextlib
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import zmq

from spill import wire
from spill.ledger import Ledger
from spill.names import SpillName
from spill.push import Receiver
from spill.sockets import Context, Mailbox, open_socket, waiting_messages
from spill.store import Store
from tasktracker.context import resources
from tasktracker.job import Cancelled, Job
from tasktracker.map_task import run_map_task
from tasktracker.messages import Commit, EndJob, Extract, Hello, Ready, RunAttempt, StartJob
from tasktracker.reduce_task import ReduceTask
from tasktracker.shipping import Courier
from tasktracker.spill_thread import SpillThread

STORE_BYTES = 128 << 20
"""Spills that a worker keeps in memory. The rest wait on disk."""


@dataclass(frozen=True)
class _Reducing:
    ledger: Ledger
    task: ReduceTask


class TaskTracker:
    """Whoever calls `work` is the task thread, and runs the user's functions."""

    def __init__(
        self,
        name: str,
        hello: Hello,
        jobtracker: str,
        context: Context,
        folder: Path,
        courier: Courier,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        self._courier, self._on_end = courier, on_end
        self._store = Store(folder, STORE_BYTES)
        self._resources: dict[str, Any] = {}
        self._jobs: dict[int, Job] = {}
        self._reducing: dict[int, _Reducing] = {}
        self._running: Job | None = None
        self._work: queue.SimpleQueue[tuple[Job, Callable[[], None]]] = queue.SimpleQueue()
        self._reports = Mailbox[wire.Message | None]()
        self._reports.put(hello)

        self._poller = zmq.Poller()
        self._control = open_socket(context, zmq.DEALER)
        self._control.identity = name.encode()
        self._control.connect(jobtracker)
        self._poller.register(self._control, zmq.POLLIN)
        self._poller.register(self._reports.fileno(), zmq.POLLIN)
        self._receiver = Receiver(context, self._poller, hello.address) if hello.address else None

        self._spill_thread = SpillThread(context, self._store)
        self._control_thread = threading.Thread(target=self._route, name="hop-control", daemon=True)
        self._spill_thread.start()
        self._control_thread.start()

    def work(self, timeout: float | None = None) -> None:
        """Do one piece of work, if any comes in time."""
        try:
            job, action = self._work.get(timeout=timeout)
        except queue.Empty:
            return
        if not job.ended:
            self._running = job
            token = resources.set(self._resources)
            try:
                with job.guarded():
                    action()
            finally:
                resources.reset(token)
                self._running = None

    def abandon_ended_work(self) -> None:
        """For a signal handler on the task thread: leave a user's function whose job has ended."""
        if self._running and self._running.ended and self._running.interruptible:
            raise Cancelled

    def stop(self) -> None:
        self._reports.put(None)
        self._control_thread.join()
        self._spill_thread.stop()

    def _route(self) -> None:
        with contextlib.ExitStack() as stack:
            for thing in (self._control, self._reports, self._receiver):
                if thing:
                    stack.callback(thing.close)
            while True:
                self._poller.poll()
                for report in self._reports.drain():
                    if report is None:
                        return
                    self._control.send(wire.encode(report))
                for (data,) in waiting_messages(self._control):
                    self._obey(wire.decode(data))
                if self._receiver:
                    self._receiver.receive(self._keep)

    def _obey(self, message: wire.Message) -> None:
        match message:
            case StartJob():
                self._start(message)
            case RunAttempt(attempt):
                job = self._jobs[attempt.job]
                self._work.put((job, partial(run_map_task, job, message, self._spill_thread)))
            case Commit(attempt):
                reducing = self._reducing[attempt.job]
                spills = reducing.ledger.commit(attempt)
                self._work.put(
                    (self._jobs[attempt.job], partial(reducing.task.fold, message, spills))
                )
            case Extract(number):
                task = self._reducing[number].task
                self._work.put((self._jobs[number], partial(task.extract, message)))
            case EndJob(number):
                self._reducing.pop(number, None)
                job = self._jobs.pop(number)
                job.ended = True
                if job.interruptible:
                    self._on_end()

    def _start(self, start: StartJob) -> None:
        self._jobs[start.job] = job = Job(start, self._courier, self._reports.put)
        if start.partitions:
            self._reducing[start.job] = _Reducing(Ledger(start.epoch), ReduceTask(job, self._store))
            self._reports.put(Ready(start.job))

    def _keep(self, name: SpillName, blocks: list[bytes]) -> None:
        reducing = self._reducing.get(name.attempt.job)
        if reducing and reducing.ledger.wants(name):
            with self._jobs[name.attempt.job].guarded():
                reducing.ledger.add(name, self._store.put(blocks))
