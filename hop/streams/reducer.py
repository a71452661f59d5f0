"""The reduce side of a stream. A window's result is an ordinary reducer's, of its panes' spills."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from hop.aggregates.aggregation import Aggregation
from hop.columns import concat
from hop.output import Output
from hop.steps import Filter, Steps
from hop.streams.panes import pack, unpack
from hop.streams.watermark import BEFORE_ALL, Watermark
from hop.streams.window import CLOSED, SECOND, Window, WindowColumns
from spill.blocks import from_block, to_block
from spill.errors import writing
from spill.files import SpillFile
from spill.names import Attempt, Task
from spill.records import read_records, write_records
from spill.store import Store
from tasktracker.context import increment
from tasktracker.messages import Commit
from tasktracker.protocols import Reducer, Shuffle

LATE = "hop.late_rows"
_SAVE_INTERVAL = SECOND
_MOST_SPILLS = 64
_MOST_EMPTY_WINDOWS = 1000
_AFTER_ALL = -BEFORE_ALL
_NO_COMMIT = Commit(Attempt(0, 0, Task(0), 0), 0.0)


@dataclass(frozen=True)
class StreamJob:
    window: Window | None
    shuffle: Shuffle
    reducer: Callable[[Output, int, Store], Reducer]
    aggregation: Aggregation | None
    schema: pl.Schema | None
    """Of the rows that go into the shuffle."""
    passes_rows: bool
    """Whether there is no shuffle, so that each row is final at once."""
    folder: Path
    is_durable: bool
    saved: Sequence[str]
    """Each partition's state to start from."""


class Results(NamedTuple):
    tables: dict[WindowColumns, pl.DataFrame]
    state: str | None
    """Its file, if it was saved. All partitions save at the same cuts, and when rows close."""


