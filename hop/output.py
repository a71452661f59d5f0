"""What becomes of a reducer's rows: the steps after the shuffle, a top k, then a sink."""

import uuid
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
from spill.errors import HopError, writing_scratch


class Sink(Protocol):
    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> object:
        """Take a partition's rows, and return what the client needs to know."""


def check_fits(size: int, memory: int) -> None:
    if size > memory:
        raise HopError(
            f"the result is too large to return as a table, with memory at {memory >> 20:,}MB. "
            "Use write(path) (-o DIR on the command line), or allow more with memory="
        )


@dataclass(frozen=True)
class ToClient:
    most_bytes: int
    limit: int | None = None

    def write(self, batches: Iterable[pl.DataFrame], partition: int) -> pl.DataFrame | None:
        kept, rows, size = [], 0, 0
        for batch in batches:
            kept.append(batch if self.limit is None else batch.head(self.limit - rows))
            rows, size = rows + kept[-1].height, size + weigh(kept[-1])
            check_fits(size, self.most_bytes)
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
                path = self.folder / uuid.uuid4().hex
                with writing_scratch(self.folder):
                    files.append(StagedFile(path, path.write_bytes(to_block(piece)), piece.schema))
        return files


_SMALL = ToClient(1 << 30)
"""For results that the engine itself asks for, whose size it has bounded."""


@dataclass(frozen=True)
class Output:
    steps: Steps = field(default_factory=Steps)
    top: Top | None = None
    sink: Sink = _SMALL
    preview: ToClient = _SMALL
    """Takes the rows of snapshots before the last."""

    def deliver(self, batches: Iterable[pl.DataFrame], partition: int, final: bool) -> object:
        rows: Iterable[pl.DataFrame] = (out for each in batches for out in self.steps(Frame(each)))
        if self.top:
            rows = self.top.of_all(rows)
        return (self.sink if final else self.preview).write(rows, partition)
