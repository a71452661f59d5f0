"""FROM with several tables: one name for each column, and joins in an order that has keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
from sqlglot import exp

from hop.query.scope import Node, Scope, show, unsupported
from hop.recipe import How, Ingredient, Join, Recipe
from hop.steps import Filter, Select
from spill.errors import HopError


@dataclass(frozen=True, eq=False)
class Table:
    alias: str
    recipe: Recipe
    schema: pl.Schema
    clause: Node | None
    """The JOIN that brings it in."""

    @property
    def how(self) -> How:
        kind = f"{self.clause.side} {self.clause.kind}".lower() if self.clause else ""
        kinds: tuple[How, ...] = ("semi", "anti", "left")
        return next((each for each in kinds if each in kind), "inner")


def joined(
    select: exp.Select, tables: Sequence[Table]
) -> tuple[list[Ingredient], exp.Select, pl.Schema]:
    """The operations that give one table, the query as it reads that table, and its schema."""
    names = _Names(tables)
    select = names.resolved(select)
    scope = Scope(names.schema)
    first, *waiting = tables
    operations: list[Ingredient] = [
        Select([pl.col(a).alias(b) for a, b in names.of[first].items()])
    ]
    conditions = {table: names.join_conditions(table) for table in waiting}
    loose = [each for table in waiting if table.how == "inner" for each in conditions.pop(table)]
    loose += _conjuncts(select.args["where"].this) if select.args.get("where") else []
    present = {*names.of[first].values()}
    while waiting:
        table = _next_table(waiting, loose, present, names)
        waiting.remove(table)
        own = {*names.of[table].values()}
        candidates = conditions.get(table, loose)
        pairs = {each: pair for each in candidates if (pair := _key_pair(each, present, own))}
        rest = [each for each in candidates if each not in pairs]
        recipe = table.recipe.then(Select([pl.col(a).alias(b) for a, b in names.of[table].items()]))
        if table.how == "inner":
            loose = rest
        elif rest:
            recipe = recipe.then(
                Filter([scope.condition(_of_one_side(each, own)) for each in rest])
            )
        left_on, right_on = ([scope.checked(pair[at]) for pair in pairs.values()] for at in (0, 1))
        if not pairs and table.how != "inner":
            raise unsupported(table.clause, f"{table.how.upper()} JOIN without an equality")
        kept = {name: name for name in names.of[table].values()}
        operations.append(
            Join((recipe,), table.how if pairs else "cross", left_on, right_on, renamed=kept)
        )
        present |= own
    select.set("where", exp.Where(this=exp.and_(*loose)) if loose else None)
    return operations, select, names.visible_schema


def _next_table(
    waiting: list[Table], loose: list[Node], present: set[str], names: "_Names"
) -> Table:
    """The first that has a key, among the inner joins up to the next join of another kind."""
    for table in waiting:
        if table.how != "inner":
            break
        if any(_key_pair(each, present, {*names.of[table].values()}) for each in loose):
            return table
    return waiting[0]


def _key_pair(condition: Node, left: set[str], right: set[str]) -> tuple[Node, Node] | None:
    if isinstance(condition, exp.EQ):
        sides = condition.this, condition.expression
        for one, other in (sides, sides[::-1]):
            if set() < _columns(one) <= left and set() < _columns(other) <= right:
                return one, other
    return None


def _of_one_side(condition: Node, own: set[str]) -> Node:
    if not _columns(condition) <= own:
        raise unsupported(condition, "outer, semi or anti JOIN on such a condition")
    return condition


def _columns(node: Node) -> set[str]:
    return {column.parts[0].name for column in node.find_all(exp.Column)}


def _conjuncts(node: Node) -> list[Node]:
    node = node.unnest()
    return (
        [p for each in node.flatten() for p in _conjuncts(each)]
        if isinstance(node, exp.And)
        else [node]
    )


class _Names:
    """A column keeps its name if no other table has it, and is otherwise `table.name`."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self._tables = tables
        every = [name.lower() for table in tables for name in table.schema]
        self.of = {
            table: {
                name: name if every.count(name.lower()) == 1 else f"{table.alias or at}.{name}"
                for name in table.schema
            }
            for at, table in enumerate(tables)
        }
        aliases = [table.alias.lower() for table in tables if table.alias]
        if twice := [alias for alias in aliases if aliases.count(alias) > 1]:
            raise HopError(f"FROM has two tables named {twice[0]!r}. Give one another name with AS")
        self._visible = [table for table in tables if table.how not in ("semi", "anti")]
        self.schema, self.visible_schema = self._schema(tables), self._schema(self._visible)

    def resolved(self, select: exp.Select) -> exp.Select:
        """A copy with no FROM, in which each column has its one name."""
        select = select.copy()
        for name in [name for name in select.args if name.rstrip("_") in ("from", "joins", "with")]:
            select.set(name, None)
        items = [each for item in select.expressions for each in self._expanded(item)]
        aliases = {item.alias.lower() for item in items}
        select.set("expressions", items)
        for column in list(select.find_all(exp.Column)):
            is_ordering = isinstance(column.parent, exp.Ordered) and not column.table
            if not (is_ordering and column.name.lower() in aliases):
                column.replace(self._column(column, self._visible))
        return select

    def join_conditions(self, table: Table) -> list[Node]:
        assert table.clause
        earlier = self._tables[: self._tables.index(table)]
        conditions = [
            self._column(exp.column(name), earlier).eq(self._column(exp.column(name), [table]))
            for name in self._using(table)
        ]
        if on := table.clause.args.get("on"):
            tables = [*(each for each in earlier if each in self._visible), table]
            on = on.transform(lambda n: self._column(n, tables) if isinstance(n, exp.Column) else n)
            conditions += _conjuncts(on)
        return conditions

    def _expanded(self, item: Node) -> Iterator[Node]:
        if not item.is_star:
            name = (
                item.alias_or_name
                if isinstance(item, exp.Alias | exp.Column)
                else item.sql("duckdb", normalize_functions="lower")
            )
            yield exp.alias_(item.unalias(), name, quoted=True)
            return
        owner = item.table.lower() if isinstance(item, exp.Column) else ""
        left_out = {each.name.lower() for each in item.find(exp.Star).args.get("except_") or ()}
        tables = [table for table in self._visible if owner in ("", table.alias.lower())]
        if not tables:
            raise HopError(f"{show(item)} names no table in FROM")
        for table in tables:
            merged = set() if owner else self._using(table)
            for name, unique in self.of[table].items():
                if name.lower() not in left_out and name.lower() not in merged:
                    yield exp.alias_(exp.column(unique, quoted=True), name, quoted=True)

    def _column(self, column: Node, tables: Sequence[Table]) -> Node:
        first, *rest = (part.name for part in column.parts)
        owners = [table for table in tables if rest and table.alias.lower() == first.lower()]
        if owners:
            first, *rest = rest
            Scope(owners[0].schema).column(first)
        found = [
            self.of[table][name]
            for table in owners or tables
            if (name := Scope(table.schema).find(first))
            and (len(owners or tables) == 1 or first.lower() not in self._using(table))
        ]
        if len(found) > 1:
            raise HopError(f"{first!r} is in more than one table. Write {' or '.join(found)}")
        if not found:
            return column  # an alias, or else a mistake that the query's own check will name
        parts: list[Any] = [*found, *rest]
        return exp.column(*reversed(parts), quoted=True)

    def _using(self, table: Table) -> list[str]:
        return [
            each.name.lower() for each in (table.clause and table.clause.args.get("using")) or ()
        ]

    def _schema(self, tables: Sequence[Table]) -> pl.Schema:
        return pl.Schema(
            {self.of[t][name]: kind for t in tables for name, kind in t.schema.items()}
        )
