"""The base of every error that HOP raises."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path


class HopError(Exception):
    """Something a user can mend. The message names the place and the cure."""

    may_pass = False
    """Whether another attempt might not meet it."""


class Damaged(HopError):
    """Stored bytes do not match their checksum."""


class DamagedSpill(Damaged):
    may_pass = True


def is_disk_full(error: BaseException) -> bool:
    """Polars passes on the system's words, but not its number."""
    full = (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "errno", None) in full or any(
        f"(os error {number})" in str(error) for number in full
    )


@contextlib.contextmanager
def writing(place: object, cure: str = "Free some space, or choose another disk") -> Iterator[None]:
    try:
        yield
    except HopError:
        raise
    except Exception as error:
        if is_disk_full(error):
            raise HopError(f"the disk that holds {place} is full. {cure}") from None
        if isinstance(error, OSError):
            raise HopError(f"cannot write to {place}: {error.strerror or error}") from None
        raise


def writing_scratch(folder: Path) -> contextlib.AbstractContextManager[None]:
    return writing(folder, "Free some space, or point TMPDIR at a larger disk")
