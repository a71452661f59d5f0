"""The map side of `map_reduce`: group a batch's pairs in a dict, combine, and only then encode.

A spill has a row or a few for each key, with the key's values as a list.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from hop import columns
from hop.batches import Batch, Frame
from hop.columns import to_column, to_values, unflatten
from hop.errors import USER_FAULTS, FunctionError, StepFailed, brief, name_function
from hop.keys import encode_keys
from hop.operations import MapReduce
from hop.python_steps import flattened, position
from hop.steps import Step
from hop.values import IMMUTABLE, detach
from spill.errors import HopError
from spill.files import SpillFile
from spill.frame_runs import FrameRuns
from spill.names import Task
from spill.partition import by_number
from tasktracker.clues import watched

ORDER, GROUP, KEY, VALUES, ROUTE = "order", "group", "key", "values", "route"
"""Rows sort by ORDER. GROUP is there only with `group_by`, and KEY is null if ORDER spells it."""

_ROW_VALUES = 256

concat_pairs = functools.partial(columns.concat, exact=True)


def order_column(batch: pl.DataFrame) -> pl.DataFrame:
    return batch[ORDER].to_frame()


def keys_of(batch: pl.DataFrame) -> list[Any]:
    keys = batch[KEY]
    if keys.dtype == pl.Null and not batch[ORDER].bin.starts_with(b"\xf8").any():
        return batch[ORDER].cast(pl.String).to_list()
    return [
        order.decode() if key is None and not order.startswith(b"\xf8") else key
        for key, order in zip(to_values(keys), batch[ORDER].to_list(), strict=True)
    ]


def explain_pair(error: BaseException) -> None:
    """Add the cure to an error that Python raised in our loop over a function's pairs."""
    if error.__traceback__ and not error.__traceback__.tb_next:
        if "unpack" in str(error) or "not iterable" in str(error):
            error.add_note("It must yield (key, value) pairs.")
        elif "unhashable" in str(error):
            error.add_note("A key must be hashable: use a tuple for a list, a frozenset for a set.")


@dataclass(frozen=True)
class EmitPairs(Step):
    name = "map_reduce"
    calls_python = True
    job: MapReduce
    most_pairs: int = 1 << 20
    """Grouped at a time."""

    def __call__(self, batch: Batch) -> Batch:
        return Frame(concat_pairs([piece.frame() for piece in self.pieces(batch)]))

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        records = batch.records()
        pairs = flattened(watched(self.job.mapper), unread := iter(records))
        while groups := self._group(pairs, lambda: position(records, unread)):
            try:
                piece = _with_values(self._encode(list(groups)), *combine(self.job, groups.items()))
            except HopError as error:
                if origin := batch.origin(None):
                    error.args = (f"{error}\n(while reading {origin})",)
                raise
            del groups
            yield Frame(piece)

    def _group(self, pairs: Iterator[Any], row: Callable[[], int]) -> dict[Any, list[Any]]:
        groups: dict[Any, list[Any]] = defaultdict(list)
        safe = None  # the last immutable value, which is often the next one too
        try:
            for key, value in islice(pairs, self.most_pairs):
                if value is not safe:
                    if type(value) in IMMUTABLE:
                        safe = value
                    else:
                        value = detach(value)
                groups[key].append(value)
        except USER_FAULTS as error:
            explain_pair(error)
            raise StepFailed(name_function("mapper", self.job.mapper), error, row()) from None
        return groups

    def _encode(self, keys: list[Any]) -> pl.DataFrame:
        job, key_column = self.job, to_column(KEY, keys, exact=True)
        groups = _apply("group_by", job.group_by, keys)
        ranks = _apply("sort_by", job.sort_by, keys)
        if parts := [part for part in (groups, ranks) if part is not None]:
            order = encode_keys(list(zip(*parts, keys, strict=True)))
        elif key_column.dtype == pl.String:
            order, key_column = (
                columns.key_bytes(key_column),
                pl.repeat(None, len(keys), eager=True),
            )
        else:
            order = encode_keys(keys)
        frame = {ORDER: order, KEY: key_column}
        if groups is not None:
            frame[GROUP] = encode_keys(groups)
        if (routes := _apply("partition_by", job.partition_by, keys)) is not None:
            frame[ROUTE] = _route_numbers(routes)
        return pl.DataFrame(frame)


