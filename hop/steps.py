"""Row steps: what a plan does to each row, with no regard to the others."""

import contextlib
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import polars as pl

from hop.batches import Batch, Frame, Query, Records
from hop.columns import conform, hide_objects, reveal_objects
from hop.errors import USER_FAULTS, FunctionError, StepFailed, brief, name_function
from hop.expressions import gist, planning, select
from hop.snapshot import HIDDEN, bar_columns
from spill.errors import HopError
from tasktracker.context import once_per_worker


class Step(ABC):
    name: ClassVar[str]
    calls_python: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, batch: Batch) -> Batch: ...

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema | None:
        """None stands for columns that only running a Python function can tell."""
        if schema is None:
            return None
        with planning(self.name):
            return self(Frame(pl.DataFrame(schema=schema))).frame().schema

    def carrying(self, estimates: Sequence[str]) -> tuple["Step", dict[str, str]]:
        """The step made to pass bars along, and the estimates' old names by their new ones.

        None is left if the step computes with one, as the result would have no bar.
        """
        return self, {}


@dataclass(frozen=True)
class Steps:
    """Steps in a row. Of a failure they can say which record of the input led to it."""

    steps: Sequence[Step] = ()

    def __call__(self, source: Batch) -> pl.DataFrame | None:
        if not isinstance(source, Query):
            return self._one_by_one(source)
        if not any(step.calls_python for step in self.steps):
            with contextlib.suppress(pl.exceptions.PolarsError):  # to be found again below
                batch: Batch = source
                for step in self.steps:
                    batch = step(batch)
                return batch.frame() if batch.height() else None
        return self._one_by_one(source.read())

    def _one_by_one(self, source: Batch) -> pl.DataFrame | None:
        batch = source
        for at, step in enumerate(self.steps):
            if not batch:
                return None
            try:
                batch = step(batch)
            except StepFailed as failed:
                places = self._trace(source, at, batch, failed.row)
                raise FunctionError.of(failed.role, failed.cause, *places) from failed.cause
            except pl.exceptions.PolarsError as error:
                places = self._trace(source, at, batch, _first_bad_row(step, batch))
                lines = [f"{step.name} failed: {gist(error)}", *places, *self._advice(at)]
                raise HopError("\n  ".join(lines)) from None
        return batch.frame() if batch else None

    def _advice(self, at: int) -> list[str]:
        if not any(isinstance(step, _Python) and not step.schema for step in self.steps[:at]):
            return []
        return ["If a function leaves a column out of some rows or null in them, give it schema="]

    def _trace(self, source: Batch, at: int, batch: Batch, row: int | None) -> list[str]:
        """Describe a row of the batch that step `at` was given."""
        origin = source.origin(None if row is None else self._source_row(source, at, row))
        places = [f"in {origin}"] if origin else []
        if row is not None:
            places.append(f"on the record {brief(batch.slice(row, row + 1).records()[0])}")
        return places

    def _source_row(self, source: Batch, at: int, row: int) -> int | None:
        """Bisect by running the earlier steps again, so that a clean run tracks nothing."""
        if at == 0:
            return row
        if any(isinstance(step, MapBatches) for step in self.steps[:at]):
            return None
        rows = source.slice(0, source.height())
        start, end = 0, rows.height()
        while end - start > 1:
            middle = (start + end) // 2
            batch = rows.slice(start, middle)
            try:
                for step in self.steps[:at]:
                    batch = step(batch) if batch else batch
            except (StepFailed, pl.exceptions.PolarsError):
                return None
            if row < batch.height():
                end = middle
            else:
                start, row = middle, row - batch.height()
        return start


def _first_bad_row(step: Step, batch: Batch) -> int | None:
    def fails(start: int, end: int) -> bool:
        try:
            step(rows.slice(start, end))
        except pl.exceptions.PolarsError:
            return True
        return False

    if step.calls_python:
        return None
    rows = Frame(batch.frame())
    start, end = 0, rows.height()
    while end - start > 1:
        middle = (start + end) // 2
        start, end = (start, middle) if fails(start, middle) else (middle, end)
    return start if fails(start, end) else None


@dataclass(frozen=True)
class _Polars(Step):
    expressions: Sequence[pl.Expr]

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema | None:
        if schema is None:
            return None
        with planning(self.name, self.expressions):
            return self(Frame(pl.DataFrame(schema=schema))).frame().schema

    def _computes_with(self, columns: Sequence[str]) -> bool:
        return any(
            meta.has_multiple_outputs()
            or (not meta.undo_aliases().meta.is_column() and {*meta.root_names()} & {*columns})
            for meta in (expression.meta for expression in self.expressions)
        )


class Filter(_Polars):
    name = "filter"

    def __call__(self, batch: Batch) -> Batch:
        return batch.transform(lambda rows: rows.filter(self.expressions))

    def carrying(self, estimates: Sequence[str]) -> tuple[Step, dict[str, str]]:
        return self, {name: name for name in estimates}


@dataclass(frozen=True)
class Select(_Polars):
    name = "select"
    extras: Mapping[str, str] = field(default_factory=dict)
    """More columns to pass along if they are there, as old names by new ones."""

    def __call__(self, batch: Batch) -> Batch:
        present = batch.frame().columns if self.extras else ()
        extras = [pl.col(old).alias(new) for new, old in self.extras.items() if old in present]
        return batch.transform(lambda rows: select(rows, [*self.expressions, *extras]))

    def carrying(self, estimates: Sequence[str]) -> tuple[Step, dict[str, str]]:
        if self._computes_with(estimates):
            return self, {}
        metas = (expression.meta for expression in self.expressions)
        kept = {m.output_name(): old for m in metas for old in m.root_names() if old in estimates}
        extras = {name: name for name in HIDDEN}
        for new, old in kept.items():
            extras.update(zip(bar_columns(new), bar_columns(old), strict=True))
        return replace(self, extras=extras), kept


class WithColumns(_Polars):
    name = "with_columns"

    def __call__(self, batch: Batch) -> Batch:
        return batch.transform(lambda rows: rows.with_columns(self.expressions))

    def carrying(self, estimates: Sequence[str]) -> tuple[Step, dict[str, str]]:
        touches = self._computes_with(estimates) or any(
            {meta.output_name(), *meta.root_names()} & {*estimates}
            for meta in (expression.meta for expression in self.expressions)
        )
        return self, {} if touches else {name: name for name in estimates}


@dataclass(frozen=True)
class _Python(Step):
    calls_python = True
    function: Callable[..., Any]
    setup: Callable[[], Any] | None = None
    schema: pl.Schema | None = None
    resource: str = field(default_factory=lambda: uuid.uuid4().hex)

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema | None:
        return self.schema

    def _bound(self) -> Callable[[Any], Any]:
        if self.setup is None:
            return self.function
        try:
            function, resource = self.function, once_per_worker(self.resource, self.setup)
        except USER_FAULTS as error:
            raise FunctionError.of(name_function("setup", self.setup), error) from error
        return lambda record: function(record, resource)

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
        function, records = self._bound(), batch.records()
        unread = iter(records)
        try:
            output = [
                result.copy() if type(result) in _REUSABLE else result
                for record in unread
                for result in _or_nothing(function(record))
            ]
        except USER_FAULTS as error:
            raise self._failed(error, position(records, unread)) from None
        return self._output(output)


def _or_nothing(results: Any) -> Any:
    """A function that should yield may return None instead."""
    return () if results is None else results


class MapBatches(_Python):
    name = "map_batches"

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
