"""`write`: part files go to a hidden folder, which takes the destination's name when complete."""

import contextlib
import fnmatch
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from hop.formats import FORMATS, Format
from hop.sources.files import STDIN, is_pattern, split_pattern
from spill.errors import HopError, writing
from spill.line_runs import Text
from tasktracker.scratch import Scratch


class PartFile(NamedTuple):
    """Each try at a part has a path of its own, as a worker that was given up may write on."""

    path: Path
    name: str
    rows: int


@dataclass(frozen=True)
class ToParts:
    folder: Path
    destination: "Destination"
    blank: pl.DataFrame
    """No rows, so that an empty part file still has its header or schema."""

    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> PartFile:
        rows = 0

        def counted() -> Iterator[pl.DataFrame]:
            nonlocal rows
            for batch in batches:
                rows += batch.height
                yield batch
            if not rows:
                yield self.blank

        with self._new_file() as file:
            self.destination.file_format.write(counted(), file)
        return self._part(file, partition, rows)

    def write_text(self, texts: Iterable[Text], partition: int) -> PartFile:
        """For rows that are already in this format."""
        rows = 0
        with self._new_file() as file:
            for text in texts:
                file.write(text.data)
                rows += text.lines
        return self._part(file, partition, rows)

    @contextlib.contextmanager
    def _new_file(self) -> Iterator[BinaryIO]:
        with writing(self.destination.path), open(self.folder / uuid.uuid4().hex, "wb") as file:
            yield file

    def _part(self, file: BinaryIO, partition: int, rows: int) -> PartFile:
        suffix = self.destination.file_format.suffix
        return PartFile(Path(file.name), f"part-{partition:05}{suffix}", rows)


@dataclass(frozen=True)
class Destination:
    path: Path
    file_format: Format
    overwrite: bool

    @classmethod
    def choose(
        cls, path: Path, format_name: str | None, default: str, overwrite: bool
    ) -> "Destination":
        by_suffix = {each.suffix: name for name, each in FORMATS.items()}
        format_name = format_name or by_suffix.get(path.suffix.lower(), default)
        if format_name not in FORMATS:
            raise HopError(f"format must be one of {', '.join(FORMATS)}, not {format_name!r}")
        return cls(path, FORMATS[format_name], overwrite)

    def check(self, inputs: Sequence[str]) -> None:
        check_apart(self.path, inputs)
        if Path.cwd().is_relative_to(self.path.resolve()):
            raise HopError(f"cannot replace {self.path}, which you are in. Name a new folder")
        self.check_free()

    def check_free(self) -> None:
        if os.path.lexists(self.path.resolve()) and not self.overwrite:
            raise HopError(
                f"{self.path} already exists. Choose another path, or replace it with "
                "overwrite=True (--overwrite on the command line)"
            )

    @contextlib.contextmanager
    def publishing(self, scratch: Scratch) -> Iterator["Draft"]:
        hidden = scratch.adopt(self.path.resolve().with_name(f".hop-{uuid.uuid4().hex[:12]}"))
        try:
            with writing(self.path):
                hidden.mkdir(parents=True)
            yield Draft(hidden, self)
        finally:
            shutil.rmtree(hidden, ignore_errors=True)


@dataclass(frozen=True)
class Draft:
    """A hidden folder beside the destination, which changes only on `publish`."""

    folder: Path
    destination: Destination

    def publish(self, parts: Iterable[PartFile], is_exact: bool) -> None:
        complete, target = self.folder / "complete", self.destination.path.resolve()
        with writing(self.destination.path):
            complete.mkdir()
            for part in parts:
                part.path.rename(complete / part.name)
            if is_exact:
                (complete / "_SUCCESS").touch()
            self.destination.check_free()
            if os.path.lexists(target):
                target.rename(self.folder / "replaced")
            complete.rename(target)


def check_apart(path: Path, inputs: Sequence[str]) -> None:
    for name in inputs:
        if name != STDIN and _overlaps(path.resolve(), name):
            raise HopError(
                f"cannot write to {path}, which overlaps the input {name}. "
                "Choose a path outside the input"
            )


def _overlaps(target: Path, name: str) -> bool:
    """Whether writing would replace the input, or add to what it reads next time."""
    folder, pattern = split_pattern(name) if is_pattern(name) else (name, "")
    root = Path(folder).resolve()
    if root.is_relative_to(target):
        return True
    if not target.is_relative_to(root):
        return False
    for part, wanted in zip(target.relative_to(root).parts, Path(pattern).parts, strict=False):
        if wanted == "**":
            return fnmatch.fnmatch("part-00000.txt", Path(pattern).name) or target.exists()
        if not fnmatch.fnmatch(part, wanted):
            return False
    return True
