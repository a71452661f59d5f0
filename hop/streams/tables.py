"""From the tables of a stream's reducers to what its user and its sink get."""

from collections import defaultdict
from dataclasses import dataclass, replace

import polars as pl

from hop.answers import table_of
from hop.batches import Frame
from hop.columns import concat, reveal_objects
from hop.engine import Answer
from hop.snapshot import Snapshot
from hop.stages import Stage
from hop.streams.sinks import Delivery
from hop.streams.window import CLOSED, WindowColumns


@dataclass
class Tables:
    stage: Stage
    blank: pl.DataFrame
    is_windowed: bool
    _last: pl.DataFrame | None = None

    def of(self, answer: Answer) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
        """The closed rows and the open ones."""
        by_window: dict[WindowColumns, list[pl.DataFrame]] = defaultdict(list)
        for results in answer.results:
            for window, table in results.tables.items():
                by_window[window].append(table)
        tables: dict[bool, list[pl.DataFrame]] = {True: [], False: []}
        for window in sorted(by_window, key=lambda each: each.start):
            tail = [window if isinstance(s, WindowColumns) else s for s in self.stage.tail]
            table = table_of(
                replace(self.stage, tail=tail), replace(answer, results=by_window[window])
            )
            if table is not None and table.height:
                tables[window.closed].append(
                    window(Frame(table)).frame() if self.is_windowed else table
                )
        closed, still_open = (concat(some) if some else None for some in tables.values())
        return closed, still_open

    def delivery(
        self,
        snapshot: Snapshot,
        closed: pl.DataFrame | None,
        still_open: pl.DataFrame | None,
        number: int,
    ) -> Delivery:
        blank = WindowColumns()(Frame(self.blank)).frame() if self.is_windowed else self.blank
        tables = [table for table in (closed, still_open) if table is not None]
        table = concat(tables) if tables else blank
        snapshot = replace(snapshot, table=reveal_objects(table), is_stream=True)
        if self.is_windowed or not self.stage.shuffle:
            rows = (
                None
                if closed is None
                else closed.drop(CLOSED, strict=False)
                if self.is_windowed
                else closed
            )
            return Delivery(snapshot, rows, number)
        last, self._last = self._last, table
        return Delivery(snapshot, None if last is not None and last.equals(table) else table, None)
