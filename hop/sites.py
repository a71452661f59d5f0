"""Putting a finished result in place: by one rename on a disk, and under a marker on a store."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hop.sources.files import INCOMPLETE
from hop.sources.prefetch import prefetched
from spill.errors import HopError, writing
from spill.places import is_url, make_folder
from tasktracker.scratch import Scratch

_SUCCESS, _DRAFT = "_SUCCESS", ".hop-"
_COPIES_AT_ONCE = 16


@dataclass(frozen=True)
class _OnDisk:
    target: Path

    def is_taken(self) -> bool:
        return os.path.lexists(self.target)

    @contextlib.contextmanager
    def hidden_folder(self, scratch: Scratch) -> Iterator[Path]:
        hidden = scratch.adopt(self.target.with_name(_draft_name()))
        try:
            with writing(self.target):
                hidden.mkdir(parents=True)
            yield hidden
        finally:
            shutil.rmtree(hidden, ignore_errors=True)

    def publish(self, hidden: Path, parts: Mapping[str, Path], is_exact: bool) -> None:
        (complete := hidden / "complete").mkdir()
        for name, path in parts.items():
            path.rename(complete / name)
        if is_exact:
            (complete / _SUCCESS).touch()
        if self.is_taken():
            self.target.rename(hidden / "replaced")
        complete.rename(self.target)


@dataclass(frozen=True)
class _OnStore:
    """Objects are copied one by one. Until the last is, the marker keeps HOP's readers out."""

    target: Any

    def is_taken(self) -> bool:
        with writing(self.target):
            return bool(self._published())

    @contextlib.contextmanager
    def hidden_folder(self, scratch: Scratch) -> Iterator[Path]:
        make_folder(hidden := self.target / _draft_name())
        try:
            yield hidden
        finally:
            with contextlib.suppress(HopError), writing(hidden):
                hidden.fs.rm(hidden.path, recursive=True)

    def publish(self, hidden: Any, parts: Mapping[str, Any], is_exact: bool) -> None:
        store, marker = self.target.fs, self.target / INCOMPLETE
        marker.write_bytes(b"")
        (self.target / _SUCCESS).unlink(missing_ok=True)
        # With the old result go the drafts that killed runs left.
        old = [path for path in self._objects() if not path.startswith((marker.path, hidden.path))]
        for _ in prefetched(store.rm_file, old, _COPIES_AT_ONCE):
            pass
        copies = [
            (path, (self.target / name).path + path.removeprefix(part.path))
            for name, part in parts.items()
            for path in store.find(part.path)
        ]
        for folder in {os.path.dirname(target) for _source, target in copies}:
            store.makedirs(folder, exist_ok=True)
        for _ in prefetched(lambda pair: store.cp_file(*pair), copies, _COPIES_AT_ONCE):
            pass
        marker.unlink()
        if is_exact:
            (self.target / _SUCCESS).write_bytes(b"")

    def _objects(self) -> list[str]:
        return list(self.target.fs.find(self.target.path))

    def _published(self) -> list[str]:
        drafts = (self.target / _DRAFT).path
        return [
            path for path in self._objects() if not (path.startswith(drafts) or path[-1] == "/")
        ]


def site_of(destination: Path) -> _OnDisk | _OnStore:
    return _OnStore(destination) if is_url(destination) else _OnDisk(destination.resolve())


def _draft_name() -> str:
    return f"{_DRAFT}{uuid.uuid4().hex[:12]}"
