"""How tasks, attempts and spills are named."""

from dataclasses import dataclass

from spill.wire import Message


@dataclass(frozen=True, order=True)
class Task(Message):
    """Input is cut into units. One that can only be read from its start is a chain of links."""

    unit: int
    link: int = 0


@dataclass(frozen=True)
class Attempt(Message):
    job: int
    epoch: int
    task: Task
    number: int


@dataclass(frozen=True)
class SpillName(Message):
    """One partition of an attempt's spills `first` to `last`, which differ once merged."""

    attempt: Attempt
    first: int
    last: int
    partition: int
    block: int = 0
    """A large spill travels in pieces, each named by its first block."""
