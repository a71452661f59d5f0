"""Row steps that call a user's function."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import polars as pl

from hop.batches import Batch, Frame, Records
from hop.columns import conform, hide_objects, reveal_objects
from hop.errors import USER_FAULTS, FunctionError, StepFailed, name_function
from hop.steps import Step
from tasktracker.clues import watched
from tasktracker.context import once_per_worker

_PIECE_RECORDS = 1 << 15


@dataclass(frozen=True)
class _Python(Step):
    calls_python = True
    function: Callable[..., Any]
    setup: Callable[[], Any] | None = None
    schema: pl.Schema | None = None
    resource: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema | None:
        return self.schema

    def describe(self) -> str:
        return f"{self.name} {getattr(self.function, '__name__', type(self.function).__name__)}"

    def _bound(self) -> Callable[[Any], Any]:
        if self.setup is None:
            return watched(self.function)
        try:
            function, resource = self.function, once_per_worker(self.resource, self.setup)
        except USER_FAULTS as error:
            raise FunctionError.of(name_function("setup", self.setup), error) from error
        return watched(lambda record: function(record, resource))

    def _failed(self, error: BaseException, row: int | None) -> StepFailed:
        return StepFailed(name_function(f"{self.name} function", self.function), error, row)

    def _output(self, records: list[Any]) -> Batch:
        output = Records(records, self.schema)
        # A value that does not fit the schema should fail here, in the step that gave it.
        return Frame(output.frame()) if self.schema else output


def position(records: Sequence[Any], unread: Iterator[Any]) -> int:
    """The index of the record last taken from an iterator over a list."""
    return len(records) - sum(1 for _ in unread) - 1


# A function may fill and return one container again and again.
_REUSABLE = frozenset({dict, list, set})


class Map(_Python):
    name = "map"

    def __call__(self, batch: Batch) -> Batch:
        function, records = self._bound(), batch.records()
        unread = iter(records)
        try:
            # Not the builtin `map`, which would take a StopIteration for the end of the batch.
            output = [
                result.copy() if type(result := function(record)) in _REUSABLE else result
                for record in unread
            ]
        except USER_FAULTS as error:
            raise self._failed(error, position(records, unread)) from None
        return self._output(output)


class FlatMap(_Python):
    name = "flat_map"

    def __call__(self, batch: Batch) -> Batch:
        return self._output([record for piece in self._records(batch) for record in piece])

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        return map(self._output, self._records(batch))

    def _records(self, batch: Batch) -> Iterator[list[Any]]:
        records = batch.records()
        results = flattened(self._bound(), unread := iter(records))
        while True:
            try:
                piece = [
                    result.copy() if type(result) in _REUSABLE else result
                    for result in islice(results, _PIECE_RECORDS)
                ]
            except USER_FAULTS as error:
                raise self._failed(error, position(records, unread)) from None
            if not piece:
                return
            yield piece


def flattened(function: Callable[[Any], Any], records: Iterator[Any]) -> Iterator[Any]:
    """All that a function yields or returns for each record. It may return None instead."""
    return chain.from_iterable(
        results for record in records if (results := function(record)) is not None
    )


class MapBatches(_Python):
    name = "map_batches"
    mixes_rows = True

    def __call__(self, batch: Batch) -> Batch:
        function, frame = self._bound(), reveal_objects(batch.frame())
        try:
            output = function(frame)
            if not isinstance(output, pl.DataFrame):
                raise TypeError(f"it must return a Polars DataFrame, not {type(output).__name__}")
        except USER_FAULTS as error:
            raise self._failed(error, None) from None
        output = hide_objects(output)
        return Frame(conform(output, self.schema) if self.schema else output)
