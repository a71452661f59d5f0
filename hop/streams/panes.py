"""The map side of a stream: each pane's rows go through the job's usual last step and shuffle.

A spill is a header of JSON and then the blocks of the panes that it lists, any number of times.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import polars as pl

from hop.batches import Batch, Frame
from hop.sources.tables.table_reader import SKIPPED
from hop.steps import Steps
from hop.streams.journal import Label
from hop.streams.watermark import WITNESSES
from hop.streams.window import Window
from spill.files import SpillFile
from spill.names import Task
from tasktracker.context import increment
from tasktracker.protocols import Shuffle

_PANE, _TIME, _SUMMARY = "hop.pane", "hop.time", "hop.summary"


@dataclass(frozen=True)
class ByPane:
    before: Steps
    window: Window | None
    """Without one, all rows are in pane 0."""
    after: Steps
    shuffle: Shuffle
    partitions: int

    def emit(self, chunk: tuple[Label, Batch | None]) -> Iterator[pl.DataFrame]:
        """Each pane's output, and last what every reducer must know of the chunk."""
        label, batch = chunk
        recent: list[int] = []
        panes: list[tuple[int, int, int]] = []
        if batch is not None and self.window is None:
            yield from self._tagged(batch, 0)
        for rows in self.before(batch) if batch is not None and self.window else ():
            assert self.window
            times = self.window.times(rows, label.arrival)
            if times.has_nulls():
                increment(SKIPPED, times.null_count())
                rows, times = rows.filter(times.is_not_null()), times.drop_nulls()
            recent = [*recent, *times.tail(WITNESSES)][-WITNESSES:]
            timed = rows.with_columns(times.alias(_TIME), self.window.panes(times).alias(_PANE))
            for (pane,), some in timed.partition_by(_PANE, as_dict=True, include_key=False).items():
                panes.append((pane, some.height, some.drop_in_place(_TIME).max()))  # type: ignore[arg-type]
                yield from self._tagged(Frame(some), pane)
        facts = {"arrival": label.arrival, "holds": label.catching_up, "is_last": label.is_last}
        yield pl.DataFrame({_SUMMARY: [json.dumps(facts | {"recent": recent, "panes": panes})]})

    def split(
        self, task: Task, batches: Sequence[pl.DataFrame]
    ) -> Iterator[tuple[int, list[bytes]]]:
        by_pane: dict[int, list[pl.DataFrame]] = defaultdict(list)
        summary = None
        for batch in batches:
            if _SUMMARY in batch:
                summary = json.loads(batch.item())
            else:
                by_pane[batch[_PANE][0]].append(batch.drop(_PANE))
        spills: list[dict[int, list[bytes]]] = [{} for _ in range(self.partitions)]
        for pane, frames in by_pane.items():
            for partition, blocks in self.shuffle.split(task, frames):
                spills[partition][pane] = list(blocks)
        for partition, spill in enumerate(spills):
            yield partition, pack(summary, list(spill.items()))

    def merge(self, spills: Sequence[SpillFile]) -> Iterator[bytes]:
        return (block.read() for block in chain.from_iterable(spills))

    def _tagged(self, batch: Batch, pane: int) -> Iterator[pl.DataFrame]:
        return (
            rows.with_columns(pl.lit(pane, pl.Int64).alias(_PANE)) for rows in self.after(batch)
        )


def pack(facts: Any, panes: Sequence[tuple[int, Sequence[bytes]]]) -> list[bytes]:
    header = json.dumps([facts, [(pane, len(blocks)) for pane, blocks in panes]])
    return [header.encode(), *(block for _pane, blocks in panes for block in blocks)]


def unpack(spill: SpillFile) -> Iterator[tuple[Any, list[tuple[int, SpillFile]]]]:
    blocks = iter(spill)
    for header in blocks:
        facts, panes = json.loads(header.read())
        yield facts, [(pane, list(islice(blocks, count))) for pane, count in panes]
