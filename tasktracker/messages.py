"""The control messages between the JobTracker and its workers."""

from dataclasses import dataclass

from spill.names import Attempt
from spill.wire import Message

Position = tuple[int, ...] | None
"""A place in a unit, which only the source understands. None is its start."""


# From the JobTracker


@dataclass(frozen=True)
class StartJob(Message):
    job: int
    epoch: int
    map_program: bytes | None
    reduce_program: bytes | None
    partitions: tuple[int, ...]
    """Those that this worker reduces."""
    reducers: tuple[str, ...]
    """The address of every partition's reducer."""
    blocking: bool


@dataclass(frozen=True)
class RunAttempt(Message):
    attempt: Attempt
    position: Position


@dataclass(frozen=True)
class Commit(Message):
    """An entry of the commit log. `ends_unit` is false while the task's chain goes on."""

    attempt: Attempt
    share: float
    ends_unit: bool


@dataclass(frozen=True)
class Extract(Message):
    """Report on the commits before this message. Every reducer has had the same ones."""

    job: int
    cut: int
    final: bool


@dataclass(frozen=True)
class EndJob(Message):
    job: int


# From a worker


@dataclass(frozen=True)
class Hello(Message):
    maps: bool
    address: str | None
    """Where it takes spills, if it reduces."""


@dataclass(frozen=True)
class Ready(Message):
    """The worker will keep this job's spills from now on."""

    job: int


@dataclass(frozen=True)
class Continues(Message):
    """The attempt has read its input, so the next task of its chain can start."""

    attempt: Attempt
    position: Position


@dataclass(frozen=True)
class Mapped(Message):
    """The task thread is free, though spills may still wait for a reducer."""

    attempt: Attempt


@dataclass(frozen=True)
class Delivered(Message):
    """Every spill of the attempt is acknowledged, so it may commit."""

    commit: Commit
    counters: dict[str, int]


@dataclass(frozen=True)
class Extracted(Message):
    job: int
    cut: int
    partition: int
    result: bytes
    counters: dict[str, int]
    seconds: float


@dataclass(frozen=True)
class Failed(Message):
    job: int
    error: bytes
