"""What becomes of a reducer's rows: the steps after the shuffle, a top k, then a sink."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import polars as pl

from hop.batches import Frame
from hop.columns import concat
from hop.operations import Top
from hop.sources.layout import BATCH_BYTES
from hop.sources.staged import StagedFile
from hop.steps import Steps
from spill.blocks import slices, to_block, weigh
from spill.errors import HopError

LARGEST_TABLE = min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 8, 2 << 30)
"""Bytes of one partition's result. The client holds a few copies of it on the way."""


class Sink(Protocol):
    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> object:
        """Take a partition's rows, and return what the client needs to know."""


@dataclass(frozen=True)
class ToClient:
    limit: int | None = None

    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> pl.DataFrame | None:
        kept, rows, size = [], 0, 0
        for batch in batches:
            kept.append(batch if self.limit is None else batch.head(self.limit - rows))
            rows, size = rows + kept[-1].height, size + weigh(kept[-1])
            if size > LARGEST_TABLE:
                raise HopError("the result is too large to return as a table. Use write(path)")
            if rows == self.limit:
                break
        return concat(kept) if kept else None


@dataclass(frozen=True)
class ToScratch:
    folder: Path

    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> list[StagedFile]:
        files: list[StagedFile] = []
        for batch in batches:
            for piece in slices(batch, BATCH_BYTES):
                path = self.folder / f"{partition}-{len(files)}"
                files.append(StagedFile(path, path.write_bytes(to_block(piece)), piece.schema))
        return files


@dataclass(frozen=True)
class Output:
    steps: Steps = field(default_factory=Steps)
    top: Top | None = None
    sink: Sink = field(default_factory=ToClient)
    preview: ToClient = field(default_factory=ToClient)
    """Takes the rows of snapshots before the last."""

    def deliver(self, batches: Iterable[pl.DataFrame], partition: int, final: bool) -> object:
        stepped = (self.steps(Frame(batch)) for batch in batches)
        rows: Iterable[pl.DataFrame] = (batch for batch in stepped if batch is not None)
        if self.top:
            rows = self.top.of_all(rows)
        return (self.sink if final else self.preview).write(rows, partition)
