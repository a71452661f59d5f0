"""SQL, parsed by sqlglot in DuckDB's dialect and turned into an ordinary plan."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import sqlglot
from sqlglot import exp

from hop.plan import Plan
from hop.query.clauses import translate
from hop.query.joins import Table, joined
from hop.query.scope import Node
from hop.query.support import check_supported
from hop.query.tables import source_of
from hop.readers import from_items
from hop.recipe import Deferred, Ingredient, Schemas
from hop.stages import schema_after
from hop.steps import Select
from spill.errors import HopError

_LONGEST_QUERY = 1 << 20


def sql(text: str, /, **tables: Plan | pl.DataFrame) -> Plan:
    """A SELECT as a plan. FROM names a file, a folder, a pattern, or one of `tables`."""
    return sql_plan(text, tables, {})


def sql_plan(
    text: str,
    tables: Mapping[str, Any],
    options: Mapping[str, Any],
    follow: Callable[[str], Plan] | None = None,
) -> Plan:
    """`options` are for the readers in FROM. `follow` makes a stream of the first name there."""
    if not isinstance(text, str) or len(text) > _LONGEST_QUERY:
        raise HopError(f"sql takes the text of a query, of at most {_LONGEST_QUERY:,} characters")
    select, tables = _parse(text), {name.lower(): table for name, table in tables.items()}
    if follow:
        aliases = {named.alias for named in select.find_all(exp.CTE)}
        files = (each for each in select.find_all(exp.Table, bfs=False) if each.name not in aliases)
        if not (first := next(files, None)) or not isinstance(first.this, exp.Identifier):
            raise HopError(
                "--follow needs a file, a pattern or an address in FROM, in single quotes"
            )
        name = ".".join(part.name for part in first.parts)
        tables[name.lower()] = follow(name)
    return _plan(text, select, tables, options)


def _plan(text: str, select: Node, tables: Mapping[str, Any], options: Mapping[str, Any]) -> Plan:
    check_supported(select := select.unnest())
    for named in select.ctes:
        plan = _renamed(_plan(text, named.this, tables, options), named)
        tables = {**tables, named.alias.lower(): plan}
    clauses = _from_clauses(select)
    plans = [
        _renamed(
            source_of(item, tables, options)
            if isinstance(item, exp.Table)
            else _plan(text, item.this, tables, options),
            item,
        )
        for item, _clause in clauses
    ]
    first, *others = plans or [from_items([None])]

    def build(schemas: Schemas, sizes: Sequence[int] = ()) -> list[Ingredient]:
        known = list(map(_known, schemas))
        if not others:
            return list(translate(select, known[0], clauses[0][0].alias_or_name if clauses else ""))
        sides = zip(clauses, plans, known, strict=True)
        every = [Table(_alias(item), p.recipe, s, clause) for (item, clause), p, s in sides]
        joins, rest, schema = joined(select, every, () if first.is_stream else sizes)
        return [*joins, *translate(rest, schema)]

    query = Deferred(tuple(each.recipe for each in others), text, build)
    return _with(first, query, [each.known_schema for each in (first, *others)])


def _with(plan: Plan, query: Deferred, schemas: Schemas) -> Plan:
    """Checked at once if it reads one table whose columns are known."""
    if len(schemas) > 1 or schemas[0] is None:
        return Plan(plan.recipe.then(query), None)
    operations: Any = query.build(schemas)
    return Plan(plan.recipe.then(query), schema_after(operations, schemas[0]))


def _from_clauses(select: exp.Select) -> list[tuple[Node, Node | None]]:
    """Each table or subquery, with its JOIN."""
    first = next((each for each in select.args.values() if isinstance(each, exp.From)), None)
    joins = select.args.get("joins") or ()
    return [(first.this, None), *((join.this, join) for join in joins)] if first else []


def _alias(item: Node) -> str:
    """A file goes by its name without folder or suffix."""
    is_file = isinstance(item.this, exp.Identifier) and not item.alias
    return Path(item.name).name.partition(".")[0] if is_file else str(item.alias)


def _renamed(plan: Plan, item: Node) -> Plan:
    """With the names in `AS t(a, b)`."""
    if not (names := item.alias_column_names):
        return plan

    def build(schemas: Schemas, _sizes: Sequence[int] = ()) -> list[Ingredient]:
        old = _known(schemas[0]).names()
        if len(names) > len(old):
            raise HopError(f"{item.alias} is given {len(names)} names for {len(old)} columns")
        new = [*names, *old[len(names) :]]
        return [Select([pl.col(a).alias(b) for a, b in zip(old, new, strict=True)])]

    return _with(plan, Deferred((), ", ".join(names), build), [plan.known_schema])


def _known(schema: pl.Schema | None) -> pl.Schema:
    if schema is None:
        raise HopError(
            "SQL needs its input's columns. The files have no rows and no header, "
            "or a Python function or a loop comes before it with no schema= after"
        )
    return schema


def _parse(text: str) -> exp.Select:
    try:
        statements = [each for each in sqlglot.parse(text, read="duckdb") if each]
    except sqlglot.ParseError as error:
        (first, *_) = error.errors
        if "recursion" in first["description"]:
            raise HopError("the SQL is nested too deeply") from None
        raise HopError(
            f"the SQL has a mistake on line {first['line']}, near {first['highlight']!r} "
            f"(column {first['col']}). A file's name goes in single quotes, and a column's "
            "in double quotes if it has spaces"
        ) from None
    except sqlglot.TokenError:
        raise HopError("the SQL has a quote or a comment that never closes") from None
    except RecursionError:
        raise HopError("the SQL is nested too deeply") from None
    if len(statements) != 1:
        raise HopError(f"give one SELECT statement, not {len(statements)}")
    if not isinstance(statement := statements[0], exp.Select):
        raise HopError(f"HOP's SQL has no {statement.key.upper()}. It runs a single SELECT")
    return statement
