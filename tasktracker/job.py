"""One epoch of one job, as the threads of one worker share it."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from spill.errors import DamagedSpill, HopError
from spill.names import Attempt
from spill.wire import Message
from tasktracker.messages import AttemptFailed, Failed, StartJob
from tasktracker.protocols import MapProgram
from tasktracker.shipping import Courier


class Cancelled(BaseException):
    """Unwinds work that is no longer wanted. A user's `except Exception` lets it pass."""


@dataclass(eq=False)
class Job:
    start: StartJob
    courier: Courier
    report: Callable[[Message], None]
    ended: bool = False
    abandoned: set[Attempt] = field(default_factory=set)
    _in_user_code: tuple[Attempt | None] | None = None

    @functools.cached_property
    def map_program(self) -> MapProgram:
        """Unpacked by the task thread, since that may import the user's modules."""
        assert self.start.map_program
        program: MapProgram = self.courier.unpack(self.start.map_program)
        return program

    def wants(self, attempt: Attempt | None) -> bool:
        return not self.ended and attempt not in self.abandoned

    @property
    def is_wasting_time(self) -> bool:
        """Whether the task thread is in a user's function whose result nobody wants."""
        running = self._in_user_code
        return running is not None and not self.wants(*running)

    @contextlib.contextmanager
    def guarded(self, attempt: Attempt | None = None) -> Iterator[None]:
        """Turn an exception into the failure of the attempt, or else of the job."""
        try:
            yield
        except Cancelled:
            pass
        except (Exception, SystemExit) as cause:
            self.fail(attempt, _explain(cause))

    def fail(self, attempt: Attempt | None, error: HopError) -> None:
        start, packed = self.start, self.courier.pack(error)
        if attempt:
            self.abandoned.add(attempt)
            self.report(AttemptFailed(attempt, packed, error.may_pass))
        else:
            self.ended = True
            self.report(Failed(start.job, start.epoch, packed, isinstance(error, DamagedSpill)))

    @contextlib.contextmanager
    def user_code(self, attempt: Attempt | None = None) -> Iterator[None]:
        """A stretch of the task thread that holds no state of the worker's, so may be cut short."""
        self._in_user_code = (attempt,)
        try:
            if not self.wants(attempt):
                raise Cancelled
            yield
        finally:
            self._in_user_code = None


def _explain(error: BaseException) -> HopError:
    if isinstance(error, HopError):
        return error
    explained = HopError(f"a worker failed:\n{''.join(traceback.format_exception(error))}".strip())
    explained.__cause__, explained.may_pass = error, True
    return explained
