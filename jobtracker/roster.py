"""The workers: what each is doing, and whether it is well."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from spill.names import Attempt
from tasktracker.messages import HEARTBEAT_SECONDS, Hello

SUSPICION_SECONDS = 10.0
QUIET_SECONDS = 6 * HEARTBEAT_SECONDS
"""A worker that is silent for this long is suspected, though not yet given up."""


@dataclass
class Worker:
    name: str
    last_heard: float
    hello: Hello | None = None
    queue: list[Attempt] = field(default_factory=list)
    """The attempts that its task thread has yet to get through."""
    busy_since: float = 0.0
    """When it began the first of them."""
    unwanted_since: float = math.inf
    """When it was told to leave that one."""
    suspected_until: float = -math.inf
    condemned: str | None = None
    """Why it is being killed."""
    retiring: bool = False
    tasks_done: int = 0
    seconds_busy: float = 0.0

    @property
    def maps(self) -> bool:
        return bool(self.hello and self.hello.maps)

    def is_suspect(self, now: float) -> bool:
        is_quiet = now - self.last_heard > QUIET_SECONDS
        return is_quiet or now < self.suspected_until or self.condemned is not None

    def take(self, attempt: Attempt, now: float) -> None:
        self.busy_since = self.busy_since if self.queue else now
        self.queue.append(attempt)

    def mapped(self, attempt: Attempt, now: float) -> float:
        """The seconds that it took."""
        self.queue.remove(attempt)
        began, self.busy_since, self.unwanted_since = self.busy_since, now, math.inf
        self.tasks_done += 1
        self.seconds_busy += now - began
        return now - began


class Roster:
    def __init__(self, mappers: int, reducers: int, timeout: float) -> None:
        self.wanted_mappers, self.wanted_reducers = mappers, reducers
        self._timeout = timeout
        self.workers: dict[str, Worker] = {}
        self._gone: set[str] = set()

    @property
    def mappers(self) -> list[Worker]:
        return [each for each in self.workers.values() if each.maps]

    def activity(self, now: float) -> dict[str, tuple[int, float]]:
        """The tasks that each mapper has done, and the seconds for which it has had one."""
        return {
            each.name: (
                each.tasks_done,
                each.seconds_busy + (now - each.busy_since) * bool(each.queue),
            )
            for each in self.mappers
        }

    @property
    def reducers(self) -> dict[str, str]:
        """Their addresses."""
        hellos = ((name, each.hello) for name, each in self.workers.items())
        return {name: hello.address for name, hello in hellos if hello and hello.address}

    def heard_from(self, name: str, now: float) -> Worker | None:
        """None for a worker that was given up, whose late messages count for nothing."""
        if name in self._gone:
            return None
        worker = self.workers.get(name) or self.workers.setdefault(name, Worker(name, now))
        worker.last_heard = now
        return worker

    def remove(self, name: str) -> None:
        self._gone.add(name)
        del self.workers[name]

    def condemn(self, now: float) -> Iterator[Worker]:
        """Those that are newly found to be hung."""
        for worker in self.workers.values():
            if worker.condemned:
                continue
            if now - worker.last_heard > self._timeout:
                worker.condemned = f"sent no heartbeat and did no work for {self._timeout:g} s"
            elif now - worker.unwanted_since > self._timeout:
                worker.condemned = "would not leave a task that had ended"
            if worker.condemned:
                yield worker
