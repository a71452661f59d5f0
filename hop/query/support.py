"""Refusing SQL that HOP does not run, by name, before any file is read."""

from sqlglot import exp

from hop.query import functions  # noqa: F401  (it fills HANDLERS)
from hop.query.aggregates import AGGREGATES
from hop.query.scope import HANDLERS, Node, kind_of, show, unsupported
from spill.errors import HopError

_CLAUSES = {
    "expressions",
    "from",
    "where",
    "group",
    "having",
    "order",
    "limit",
    "offset",
    "distinct",
}
_STRUCTURE = {
    exp.Alias,
    exp.Star,
    exp.Identifier,
    exp.Var,
    exp.Interval,
    exp.DataType,
    exp.DataTypeParam,
}
_STRUCTURE |= {
    exp.Where,
    exp.Group,
    exp.Having,
    exp.Order,
    exp.Ordered,
    exp.Limit,
    exp.Offset,
    exp.Distinct,
}
_NAMES = {
    exp.Window: "window functions (OVER)",
    exp.Subquery: "subqueries",
    exp.Select: "subqueries",
    exp.Exists: "subqueries",
}
_DEEPEST = 150


def check_supported(select: exp.Select) -> None:
    for name, clause in select.args.items():
        if clause and name.rstrip("_") not in _CLAUSES:
            first = clause[0] if isinstance(clause, list) else clause
            raise unsupported(
                first if isinstance(first, exp.Expression) else select, name.rstrip("_s").upper()
            )
    for node in select.walk(prune=lambda node: isinstance(node, exp.From)):
        if isinstance(node, exp.From):
            if not isinstance(table := node.this, exp.Table):
                raise unsupported(table, _NAMES.get(type(table)))
            for name in {name for name, value in table.args.items() if value} - {
                "this",
                "alias",
                "db",
                "catalog",
            }:
                raise unsupported(table, name.rstrip("s").upper())
            if table.alias_column_names:
                raise unsupported(table, "column aliases in FROM")
        elif node is not select:
            _check_node(node)


def _check_node(node: Node) -> None:
    kind = kind_of(node)
    if kind not in HANDLERS and kind not in AGGREGATES and kind not in _STRUCTURE:
        name = show(node).partition("(")[0].upper()
        usual = f"function {name}" if isinstance(node, exp.Func) else node.key.upper()
        raise unsupported(node, _NAMES.get(type(node), usual))
    if isinstance(node, exp.Distinct) and node.args.get("on"):
        raise unsupported(node, "DISTINCT ON")
    extras = {name for name, value in node.args.items() if value} - {
        "expressions",
        "all",
        "except_",
    }
    if isinstance(node, exp.Group | exp.Star) and extras:
        raise unsupported(node, min(extras).upper())
    if (
        not isinstance(node, exp.Connector)
        and not isinstance(node.parent, exp.Connector)
        and node.depth > _DEEPEST
    ):
        raise HopError(f"the SQL is nested more than {_DEEPEST} levels deep")
