"""Batches as blocks of bytes. Each block is an Arrow IPC stream that can be read alone."""

import io
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

BLOCK_BYTES = 256 << 10


def to_block(batch: pl.DataFrame) -> bytes:
    if any(dtype.is_nested() for dtype in batch.dtypes):
        batch = batch[np.arange(batch.height)]  # or a slice would convert all that it was cut from
    block = io.BytesIO()
    # The oldest layout stores strings end to end, without the buffers that a slice leaves unused.
    batch.write_ipc_stream(block, compat_level=pl.CompatLevel.oldest())
    return block.getvalue()


def from_block(block: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(block)


def slices(batch: pl.DataFrame, size: int = BLOCK_BYTES) -> Iterator[pl.DataFrame]:
    """The batch in pieces of about `size` bytes, even if some rows are far heavier than others."""
    for piece in batch.iter_slices(max(1, batch.height * size // max(1, weigh(batch)))):
        is_heavy = 1 < piece.height < batch.height and weigh(piece) > 2 * size
        yield from slices(piece, size) if is_heavy else [piece]


def gather(batches: Iterable[pl.DataFrame], size: float) -> Iterator[list[pl.DataFrame]]:
    """Neighbours in groups of about `size` bytes."""
    group, room = [], size
    for batch in batches:
        group.append(batch)
        room -= weigh(batch)
        if room <= 0:
            yield group
            group, room = [], size
    if group:
        yield group


def weigh(batch: pl.DataFrame) -> int:
    """Bytes in memory. Polars leaves out the 16 that each string's view takes."""
    views = sum(dtype in (pl.String, pl.Binary) for dtype in batch.dtypes)
    return int(batch.estimated_size()) + 16 * views * batch.height
