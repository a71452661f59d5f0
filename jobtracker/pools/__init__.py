"""Where workers come from."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from jobtracker.events import Event
    from spill.sockets import Context
    from tasktracker.scratch import Scratch
    from tasktracker.shipping import Courier


class Pool(Protocol):
    mappers: int
    reducers: int
    address: str
    """Where its workers look for the JobTracker."""
    scratch: Scratch
    pids: dict[str, int]
    """Of the workers that are running, by name."""

    @property
    def courier(self) -> Courier: ...

    def start(self, context: Context, notify: Callable[[Event], None]) -> None:
        """Start the workers, now that the JobTracker listens."""

    def kill(self, worker: str) -> None: ...

    def replace(self, worker: str) -> None: ...

    def wait(self, event: threading.Event, timeout: float) -> None:
        """Spend the client's thread until the event is set or the time is up."""

    def wake(self) -> None:
        """An event that `wait` may be waiting for has been set."""

    def close(self) -> None:
        """Stop the workers and remove their files."""
