"""Starting and stopping the JobTracker and its workers."""

from __future__ import annotations

import atexit
import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Self, Unpack

from hop.settings import Options, Settings
from jobtracker.pools import Pool
from jobtracker.pools.local import LocalPool
from spill.errors import HopError

if TYPE_CHECKING:
    from jobtracker.tracker import JobTracker

_PRELOAD = ("hop.screening", "hop.sources.tables.inputs", "llvmlite.binding")
_current: ContextVar[Session | None] = ContextVar("session", default=None)


class Session:
    """Keeps workers warm for the plans that run inside its `with` block.

    Its keywords are the defaults of those runs.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        self.settings = Settings().but(**options)
        self._tracker: JobTracker | None = None

    def __enter__(self) -> Self:
        if self._tracker:
            raise HopError("this Session is already open")
        self._stack = contextlib.ExitStack()
        self._tracker = self._stack.enter_context(_started(self.settings))
        self._stack.callback(_current.set, _current.get())
        _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._tracker = None
        self._stack.close()


def resolve(options: Options) -> tuple[Settings, contextlib.AbstractContextManager[JobTracker]]:
    """A run's settings, and the open Session's JobTracker or else one that starts for this run."""
    session = _current.get()
    settings = (session.settings if session else Settings()).but(**options)
    if session and session._tracker and _pool_of(session.settings) == _pool_of(settings):
        return settings, contextlib.nullcontext(session._tracker)
    return settings, _started(settings)


def _pool_of(settings: Settings) -> tuple[str, int]:
    return settings.cluster, settings.workers


@contextlib.contextmanager
def _started(settings: Settings) -> Iterator[JobTracker]:
    # Imports come after the launcher has started, so that its own run at the same time.
    pool: Pool
    if settings.cluster == "local":
        pool = LocalPool(settings.workers, preload=_PRELOAD)
    else:
        from jobtracker.pools.inline import InlinePool

        pool = InlinePool()
    from jobtracker.tracker import JobTracker

    tracker = JobTracker(pool)
    atexit.register(tracker.close)  # a script may end while it holds unfinished snapshots
    try:
        yield tracker
    finally:
        atexit.unregister(tracker.close)
        tracker.close()
