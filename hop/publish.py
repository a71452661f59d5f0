"""`write`: part files go to a hidden folder, which takes the destination's name when complete."""

import contextlib
import fnmatch
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hop.formats import FORMATS, Format
from hop.sources.files import STDIN, is_pattern, split_pattern
from spill.errors import HopError
from spill.line_runs import Text
from tasktracker.scratch import Scratch


@dataclass(frozen=True)
class ToParts:
    folder: Path
    file_format: Format
    blank: pl.DataFrame
    """No rows, so that an empty part file still has its header or schema."""

    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> tuple[str, int]:
        name, rows = self._name(partition), 0

        def counted() -> Iterator[pl.DataFrame]:
            nonlocal rows
            for batch in batches:
                rows += batch.height
                yield batch
            if not rows:
                yield self.blank

        with open(self.folder / name, "wb") as file:
            self.file_format.write(counted(), file)
        return name, rows

    def write_text(self, texts: Iterable[Text], partition: int) -> tuple[str, int]:
        """For rows that are already in this format."""
        name, rows = self._name(partition), 0
        with open(self.folder / name, "wb") as file:
            for text in texts:
                file.write(text.data)
                rows += text.lines
        return name, rows

    def _name(self, partition: int) -> str:
        return f"part-{partition:05}{self.file_format.suffix}"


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
        target = self.path.resolve()
        for name in inputs:
            if name != STDIN and _overlaps(target, name):
                raise HopError(
                    f"cannot write to {self.path}, which overlaps the input {name}. "
                    "Choose a path outside the input"
                )
        if Path.cwd().is_relative_to(target):
            raise HopError(f"cannot replace {self.path}, which you are in. Name a new folder")
        self._check_free(target)

    @contextlib.contextmanager
    def publishing(self, scratch: Scratch) -> Iterator[Path]:
        """A folder for the part files. The destination changes only if the block succeeds."""
        target = self.path.resolve()
        hidden = scratch.adopt(target.with_name(f".hop-{uuid.uuid4().hex[:12]}"))
        parts = hidden / "parts"
        try:
            with self._writing():
                parts.mkdir(parents=True)
                yield parts
                self._check_free(target)
                if os.path.lexists(target):
                    target.rename(hidden / "replaced")
                parts.rename(target)
        finally:
            shutil.rmtree(hidden, ignore_errors=True)

    def _check_free(self, target: Path) -> None:
        if os.path.lexists(target) and not self.overwrite:
            raise HopError(
                f"{self.path} already exists. Choose another path, or replace it with "
                "overwrite=True (--overwrite on the command line)"
            )

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HopError(f"cannot write to {self.path}: {error.strerror or error}") from None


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
