"""Files as the input of a job's mappers: a task for each split."""

import os
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from hop.estimate.sampling import Sampling
from hop.hadoop.command import TaskFacts
from hop.hadoop.input_formats import InputFormat, to_text
from hop.hadoop.splits import Cutter, FileSplit
from hop.sources.dataset import Dataset, Split
from hop.sources.files import File, list_files, list_names
from hop.sources.layout import Grain
from hop.sources.lines import LINE
from hop.steps import Steps
from spill.errors import HopError
from tasktracker.messages import Position
from tasktracker.protocols import Reading, Source

LINES = pl.Schema({LINE: pl.Binary()})
_UNREADABLE = (".deflate", ".lzo", ".lzo_deflate")


class BadInput(HopError):
    exit_code = 5


class Feed(NamedTuple):
    """All of a task's input, which comes as one batch since one process reads it."""

    texts: Iterable[bytes]
    task: TaskFacts


@dataclass(frozen=True)
class SplitInput:
    paths: Sequence[str]
    cutter: Cutter
    input_format: InputFormat
    is_shuffled: bool = False
    """Whether to read the splits in a random order, for the sake of snapshots."""
    combined_bytes: int = 0
    """How much of several files one mapper may be given."""
    schema = LINES

    def open(self, scratch: Path) -> Dataset:
        try:
            files = [file for path in self.paths for file in _files(path, scratch)]
            return SplitFiles(self, files)
        except HopError as error:
            raise BadInput(*error.args) from None


class SplitFiles(Dataset):
    def __init__(self, source: SplitInput, files: Sequence[File]) -> None:
        self._input = source
        self._splits = _combined(source.cutter.cut(files), source.combined_bytes)
        self.files = [file for file in files if file.size]
        self.schema, self.size = LINES, sum(file.size for file in files)

    def split(self, grain: Grain) -> Split:
        splits = list(self._splits)
        if self._input.is_shuffled:
            random.Random(grain.seed).shuffle(splits)
        source = _Splits(splits, self._input.input_format, self.size)
        return Split(source, Sampling.none(len(splits), "a command's lines cannot be estimated"))


@dataclass(frozen=True)
class _Splits:
    splits: Sequence[Sequence[FileSplit]]
    input_format: InputFormat
    size: int

    def read(self, unit: int, position: Position) -> Reading:
        splits = self.splits[unit]
        texts = chain.from_iterable(map(self.input_format.texts, splits))
        size = sum(split.end - split.start for split in splits)
        share = size / self.size if self.size else 1 / len(self.splits)
        return Reading([Feed(texts, self._facts(unit))], share)

    def _facts(self, unit: int) -> TaskFacts:
        (file, start, end, _overlap), *others = self.splits[unit]
        if others:
            return TaskFacts(True, unit, f"{file.name} and {len(others):,} more files", {})
        properties = {
            "mapreduce.map.input.file": self.input_format.address(file),
            "mapreduce.map.input.start": str(start),
            "mapreduce.map.input.length": str(end - start),
        }
        place = file.name + f" from byte {start:,}" * (end - start < file.size)
        return TaskFacts(True, unit, place, properties)


@dataclass(frozen=True)
class AsFeeds:
    """Any other source, such as an earlier job's partitions."""

    source: Source
    steps: Steps

    def read(self, unit: int, position: Position) -> Reading:
        reading = self.source.read(unit, position)
        texts = (to_text(rows) for batch in reading.batches for rows in self.steps(batch))
        task = TaskFacts(True, unit, f"part {unit} of its input", {})
        return replace(reading, batches=[Feed(texts, task)])


def _combined(splits: Iterable[FileSplit], most_bytes: int) -> list[list[FileSplit]]:
    groups: list[list[FileSplit]] = []
    room = 0
    for split in splits:
        if room <= 0:
            groups.append([])
            room = most_bytes
        groups[-1].append(split)
        room -= split.end - split.start
    return groups


def _files(path: str, scratch: Path) -> list[File]:
    """Empty ones too, as a mapper may write without having read."""
    files = list_files([path], scratch)
    for file in files:
        if file.name.endswith(_UNREADABLE):
            raise HopError(
                f"{file.name} is packed in a way that HOP does not read. Unpack it first"
            )
    empty = {*list_names(path)} - {name for file in files for name in (file.name, file.path)}
    files += (File(name, os.path.abspath(name), 0, 0, 0) for name in sorted(empty))
    return files
