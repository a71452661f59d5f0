"""One job's finished output in scratch files, as the next job's input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hop.batches import Frame
from hop.columns import common_schema, conform
from hop.estimate.sampling import Sampling
from hop.sources.dataset import Dataset, Split
from hop.sources.layout import BATCH_BYTES, Grain
from spill.blocks import from_block
from tasktracker.messages import Position
from tasktracker.protocols import Reading


@dataclass(frozen=True)
class StagedFile:
    path: Path
    size: int
    schema: pl.Schema

    def load(self) -> pl.DataFrame:
        return from_block(self.path.read_bytes())


class Staged(Dataset):
    """Every batch has the one schema that fits them all."""

    def __init__(self, files: Sequence[StagedFile]) -> None:
        self.size = sum(file.size for file in files)
        self.schema = files[0].schema if files else None
        if any(file.schema != self.schema for file in files):
            self.schema = common_schema(file.load() for file in files)
        self._files = files

    def frames(self, files: Sequence[StagedFile] | None = None) -> Iterator[pl.DataFrame]:
        for file in self._files if files is None else files:
            assert self.schema
            yield conform(file.load(), self.schema)

    def split(self, grain: Grain) -> Split:
        units: list[list[StagedFile]] = []
        room = 0
        for file in self._files:
            if room <= 0:
                units.append([])
                room = min(BATCH_BYTES, self.size // 16)
            units[-1].append(file)
            room -= file.size
        why = "this job reads another job's output, which is no sample"
        return Split(_StagedUnits(self, units), Sampling.none(len(units), why))


@dataclass(frozen=True)
class _StagedUnits:
    staged: Staged
    units: Sequence[Sequence[StagedFile]]

    def read(self, unit: int, position: Position) -> Reading:
        frame = pl.concat(self.staged.frames(self.units[unit]))
        return Reading([Frame(frame)], 1 / len(self.units))
