"""One worker inside the client's process, whose task thread is the client's own."""

import threading
import time
from collections.abc import Callable

from spill.sockets import Context
from tasktracker.messages import Hello
from tasktracker.scratch import Scratch
from tasktracker.shipping import ByReference
from tasktracker.worker import TaskTracker

_GLANCE = 0.001


class InlinePool:
    mappers = reducers = 1
    address = "inproc://jobtracker"

    def __init__(self) -> None:
        self.scratch = Scratch()
        self.courier = ByReference()
        self._working = threading.RLock()  # several client threads take turns

    def start(self, context: Context, on_loss: Callable[[str], None]) -> None:
        hello = Hello(maps=True, address="inproc://reducer")
        self._worker = TaskTracker(
            "inline", hello, self.address, context, self.scratch.path, self.courier
        )

    def wait(self, event: threading.Event, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not event.is_set() and time.monotonic() < deadline:
            with self._working:
                self._worker.work(_GLANCE)

    def close(self) -> None:
        self._worker.stop()
        self.scratch.close()
