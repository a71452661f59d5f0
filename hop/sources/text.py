"""Text files as an input: which can be sampled, and in what order to read the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import polars as pl

from hop.estimate.sampling import FEWEST_UNITS, Sampling
from hop.sources.chained_text import ChainedText, Unit, bundle, size_of
from hop.sources.dataset import Dataset, Joined, Part, Split, sample_whole_units
from hop.sources.files import File, are_objects, list_files
from hop.sources.layout import Grain, Layout
from hop.sources.lines import LineReader
from hop.sources.paged_text import PagedText
from hop.sources.reader import Reader

_EXPANSION = 4
"""A guess at what compressed text grows to. It shapes tasks and progress, never an estimate."""
_PROBE_BYTES = 64 << 10


@dataclass(frozen=True)
class TextInput:
    paths: Sequence[str]
    reader: LineReader

    @property
    def schema(self) -> pl.Schema:
        return self.reader.schema

    def open(self, scratch: Path) -> Dataset:
        return TextFiles(list_files(self.paths, scratch), self.reader)


class TextFiles(Dataset):
    def __init__(self, files: Sequence[File], reader: Reader) -> None:
        self.files, self.reader = files, reader
        self._runs = [(seek, list(run)) for seek, run in groupby(files, reader.can_seek)]
        self.schema = reader.schema
        self.size = sum(size_of(run) * (1 if seek else _EXPANSION) for seek, run in self._runs)

    @property
    def interpretation(self) -> object:
        return self.reader.interpretation

    def split(self, grain: Grain) -> Split:
        if grain.seed is not None:
            return self._sample(grain)
        joined = Joined(
            [
                self._paged(run, grain) if seek else self._chained(bundle(run), grain)
                for seek, run in self._runs
            ]
        )
        return Split(joined, Sampling.none(joined.units, "the input is read in order"))

    def _sample(self, grain: Grain) -> Split:
        """Sample the larger kind of file. The other kind, and oversized units, are read first."""
        plain = [file for seek, run in self._runs if seek for file in run]
        units = bundle([file for seek, run in self._runs if not seek for file in run])
        oversized, usual = sample_whole_units(units, size_of, grain.seed or 0)
        if len(usual) >= FEWEST_UNITS and _EXPANSION * sum(map(size_of, usual)) > size_of(plain):
            first = [self._chained(oversized, grain), self._paged(plain, replace(grain, seed=None))]
            sampled = self._chained(usual, grain)
        else:
            first, sampled = [self._chained(units, grain)], self._paged(plain, grain)
        joined = Joined([*first, sampled])
        if units and not sampled.units:
            why = self.reader.why_in_order
            return Split(joined, Sampling.none(joined.units, why, in_order=False))
        share = sampled.size / joined.size if joined.size else 1.0
        return Split(joined, Sampling(joined.units, joined.units - sampled.units, share))

    def _paged(self, files: Sequence[File], grain: Grain) -> Part:
        size = sum(file.size for file in files)
        grain = replace(grain, remote=are_objects(files))
        layout = Layout.choose(size, grain, self._row_bytes(files, grain))
        return Part(PagedText(files, self.reader, layout), layout.tasks, size)

    def _chained(self, units: Sequence[Unit], grain: Grain) -> Part:
        size = _EXPANSION * sum(map(size_of, units))
        task = grain.task_bytes(size, self._row_bytes(units[0] if units else [], grain))
        return Part(ChainedText(units, self.reader, min(task, grain.batch_bytes)), len(units), size)

    def _row_bytes(self, files: Sequence[File], grain: Grain) -> int:
        if not grain.task_rows or not files:
            return 1
        stream = self.reader.text_format.stream(files[0])
        head = stream.read(_PROBE_BYTES)
        stream.close()
        return max(1, round(len(head) / max(1, head.count(b"\n"))))
