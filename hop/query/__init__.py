"""SQL, parsed by sqlglot in DuckDB's dialect and turned into an ordinary plan."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl
import sqlglot
from sqlglot import exp

from hop.binding import Deferred
from hop.plan import Plan
from hop.query.clauses import translate
from hop.query.support import check_supported
from hop.query.tables import source_of
from spill.errors import HopError

_LONGEST_QUERY = 1 << 20


def sql(text: str, /, **tables: Plan | pl.DataFrame) -> Plan:
    """A SELECT as a plan. FROM names a file, a folder, a pattern, or one of `tables`."""
    return sql_plan(text, tables, {})


def sql_plan(text: str, tables: Mapping[str, Any], options: Mapping[str, Any]) -> Plan:
    """`options` are for the reader of the files in FROM."""
    if not isinstance(text, str) or len(text) > _LONGEST_QUERY:
        raise HopError(f"sql takes the text of a query, of at most {_LONGEST_QUERY:,} characters")
    select = _parse(text)
    check_supported(select)
    query = Deferred("sql", text, partial(translate, select))
    return source_of(select, tables, options).then(query)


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
