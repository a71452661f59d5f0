"""One job, as the threads of one worker share it."""

import contextlib
import errno
import functools
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from spill.errors import HopError
from spill.wire import Message
from tasktracker.messages import Failed, StartJob
from tasktracker.protocols import MapProgram
from tasktracker.shipping import Courier


class Cancelled(BaseException):
    """Unwinds work for a job that has ended. A user's `except Exception` lets it pass."""


@dataclass(eq=False)
class Job:
    start: StartJob
    courier: Courier
    report: Callable[[Message], None]
    ended: bool = False
    interruptible: bool = False

    @functools.cached_property
    def map_program(self) -> MapProgram:
        """Unpacked by the task thread, since that may import the user's modules."""
        assert self.start.map_program
        program: MapProgram = self.courier.unpack(self.start.map_program)
        return program

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn an exception into the job's failure."""
        try:
            yield
        except Cancelled:
            pass
        except (Exception, SystemExit) as error:
            self.ended = True
            self.report(Failed(self.start.job, self.courier.pack(_explain(error))))

    @contextlib.contextmanager
    def user_code(self) -> Iterator[None]:
        """A stretch of the task thread that holds no state of the worker's, so may be cut short."""
        if self.ended:
            raise Cancelled
        self.interruptible = True
        try:
            yield
        finally:
            self.interruptible = False


def _explain(error: BaseException) -> HopError:
    if isinstance(error, HopError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return HopError("the disk is full. Free some space, or point TMPDIR at a larger disk")
    explained = HopError(f"a worker failed:\n{''.join(traceback.format_exception(error))}".strip())
    explained.__cause__ = error
    return explained
