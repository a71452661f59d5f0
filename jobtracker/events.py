"""What goes into the JobTracker's state machine besides workers' messages, and what comes out."""

from dataclasses import dataclass

from spill.wire import Message


@dataclass(frozen=True)
class Cadence:
    """How often to take a snapshot: every so many seconds, or every so much of the input."""

    seconds: float | None = None
    share: float | None = None
    effort: float = 0.08
    """Timed snapshots may take this share of the job's time."""
    first_units: int = 1
    """The first timed snapshot is worth taking at once when this many units are in."""


@dataclass(frozen=True)
class JobSpec:
    map_program: bytes
    reduce_program: bytes
    units: int
    partitions: int
    blocking: bool = False
    cadence: Cadence | None = None
    unordered_units: int = 0
    """The first units commit as they finish. The rest commit in order."""
    sampled: bool = False
    """Whether to hold dispatch close to the log, so that early snapshots come early."""
    shared_chains: bool = False
    """Whether an idle worker may take up another's chain, at the price of skipping to its place."""


@dataclass(frozen=True)
class Submit:
    job: int
    spec: JobSpec


@dataclass(frozen=True)
class Cancel:
    job: int


@dataclass(frozen=True)
class Heard:
    worker: str
    message: Message


@dataclass(frozen=True)
class Lost:
    """The pool has lost a worker. `reason` is for the user."""

    reason: str


@dataclass(frozen=True)
class Tick:
    """Time has passed."""


Event = Submit | Cancel | Heard | Lost | Tick


@dataclass(frozen=True)
class Cut:
    """A prefix of the commit log, and what every reducer made of it."""

    progress: float
    units: int
    final: bool
    counters: dict[str, int]
    results: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class Progress:
    share: float


@dataclass(frozen=True)
class Failure:
    error: bytes | str
    """A worker's packed exception, or a message."""


Update = Cut | Progress | Failure


@dataclass(frozen=True)
class Send:
    worker: str
    message: Message


@dataclass(frozen=True)
class Report:
    job: int
    update: Update


Command = Send | Report
