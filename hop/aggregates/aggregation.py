"""`group_by().agg()`: from rows to states, from many states to one, and from states to results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from hop.aggregates.custom import Custom
from hop.aggregates.formula import Estimand, Formula
from hop.aggregates.parts import ROWS, Greatest, Least, Part
from hop.columns import OBJECT, concat, key_bytes
from hop.expressions import planning, select
from spill.partition import hash_keys


@dataclass(frozen=True, eq=False)
class Aggregation:
    keys: Sequence[pl.Expr]
    formulas: Mapping[str, Formula]
    counts_rows: bool = False
    """Whether to keep each group's size even if no formula needs it."""

    @cached_property
    def key_names(self) -> list[str]:
        return [key.meta.output_name() for key in self.keys]

    @cached_property
    def parts(self) -> list[Part]:
        needed = [part for formula in self.formulas.values() for part in formula.parts]
        extra = [ROWS] if self.counts_rows or not needed else []
        return list({part.name: part for part in (*needed, *extra)}.values())

    @cached_property
    def state_names(self) -> list[str]:
        merges = (each.meta.output_name() for part in self.parts for each in part.merge())
        return [*self.key_names, *merges]

    @cached_property
    def estimands(self) -> dict[str, Estimand]:
        return {name: each.estimand for name, each in self.formulas.items() if each.estimand}

    @cached_property
    def inputs(self) -> list[pl.Expr]:
        return [*self.keys, *(part.input.alias(part.name) for part in self.parts)]

    @property
    def ordered_columns(self) -> frozenset[str]:
        extremes = (part.input.meta for part in self.parts if isinstance(part, Least | Greatest))
        return frozenset(meta.output_name() for meta in extremes if meta.is_column())

    def tally(self, rows: pl.LazyFrame, typed: bool = True) -> pl.DataFrame:
        """The state of each key. Unless `typed`, other batches' columns may have other types."""
        inputs = select(rows, self.inputs)
        schema = inputs.collect_schema()
        if not typed or OBJECT in schema.values():
            frame = inputs.collect()
            frame = frame.with_columns(part.untyped(frame[part.name]) for part in self.parts)
            inputs, schema = frame.lazy(), frame.schema
        starts = [each for part in self.parts for each in part.start(schema[part.name])]
        states = self._by_key(inputs, schema, starts)
        for part in self.parts:
            states = part.started(states)
        return states

    def merge(self, frames: Sequence[pl.DataFrame], *more: pl.Expr) -> pl.DataFrame:
        frame = concat(frames)
        merges = [each for part in self.parts for each in part.merge()]
        states = self._by_key(frame.lazy(), frame.schema, [*merges, *more])
        for part in self.parts:
            states = part.merged(states)
        return states

    def results(self, states: pl.DataFrame) -> pl.DataFrame:
        states = self._extracted(states)
        values = (formula.value.alias(name) for name, formula in self.formulas.items())
        results = select(states, [*map(pl.col, self.key_names), *values])
        return results.with_columns(_narrowed(results[name]) for name in self.formulas)

    def hashes(self, states: pl.DataFrame, typed: bool, seed: int = 0) -> pl.Series:
        """Of each row's key. Unless `typed`, other frames' keys may have other types."""
        if not self.keys:
            return pl.zeros(states.height, pl.UInt64, eager=True)
        keys = states[self.key_names]
        stand_ins = (key_bytes(key) for key in keys if not typed or key.dtype == OBJECT)
        return hash_keys(keys.with_columns(stand_ins), seed)

    def of_no_rows(self, schema: pl.Schema | None) -> pl.DataFrame:
        """The states of an empty input: none, or one if there are no keys."""
        names = (name for each in self.inputs for name in each.meta.root_names())
        return self.tally(pl.LazyFrame(schema=schema or dict.fromkeys(names, pl.Null)))

    def states_schema(self, schema: pl.Schema) -> pl.Schema:
        """The columns that formulas can read."""
        with planning("agg", self.inputs):
            return self._extracted(self.of_no_rows(schema).clear()).schema

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema | None:
        if schema is None:
            return None
        with planning("agg", self.inputs):
            results = self.results(self.of_no_rows(schema).clear())
        untyped = any(isinstance(part, Custom) and not part.aggregate.dtype for part in self.parts)
        return None if untyped else results.schema

    def _extracted(self, states: pl.DataFrame) -> pl.DataFrame:
        for part in self.parts:
            states = part.extracted(states)
        return states

    def _by_key(
        self, rows: pl.LazyFrame, schema: pl.Schema, aggregations: list[pl.Expr]
    ) -> pl.DataFrame:
        keys = self.key_names
        if not keys:
            return rows.select(aggregations).collect()
        objects = [key for key in keys if schema[key] == OBJECT]
        if not objects:
            return rows.group_by(keys).agg(aggregations).collect()
        # Equal objects may have different pickles.
        frame = rows.collect()
        stand_ins = {key: key_bytes(frame[key]).alias(f"hop.key.{key}") for key in objects}
        grouped = frame.group_by(*(stand_ins.get(key, key) for key in keys))
        names = (aggregation.meta.output_name() for aggregation in aggregations)
        return grouped.agg(pl.col(objects).first(), *aggregations)[[*keys, *names]]


def _narrowed(column: pl.Series) -> pl.Series:
    """Sums are kept in 128 bits, and come out in 64 if they fit."""
    if column.dtype != pl.Int128:
        return column
    narrow = column.cast(pl.Int64, strict=False)
    return narrow if narrow.null_count() == column.null_count() else column
