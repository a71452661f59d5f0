"""Checking, before a job starts, that workers on other machines see the client's files."""

import functools
import uuid
from collections.abc import Sequence
from pathlib import Path

from hop.sources.files import File
from jobtracker.pools import Pool
from spill.errors import HopError, without_secrets, writing
from spill.places import is_url

_MOST_TRIED = 20
_CURE = "Put it on a filesystem that all machines have at that path, or at a URL such as s3://"


def check_inputs(pool: Pool, files: Sequence[File]) -> None:
    if pool.is_remote and (files := [file for file in files if not file.is_copy]):
        some = files[:: 1 + len(files) // _MOST_TRIED]
        pool.check_everywhere(functools.partial(_open, some))


def check_folder(pool: Pool, folder: Path, name: Path) -> None:
    """The client has made the folder, which the user knows by this name."""
    if not pool.is_remote or Path(str(folder)).is_relative_to(pool.scratch.path):
        return
    with writing(name):
        (probe := folder / f".probe-{uuid.uuid4().hex}").write_bytes(b"")
    try:
        pool.check_everywhere(functools.partial(_find, probe, name))
    finally:
        with writing(name):
            probe.unlink()


def _open(files: Sequence[File]) -> None:
    for file in files:
        try:
            with file.open() as opened:
                opened.read(0, 1)
        except HopError:
            if is_url(file.path):
                raise
            raise HopError(f"{file.name} is missing or is not the client's file. {_CURE}") from None


def _find(probe: Path, name: Path) -> None:
    with writing(name):
        if not probe.exists():
            cure = "Check its credentials" if is_url(name) else _CURE
            raise HopError(
                without_secrets(f"{name} is not the folder that the client sees. {cure}")
            )
