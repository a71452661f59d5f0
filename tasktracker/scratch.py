"""A run's private folder, which outlives neither the run nor, if all was killed, the next one."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import uuid
from pathlib import Path

_PREFIX = "hop-run-"
_MAX_SOCKET_FOLDER = 80  # an ipc path holds about 100 bytes


class Scratch:
    """Its owner holds a lock on the folder, which is how a sweep knows that it is in use."""

    def __init__(self) -> None:
        _sweep()
        self.path, self._lock = _make_locked_folder()
        self.sockets = self.path
        if len(bytes(self.path)) > _MAX_SOCKET_FOLDER:
            self.sockets = self.adopt(Path("/tmp", f"hop-sockets-{uuid.uuid4().hex}"))
            self.sockets.mkdir(mode=0o700)

    def adopt(self, folder: Path) -> Path:
        """Have a folder elsewhere removed with this one, if it is still there then."""
        (self.path / f"adopted-{uuid.uuid4().hex}").symlink_to(folder)
        return folder

    def close(self) -> None:
        remove(self.path)
        os.close(self._lock)


def remove(scratch: Path) -> None:
    for link in scratch.glob("adopted-*"):
        with contextlib.suppress(OSError):
            shutil.rmtree(link.readlink(), ignore_errors=True)
    shutil.rmtree(scratch, ignore_errors=True)


def _make_locked_folder() -> tuple[Path, int]:
    # It takes its name only when locked, or another run's sweep could remove it first.
    made = Path(tempfile.mkdtemp(prefix="hop-new-"))
    lock = os.open(made, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    return made.rename(made.with_name(_PREFIX + uuid.uuid4().hex[:12])), lock


def _sweep() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # in use, someone else's, or just removed
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                status = os.fstat(lock)
                # Links in a folder that others can write could point at anything of ours.
                if status.st_uid == os.getuid() and not status.st_mode & 0o077:
                    remove(folder)
            finally:
                os.close(lock)
