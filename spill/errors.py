"""The base of every error that HOP raises."""

import contextlib
import errno
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

_URL = re.compile(r"""://[^\s'"]*[^\s'".,:)]""")
_SECRETS = re.compile(r"(?<=://)[^/]*:[^/]*@|\?.*=.*")


class HopError(Exception):
    """Something a user can mend. The message names the place and the cure."""

    may_pass = False
    """Whether another attempt might not meet it."""


class Damaged(HopError):
    """Stored bytes do not match their checksum."""


class DamagedSpill(Damaged):
    may_pass = True


def without_secrets(text: str) -> str:
    """A password or a signed query in a URL is never shown."""
    return _URL.sub(lambda url: _SECRETS.sub("", url[0]), text)


def is_disk_full(error: BaseException) -> bool:
    """Polars passes on the system's words, but not its number."""
    full = (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "errno", None) in full or any(
        f"(os error {number})" in str(error) for number in full
    )


def is_storage_error(error: BaseException) -> bool:
    """Each store's client has exceptions of its own, so this goes by where it was raised."""
    files = (frame.f_code.co_filename for frame, _line in traceback.walk_tb(error.__traceback__))
    return any("/fsspec/" in file for file in files)


@contextlib.contextmanager
def writing(place: object, cure: str = "Free some space, or choose another disk") -> Iterator[None]:
    try:
        yield
    except HopError:
        raise
    except Exception as error:
        if is_disk_full(error):
            raise HopError(f"the disk that holds {place} is full. {cure}") from None
        if isinstance(error, OSError) or is_storage_error(error):
            why = getattr(error, "strerror", None) or error
            failure = HopError(without_secrets(f"cannot write to {place}: {why}"))
            failure.may_pass = "://" in str(place)
            raise failure from None
        raise


def writing_scratch(folder: Path) -> contextlib.AbstractContextManager[None]:
    return writing(folder, "Free some space, or point TMPDIR at a larger disk")
