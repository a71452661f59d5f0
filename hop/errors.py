"""Telling a user which function failed, on which record, and where that record came from."""

import os
import reprlib
import traceback
from typing import Self

import tasktracker
from spill.errors import HopError

_OURS = tuple(os.path.dirname(each) + os.sep for each in (__file__, tasktracker.__file__))
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 200
_brief.maxdict = _brief.maxtuple = 12

USER_FAULTS = (Exception, SystemExit)


def brief(value: object) -> str:
    return _brief.repr(value)


class FunctionError(HopError):
    """A user's function raised. Under `cluster="inline"`, `__cause__` is that exception."""

    may_pass = True

    @classmethod
    def of(cls, role: str, cause: BaseException, *places: str) -> Self:
        frames = cause.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(_OURS):
            frames = frames.tb_next
        lines = [f"{role} failed", *(f"  {place}" for place in places)]
        trace = "".join(traceback.format_exception(type(cause), cause, frames))
        error = cls("\n".join([*lines, trace.rstrip()]))
        error.__cause__ = cause
        return error.with_traceback(frames)  # so that a post-mortem debugger lands there


class StepFailed(Exception):
    """A step failed on one row of its batch, or on the whole. `Steps` traces that to the input."""

    def __init__(self, role: str, cause: BaseException, row: int | None = None) -> None:
        self.role, self.cause, self.row = role, cause, row


def name_function(role: str, function: object) -> str:
    name = getattr(function, "__name__", "<lambda>")
    return f"the {role}" if name in ("<lambda>", role) else f"the {role} {name}"


def check_callable(required: bool, **functions: object) -> None:
    for role, function in functions.items():
        if not callable(function) and (required or function is not None):
            raise HopError(f"{role} must be a function, not {brief(function)}")


def check_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise HopError(f"{name} must be {' or '.join(map(repr, choices))}, not {brief(value)}")


def check_share(name: str, value: object, least: float, most: float) -> None:
    if not isinstance(value, int | float) or not least <= value <= most:
        raise HopError(f"{name} must be a number from {least} to {most}, not {brief(value)}")


def check_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise HopError(f"{name} must be a whole number, {least} or more, not {brief(value)}")
