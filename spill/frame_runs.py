"""Sorted runs of any rows, and merging them in bounded memory.

A run's last block is an index: the first key of each other block. The indexes tell a merge in
which order it will need the blocks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import polars as pl

from spill.blocks import BLOCK_BYTES, from_block, slices, to_block
from spill.files import Block, SpillFile
from spill.order import Order

_BLOCKS_PER_RUN = 2  # a round loads this many, against the half block a run that it carries over
_MIN_BLOCKS = 32
_COPIES = 8  # blocks in memory for each run, once a round has joined and sorted them
_SMALLEST_BLOCK = 16 << 10


@dataclass(frozen=True)
class FrameRuns:
    order: Order
    concat: Callable[[Sequence[pl.DataFrame]], pl.DataFrame] = pl.concat
    memory: int = 384 << 20
    """For a merge."""

    @property
    def block_bytes(self) -> int:
        return max(_SMALLEST_BLOCK, min(self.memory // (_COPIES * 64), BLOCK_BYTES))

    @property
    def fan_in(self) -> int:
        return max(2, min(self.memory // (_COPIES * self.block_bytes), 128))

    def write(self, batches: Iterable[pl.DataFrame]) -> Iterator[bytes]:
        index = []
        for batch in filter(len, batches):
            pieces = list(slices(batch, self.block_bytes))
            yield from map(to_block, pieces)
            firsts = self.order.keys(batch[list(accumulate(map(len, pieces[:-1]), initial=0))])
            # The round trip copies the keys, which would otherwise keep the whole batch alive.
            index.append(from_block(to_block(firsts)))
        if index:
            yield to_block(pl.concat(index))

    def merge(self, runs: Sequence[SpillFile]) -> Iterator[pl.DataFrame]:
        runs = [run for run in runs if run]
        if not runs:
            return iter(())
        firsts = pl.concat(from_block(run[-1].read()) for run in runs)
        blocks = [(number, block) for number, run in enumerate(runs) for block in run[:-1]]
        queue = [blocks[at] for at in self.order.argsort(firsts)]
        return self._rounds(queue, max(_MIN_BLOCKS, _BLOCKS_PER_RUN * len(runs)))

    def _rounds(self, queue: list[tuple[int, Block]], per_round: int) -> Iterator[pl.DataFrame]:
        """`queue` has each block with its run's number, in the order of their first rows."""
        held: dict[int, list[pl.DataFrame]] = defaultdict(list)
        while queue:
            for newest, block in queue[:per_round]:
                held[newest].append(from_block(block.read()))
            del queue[:per_round]

            runs = sorted(held)
            batch = self.concat([piece for run in runs for piece in held[run]]).rechunk()
            rows = self.order.argsort(self.order.keys(batch))
            if queue:
                # No unread row comes before the first row of the newest block.
                sizes = np.array([sum(piece.height for piece in held[run]) for run in runs])
                ends = sizes.cumsum()
                fence = ends[runs.index(newest)] - held[newest][-1].height
                rows, later = np.split(rows, [np.argmax(rows == fence)])
                kept = np.bincount(ends.searchsorted(later, side="right"), minlength=len(runs))
                for run, count in zip(runs, (sizes - kept).tolist(), strict=True):
                    held[run] = _skip(held[run], count)
            yield batch[rows]


def _skip(pieces: list[pl.DataFrame], rows: int) -> list[pl.DataFrame]:
    for at, piece in enumerate(pieces):
        if rows < piece.height:
            return [piece[rows:], *pieces[at + 1 :]]
        rows -= piece.height
    return []
