"""One worker inside the client's process, whose task thread is the client's own."""

import os
import threading
import time
from collections.abc import Callable

from jobtracker.events import Event
from jobtracker.pools import Pool
from spill.store import Store
from tasktracker.scratch import Scratch
from tasktracker.shipping import ByReference
from tasktracker.worker import Surroundings, TaskTracker


class InlinePool(Pool):
    mappers = reducers = 1
    place = "inproc://jobtracker"

    def __init__(self, store_bytes: int) -> None:
        self.scratch = Scratch()
        self.pids = {"inline": os.getpid()}
        self._store = Store(self.scratch.path, store_bytes)
        self.courier = ByReference()
        self._working = threading.RLock()  # several client threads take turns

    def start(self, jobtracker: str, notify: Callable[[Event], None]) -> None:
        surroundings = Surroundings(jobtracker, self.network, self._store, self.courier)
        self._worker = TaskTracker("inline", True, "inproc://reducer", surroundings)

    def kill(self, worker: str) -> None:
        raise AssertionError("the client's own thread is never given up")

    replace = kill

    def wait(self, event: threading.Event, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not event.is_set() and (left := deadline - time.monotonic()) > 0:
            with self._working:
                self._worker.work(0 if event.is_set() else left)

    def wake(self) -> None:
        self._worker.wake()

    def close(self) -> None:
        self._worker.stop()
        super().close()