def combine(job: MapReduce, groups: Iterable[tuple[Any, list[Any]]]) -> tuple[list[Any], list[int]]:
    """What the combiner makes of each key's values, and where each key's stop.

    One value alone is left as it is.
    """
    combiner = job.combiner and watched(job.combiner)
    items: list[Any] = []
    ends = []
    try:
        for key, values in groups:
            if combiner and len(values) > 1:
                for same, value in combiner(key, iter(values)) or ():
                    if same is not key and same != key:
                        raise ValueError(f"a combiner must keep its key, but gave {brief(same)}")
                    items.append(value if type(value) in IMMUTABLE else detach(value))
            else:
                items += values
            ends.append(len(items))
    except USER_FAULTS as error:
        explain_pair(error)
        role = name_function("combiner", job.combiner)
        raise FunctionError.of(role, error, f"on the key {brief(key)}") from error
    return items, ends


def _with_values(keys: pl.DataFrame, items: list[Any], ends: list[int]) -> pl.DataFrame:
    """A key with many values gets several rows, as a row is the least that a merge can hold."""
    stops = np.array(ends, np.int64)
    rows = (np.diff(stops, prepend=0) - 1).clip(0) // _ROW_VALUES + 1
    if len(ends) < rows.sum():
        key = np.repeat(np.arange(len(ends)), rows)
        rows_after = rows.cumsum()[key] - 1 - np.arange(len(key))
        keys, ends = keys[key], (stops[key] - _ROW_VALUES * rows_after).tolist()
    return keys.with_columns(unflatten(VALUES, items, ends))


def _apply(role: str, function: Callable[[Any], Any] | None, keys: list[Any]) -> list[Any] | None:
    if function is None:
        return None
    results = []
    try:
        for key in keys:
            results.append(function(key))
    except USER_FAULTS as error:
        role = name_function(f"{role} function", function)
        raise FunctionError.of(role, error, f"on the key {brief(key)}") from error
    return results


def _route_numbers(routes: list[Any]) -> pl.Series:
    """A whole number picks its reducer. Anything else is hashed."""
    numbers = encode_keys(routes).hash().to_numpy().copy()
    for at, route in enumerate(routes):
        if isinstance(route, int | float | np.integer) and route % 1 == 0:
            numbers[at] = int(route) % (1 << 64)
    return pl.Series(numbers)


@dataclass(frozen=True)
class ByPair:
    job: MapReduce
    runs: FrameRuns
    partitions: int

    def split(
        self, task: Task, batches: Sequence[pl.DataFrame]
    ) -> Iterator[tuple[int, Iterator[bytes]]]:
        batch = self.runs.order.sort(concat_pairs(batches).rechunk())
        if ROUTE in batch.columns:
            numbers = batch.drop_in_place(ROUTE)
        else:
            numbers = batch[GROUP if self.job.group_by else ORDER].hash()
        for partition, rows in by_number(batch, numbers, self.partitions):
            yield partition, self.runs.write([rows])

    def merge(self, spills: Sequence[SpillFile]) -> Iterator[bytes]:
        batches = filter(len, self.runs.merge(spills))
        return self.runs.write(map(self._recombine, batches) if self.job.combiner else batches)

    def _recombine(self, batch: pl.DataFrame) -> pl.DataFrame:
        rows = zip(batch[ORDER].to_list(), to_values(batch[VALUES]), strict=True)
        values = [
            [value for _order, some in same_key for value in some]
            for _order, same_key in groupby(rows, itemgetter(0))
        ]
        batch = batch.filter(pl.col(ORDER).is_first_distinct())
        return _with_values(batch, *combine(self.job, zip(keys_of(batch), values, strict=True)))