class StreamReducer:
    def __init__(self, job: StreamJob, output: Output, partition: int, store: Store) -> None:
        self._job, self._output, self._partition, self._store = job, output, partition, store
        self._panes: dict[int, list[SpillFile]] = defaultdict(list)
        self._watermark = Watermark()
        self._released = BEFORE_ALL
        """The watermark when windows were last handed out."""
        self._arrival = self._saved_at = self._late = 0
        self._ended = False
        if job.saved:
            ((facts, panes),) = unpack(store.put(read_records(job.folder / job.saved[partition])))
            self._watermark = Watermark(**facts["watermark"])
            self._released = facts["released"]
            for pane, spill in panes:
                self._panes[pane].append(spill)

    def fold(self, commit: Commit, spills: Sequence[SpillFile]) -> None:
        for summary, panes in (each for spill in spills for each in unpack(spill)):
            if summary:
                self._observe(summary)
            for pane, spill in panes:
                if not self._is_late(pane):
                    self._panes[pane].append(spill)
        for pane, held in self._panes.items():
            if len(held) > _MOST_SPILLS:
                self._compact(pane)

    def extract(self, final: bool) -> Results:
        window, now = self._job.window, _AFTER_ALL if self._ended else self._watermark.value
        for pane in self._panes:
            self._compact(pane)
        if self._late and not self._partition:
            increment(LATE, self._late)
        wanted = (each for each in self._windows(now) if each.closed or self._shows_open_windows)
        results = ((each, self._result(each)) for each in wanted)
        tables = {each: table for each, table in results if table is not None}
        has_closed = self._job.passes_rows or self._ended
        if window:
            has_closed = window.starts_holding(now)[0] != window.starts_holding(self._released)[0]
            for pane in [p for p in self._panes if window.last_end(p) + window.silence <= now]:
                del self._panes[pane]
            self._released = (
                now if now < _AFTER_ALL else max([self._released, *(w.end for w in tables)])
            )
        elif self._job.passes_rows:
            self._panes.clear()
        is_due = has_closed or self._arrival >= self._saved_at + _SAVE_INTERVAL
        return Results(tables, self._save() if is_due else None)

    def _observe(self, summary: dict[str, Any]) -> None:
        self._arrival, self._ended = summary["arrival"], summary["is_last"]
        if window := self._job.window:
            before, panes = self._watermark.value, summary["panes"]
            latest = [time for _pane, _rows, time in panes]
            self._watermark.observe(
                window, self._arrival, summary["recent"], latest, summary["holds"]
            )
            if self._watermark.value < before:  # it has taken back its trust in a first event
                self._released = BEFORE_ALL
            self._late += sum(rows for pane, rows, _time in panes if self._is_late(pane))

    def _is_late(self, pane: int) -> bool:
        """A row counts in every window that has not yet been handed out."""
        return self._job.window is not None and self._job.window.last_end(pane) <= self._released

    def _windows(self, now: int) -> Iterator[WindowColumns]:
        if (window := self._job.window) is None:
            yield WindowColumns(closed=self._job.passes_rows or self._ended)
            return
        starts = {start for pane in self._panes for start in window.starts_holding(pane)}
        if self._shows_silence and (mark := self._watermark.value) > BEFORE_ALL:
            last = window.starts_holding(mark)[-1]
            first = (
                window.starts_holding(self._released)[0]
                if self._released > BEFORE_ALL
                else min(starts, default=last)
            )
            starts.update(range(first, last + 1, window.slide)[-_MOST_EMPTY_WINDOWS:])
        for start in sorted(starts):
            if (end := start + window.length) > self._released:
                yield WindowColumns(start, end, closed=end <= now)

    @property
    def _shows_open_windows(self) -> bool:
        """Not if the plan's next step would drop their rows."""
        match self._output.steps.steps:
            case [WindowColumns(), Filter(predicates), *_]:
                return not any(each.meta.eq(pl.col(CLOSED)) for each in predicates)
        return True

    @property
    def _shows_silence(self) -> bool:
        aggregation, window = self._job.aggregation, self._job.window
        return bool(aggregation and window and (window.silence or not aggregation.keys))

    def _result(self, columns: WindowColumns) -> pl.DataFrame | None:
        window, output = self._job.window, self._output
        spills = self._spills(columns.start, columns.end if window else 1)
        if window:
            steps = [columns if isinstance(s, WindowColumns) else s for s in output.steps.steps]
            output = replace(output, steps=Steps(steps))
            spills += self._silent_keys(columns.start - window.silence, columns.start)
        reducer = self._job.reducer(output, self._partition, self._store)
        reducer.fold(_NO_COMMIT, spills)
        table: Any = reducer.extract(final=False)
        return table  # type: ignore[no-any-return]

    def _spills(self, start: int, end: int) -> list[SpillFile]:
        return [
            spill
            for pane in sorted(self._panes)
            if start <= pane < end
            for spill in self._panes[pane]
        ]

    def _silent_keys(self, start: int, end: int) -> list[SpillFile]:
        """The states of no rows, for the keys that these earlier panes have."""
        aggregation, earlier = self._job.aggregation, self._spills(start, end)
        if not (aggregation and aggregation.keys and earlier):
            return []
        frames = [
            from_block(block.read())[:, : len(aggregation.keys)] for s in earlier for block in s
        ]
        nothing = replace(aggregation, keys=()).of_no_rows(self._job.schema)
        return [self._store.put([to_block(concat(frames).unique().join(nothing, how="cross"))])]

    def _compact(self, pane: int) -> None:
        if len(self._panes[pane]) > 1 and not self._job.passes_rows:
            self._panes[pane] = [self._store.put(self._job.shuffle.merge(self._panes[pane]))]

    def _save(self) -> str:
        self._saved_at, name = self._arrival, f"{uuid.uuid4().hex}.state"
        facts = {"watermark": asdict(self._watermark), "released": self._released}
        panes = [
            (pane, [b.read() for b in spill])
            for pane, held in self._panes.items()
            for spill in held
        ]
        with writing(self._job.folder):
            write_records(self._job.folder / name, pack(facts, panes), self._job.is_durable)
        return name
