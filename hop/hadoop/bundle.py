"""The files that travel with a job, and the folder in which each of its commands runs."""

import contextlib
import io
import os
import tarfile
import tempfile
import uuid
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from spill.errors import HopError, without_secrets, writing_scratch
from spill.places import locate
from tasktracker.context import once_per_worker, scratch

MOST_BYTES = 256 << 20
"""Of all of a job's files together. Each worker is sent them, and holds them in memory."""


class Upload(NamedTuple):
    """A file or a folder, and what tasks know it as."""

    path: str
    name: str
    is_archive: bool = False

    @classmethod
    def parse(cls, text: str, is_archive: bool = False) -> Self:
        path, _, name = text.partition("#")
        return cls(path, name or os.path.basename(path.rstrip("/")), is_archive)


class _File(NamedTuple):
    name: str
    data: bytes
    is_archive: bool


@dataclass(frozen=True)
class Bundle:
    files: tuple[_File, ...]
    home: str | None = field(default=None, compare=False)
    """The client's folder, if commands are to run there on the workers that can see it."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)

    @classmethod
    def of(cls, uploads: Iterable[Upload], home: str | None = None) -> Self:
        named: dict[str, Upload] = {}
        for upload in uploads:
            _check_name(upload, named.setdefault(upload.name, upload))
        files, room = [], MOST_BYTES
        for upload in named.values():
            for file in _read(upload, room):
                files.append(file)
                room -= len(file.data)
        return cls(tuple(files), home)

    @contextlib.contextmanager
    def working_folder(self) -> Iterator[Path]:
        """A task's own, with links to the worker's one copy of the files."""
        if self.home and os.path.isdir(self.home):
            yield Path(self.home)
            return
        unpacked, root = once_per_worker(self.token, self._unpack), scratch.get()
        with tempfile.TemporaryDirectory("", "task-", root, ignore_cleanup_errors=True) as folder:
            for each in unpacked.iterdir():
                Path(folder, each.name).symlink_to(each)
            yield Path(folder)

    def _unpack(self) -> Path:
        with writing_scratch(scratch.get()):
            folder = Path(tempfile.mkdtemp(prefix="files-", dir=scratch.get()))
            for name, data, is_archive in self.files:
                (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
                if is_archive:
                    _extract(name, data, path)
                else:
                    path.write_bytes(data)
                    path.chmod(0o500)
        return folder


def _check_name(upload: Upload, namesake: Upload) -> None:
    path, name, _is_archive = upload
    if os.path.isabs(name) or {"", ".."} & {*name.split("/")} or name == ".":
        raise HopError(
            f"{without_secrets(path)} cannot be shipped as {name!r}. Put a plain name after a #"
        )
    if os.path.realpath(namesake.path) != os.path.realpath(path):
        raise HopError(
            f"{without_secrets(namesake.path)} and {without_secrets(path)} would both be shipped "
            f"as {name}. Give one another name, after a #"
        )


def _read(upload: Upload, room: int) -> Iterator[_File]:
    shown, root = without_secrets(upload.path), locate(upload.path)
    try:
        is_folder = root.is_dir()
        paths = sorted(each for each in root.rglob("*") if each.is_file()) if is_folder else [root]
        if sum(path.stat().st_size for path in paths) > room:
            raise HopError(
                f"with {shown}, the shipped files pass {MOST_BYTES >> 20}MB. Put large ones where "
                "every worker can read them, and name them by their full paths"
            )
        for path in paths:
            name = f"{upload.name}/{path.relative_to(root)}" if is_folder else upload.name
            yield _File(name, path.read_bytes(), upload.is_archive and not is_folder)
    except OSError as error:
        why = without_secrets(error.strerror or str(error))
        raise HopError(f"cannot ship {shown}: {why}. Check the path") from None


def _extract(name: str, data: bytes, folder: Path) -> None:
    folder.mkdir()
    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as zipped:
                for member in zipped.infolist():
                    os.chmod(zipped.extract(member, folder), 0o700)
        else:
            with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                # Unlike "data", this lets a virtual environment keep its link to Python.
                tar.extractall(folder, filter="tar")
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        why = str(error).splitlines()[0].rstrip(":")
        raise HopError(
            f"cannot unpack the archive {name}: {why}. It must be a sound zip, jar or tar file"
        ) from None
