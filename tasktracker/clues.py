"""Finding the record that kills a worker.

A watched worker leaves a digest of each record in memory that its parent shares. The attempt after
its death raises an error at that record, so the usual error says where the record came from.
"""

import contextlib
import hashlib
import mmap
import reprlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from tasktracker.messages import Watch

_BYTES = 7


class Clue:
    """A number that outlives a forked process. Zero says that no user's function was running."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _BYTES)

    def read(self) -> int:
        return int.from_bytes(self._memory[:])

    def write(self, number: int) -> None:
        self._memory[:] = number.to_bytes(_BYTES)


class KillsItsWorker(Exception):
    pass


_watching: ContextVar[tuple[Watch, Clue] | None] = ContextVar("watching", default=None)


@contextlib.contextmanager
def watching(watch: Watch | None, clue: Clue) -> Iterator[None]:
    token = _watching.set((watch, clue) if watch else None)
    try:
        yield
    finally:
        _watching.reset(token)
        clue.write(0)


def watched(function: Callable[..., Any]) -> Callable[..., Any]:
    """A user's function whose first argument is a record or a key. Mostly, the function itself."""
    if (current := _watching.get()) is None:
        return function
    watch, clue = current

    def results(generator: Iterator[Any]) -> Iterator[Any]:
        number = clue.read()
        for result in generator:
            yield result
            clue.write(number)  # a later step may have run meanwhile
        clue.write(0)

    def call(record: Any, *more: Any) -> Any:
        if (number := _digest(record)) == watch.accused:
            raise KillsItsWorker(
                f"every worker that took this on died, and the last {watch.fate}. Look for a crash "
                "in native code, a call to exit or too much memory used, or leave it out"
            )
        clue.write(number)
        if isinstance(result := function(record, *more), Iterator):
            return results(result)
        clue.write(0)
        return result

    return call


def _digest(record: object) -> int:
    text = record if isinstance(record, str) else _FULL.repr(record)
    return int.from_bytes(hashlib.blake2b(ascii(text).encode(), digest_size=_BYTES).digest())


_FULL = reprlib.Repr()  # unlike `repr`, it sorts sets and survives a broken `__repr__`
_FULL.maxdict = _FULL.maxlist = _FULL.maxtuple = _FULL.maxstring = _FULL.maxother = 10_000
