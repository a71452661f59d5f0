"""GROUP BY and HAVING. Every item is worked out in the aggregation, where bars can be kept."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import polars as pl
from sqlglot import exp

from hop.aggregates.aggregation import Aggregation
from hop.aggregates.formula import Formula
from hop.operations import Operation
from hop.query.aggregates import aggregate, aggregates_in, estimable, is_aggregate
from hop.query.scope import Node, Scope, show
from hop.snapshot import bar_columns
from hop.steps import Filter
from spill.errors import HopError


class Grouping:
    def __init__(self, rows: Scope, keys: list[Node], items: dict[str, Node]) -> None:
        self._rows, self._items = rows, items
        self._formulas: dict[Node, Formula] = {}
        self._keys: dict[str, pl.Expr] = {}
        for key in map(rows.checked, keys):
            if not any(key.meta.eq(known) for known in self._keys.values()):
                selected = (name for name, node in items.items() if self._is(node, key))
                self._keys[next(selected, f"hop.key.{len(self._keys)}")] = key

    def operations(self, having: Node | None) -> list[Operation]:
        tested = {
            node: f"hop.having.{at}"
            for at, node in enumerate(aggregates_in(having) if having else ())
        }
        items = {name: node for name, node in self._items.items() if name not in self._keys}
        items |= {name: node for node, name in tested.items()}
        keys = [key.alias(name) for name, key in self._keys.items()]

        used = (each for node in items.values() for each in aggregates_in(node))
        every = {str(at): self._formula(each) for at, each in enumerate(used)}
        states = Aggregation(keys, every).states_schema(self._rows.schema)
        groups = self._scope(states, lambda node: self._formula(node).value)
        aggregation = Aggregation(
            keys, {name: self._column(groups, node) for name, node in items.items()}
        )
        if clash := {bar for name in aggregation.estimands for bar in bar_columns(name)} & {
            *self._items
        }:
            raise HopError(f"{min(clash)!r} is the name of an error bar. Choose another alias")
        if having is None:
            return [aggregation]
        results = aggregation.schema_after(self._rows.schema)
        assert results is not None
        return [
            aggregation,
            Filter([self._scope(results, lambda node: pl.col(tested[node])).condition(having)]),
        ]

    def _formula(self, node: Node) -> Formula:
        if node not in self._formulas:
            self._formulas[node] = aggregate(self._rows, node)
        return self._formulas[node]

    def _column(self, groups: Scope, node: Node) -> Formula:
        parts = tuple(part for each in aggregates_in(node) for part in self._formula(each).parts)
        with_bars = estimable(node, self._formula)
        return Formula(parts, groups.checked(node), with_bars.estimand if with_bars else None)

    def _scope(self, schema: pl.Schema, value_of: Callable[[Node], pl.Expr]) -> Scope:
        def substitute(node: Node) -> pl.Expr | None:
            if is_aggregate(node):
                return value_of(node)
            for name, key in self._keys.items():
                if self._is(node, key):
                    return pl.col(name)
            if isinstance(node, exp.Column):
                self._rows(node)
                raise HopError(
                    f"{show(node)} must be in GROUP BY, or inside an aggregate such as min"
                )
            return None

        return replace(self._rows, schema=schema, substitute=substitute)

    def _is(self, node: Node, key: pl.Expr) -> bool:
        with contextlib.suppress(HopError, pl.exceptions.PolarsError):
            return not aggregates_in(node) and self._rows(node).meta.eq(key)
        return False
