"""From a SELECT's clauses to a plan's operations."""

from dataclasses import dataclass, field

import polars as pl
from sqlglot import exp

from hop.aggregates.aggregation import Aggregation
from hop.errors import check_count
from hop.operations import Operation, Sort, Top
from hop.query.aggregates import aggregates_in
from hop.query.grouping import Grouping
from hop.query.scope import Node, Scope, literal
from hop.steps import Filter, Select
from spill.errors import HopError


def translate(select: exp.Select, schema: pl.Schema, table: str = "") -> list[Operation]:
    """`table` is the name that may qualify a column."""
    return _Query(select, Scope(schema, table)).operations()


@dataclass
class _Query:
    select: exp.Select
    scope: Scope
    items: dict[str, Node] = field(default_factory=dict)
    """The result's columns, and then the hidden ones that ORDER BY needs."""

    def operations(self) -> list[Operation]:
        clauses = self.select.args
        self._list_items()
        visible = list(self.items)
        sort = self._sort(visible)
        operations: list[Operation] = []
        if where := clauses.get("where"):
            operations.append(Filter([self.scope.condition(self._inlined(where.this))]))

        if (
            clauses.get("group")
            or clauses.get("having")
            or any(map(aggregates_in, self.items.values()))
        ):
            having = clauses.get("having") and self._inlined(clauses["having"].this)
            operations += Grouping(self.scope, self._keys(visible), self.items).operations(having)
        else:
            operations.append(
                Select([self.scope.checked(n).alias(name) for name, n in self.items.items()])
            )

        if clauses.get("distinct"):
            if len(self.items) > len(visible):
                raise HopError("with DISTINCT, ORDER BY can use only what is selected")
            operations.append(Aggregation(list(map(pl.col, visible)), {}))
        limit, offset = (_count(clauses.get(name), name) for name in ("limit", "offset"))
        if limit is not None or offset:
            operations.append(
                Top((1 << 31 if limit is None else limit) + (offset or 0), sort, offset or 0)
            )
        elif sort:
            operations.append(sort)
        return [*operations, Select(list(map(pl.col, visible)))]

    def _list_items(self) -> None:
        for item in self.select.expressions:
            if item.is_star and (star := item.find(exp.Star)):
                left_out = [
                    self.scope(each).meta.output_name() for each in star.args.get("except_") or ()
                ]
                named = [
                    (name, exp.column(name, quoted=True))
                    for name in self.scope.schema
                    if name not in left_out
                ]
            elif isinstance(item, exp.Column):
                named = [(self.scope.find(item.name) or item.name, self._inlined(item))]
            else:
                name = item.alias or item.sql("duckdb", normalize_functions="lower")
                named = [(name, self._inlined(item.unalias()))]
            for name, node in named:
                while name in self.items:
                    name += "_1"
                self.items[name] = node

    def _item(self, node: Node) -> str | None:
        """The item that a bare name stands for."""
        if not isinstance(node, exp.Column) or node.table:
            return None
        return next((name for name in self.items if name.lower() == node.name.lower()), None)

    def _inlined(self, node: Node) -> Node:
        """With each alias replaced by what it names, unless a column has that name."""

        def inline(each: Node) -> Node:
            name = self._item(each)
            return exp.paren(self.items[name]) if name and not self.scope.find(name) else each

        return node.transform(inline).unnest()

    def _position(self, node: Node, visible: list[str]) -> str | None:
        if not (isinstance(node, exp.Literal) and node.is_int):
            return None
        if not 1 <= int(node.name) <= len(visible):
            raise HopError(f"there is no column number {node.name}: the SELECT has {len(visible)}")
        return visible[int(node.name) - 1]

    def _keys(self, visible: list[str]) -> list[Node]:
        if not (group := self.select.args.get("group")):
            return []
        if group.args.get("all"):
            return [self.items[name] for name in visible if not aggregates_in(self.items[name])]
        return [
            self.items[name] if (name := self._position(node, visible)) else self._inlined(node)
            for node in group.expressions
        ]

    def _sort(self, visible: list[str]) -> Sort | None:
        keys: list[tuple[pl.Expr, bool]] = []
        for ordered in order.expressions if (order := self.select.args.get("order")) else ():
            node = ordered.this
            is_all = isinstance(node, exp.Var | exp.Column) and node.sql().lower() == "all"
            for name in (
                visible
                if is_all
                else [self._position(node, visible) or self._item(node) or self._hide(node)]
            ):
                if ordered.args.get("nulls_first"):
                    keys.append((pl.col(name).is_not_null(), False))
                keys.append((pl.col(name), bool(ordered.args.get("desc"))))
        return Sort(*zip(*keys, strict=True)) if keys else None

    def _hide(self, node: Node) -> str:
        node = self._inlined(node)
        name = next(
            (name for name, item in self.items.items() if item == node),
            f"hop.order.{len(self.items)}",
        )
        self.items.setdefault(name, node)
        return name


def _count(clause: Node, name: str) -> int | None:
    if clause is None:
        return None
    check_count(name.upper(), count := literal(clause.expression), least=0)
    return int(min(count, 1 << 30))
