"""Sorted runs, and merging them in bounded memory.

A run is a spill file whose rows are in order. Its last block is an index: the first key of each
other block. The indexes tell a merge in which order it will need the blocks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from spill.blocks import from_block, slices, to_block
from spill.files import Block, SpillFile
from spill.order import Order
from spill.store import Store

FAN_IN = 64
_BLOCKS_PER_RUN = 3  # a round loads this many, against the half block a run that it carries over
_MIN_BLOCKS = 32

Concat = Callable[[Sequence[pl.DataFrame]], pl.DataFrame]


def write_run(batches: Iterable[pl.DataFrame], order: Order) -> Iterator[bytes]:
    """The blocks of a run, from batches that are already in order."""
    index = []
    for batch in batches:
        pieces = list(slices(batch))
        yield from map(to_block, pieces)
        # The round trip copies the keys, which would otherwise keep the whole batch alive.
        index.append(from_block(to_block(order.keys(batch.gather_every(pieces[0].height)))))
    if index:
        yield to_block(pl.concat(index))


def merge_runs(
    runs: Sequence[SpillFile], order: Order, concat: Concat = pl.concat
) -> Iterator[pl.DataFrame]:
    """Every row in order, ties going to the earlier run. Lets go of each block once it is read."""
    runs = [run for run in runs if run]
    if not runs:
        return iter(())
    firsts = pl.concat(from_block(run[-1].read()) for run in runs)
    blocks = [(number, block) for number, run in enumerate(runs) for block in run[:-1]]
    queue = [blocks[at] for at in order.argsort(firsts)]
    return _merge(queue, max(_MIN_BLOCKS, _BLOCKS_PER_RUN * len(runs)), order, concat)


def _merge(
    queue: list[tuple[int, Block]], per_round: int, order: Order, concat: Concat
) -> Iterator[pl.DataFrame]:
    """`queue` has each block with its run's number, in the order of their first rows."""
    held: dict[int, list[pl.DataFrame]] = defaultdict(list)
    while queue:
        for newest, block in queue[:per_round]:
            held[newest].append(from_block(block.read()))
        del queue[:per_round]

        runs = sorted(held)
        batch = concat([piece for run in runs for piece in held[run]]).rechunk()
        rows = order.argsort(order.keys(batch))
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


class MergeTree:
    """Takes runs one by one, and merges whenever `FAN_IN` of one generation have gathered."""

    def __init__(self, order: Order, store: Store, concat: Concat = pl.concat) -> None:
        self._order, self._store, self._concat = order, store, concat
        self._generations: list[list[SpillFile]] = []

    def add(self, run: SpillFile) -> None:
        for generation in self._generations:
            generation.append(run)
            if len(generation) < FAN_IN:
                return
            batches = merge_runs(generation, self._order, self._concat)
            generation.clear()
            run = self._store.put(write_run(batches, self._order))
        self._generations.append([run])

    def read(self, consume: bool) -> Iterator[pl.DataFrame]:
        """All rows in order. With `consume` the tree is emptied, freeing space as they are read."""
        oldest_first = [run for generation in reversed(self._generations) for run in generation]
        if consume:
            self._generations = []
        return merge_runs(oldest_first, self._order, self._concat)
