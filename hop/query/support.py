"""Refusing SQL that HOP does not run, by name, before any file is read."""

from sqlglot import exp

from hop.query import functions  # noqa: F401  (it fills HANDLERS)
from hop.query.aggregates import AGGREGATES
from hop.query.scope import HANDLERS, Node, kind_of, show, unsupported
from spill.errors import HopError

_CLAUSES = {
    "expressions",
    "with",
    "from",
    "joins",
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
    **dict.fromkeys((exp.Subquery, exp.Select, exp.Exists), "subqueries outside FROM"),
}
_TABLE_PARTS = {"this", "alias", "db", "catalog"}
_DEEPEST = 150


def check_supported(select: Node) -> None:
    """Of one SELECT. Those in its WITH and its FROM have their own turns."""
    if not isinstance(select, exp.Select):
        raise unsupported(select, select.key.upper())
    if select.depth > _DEEPEST:
        raise HopError(f"the SQL is nested more than {_DEEPEST} levels deep")
    for name, clause in select.args.items():
        if clause and name.rstrip("_") not in _CLAUSES:
            first = clause[0] if isinstance(clause, list) else clause
            raise unsupported(
                first if isinstance(first, exp.Expression) else select, name.rstrip("_s").upper()
            )
    _check_all(select)


def _check_all(root: Node) -> None:
    for node in root.walk(prune=lambda node: isinstance(node, exp.From | exp.Join | exp.With)):
        if isinstance(node, exp.With):
            if node.args.get("recursive"):
                raise unsupported(node, "WITH RECURSIVE")
        elif isinstance(node, exp.From | exp.Join):
            _check_table(node.this)
            if isinstance(node, exp.Join):
                _check_join(node)
        elif node is not root or not isinstance(root, exp.Select):
            _check_node(node)


def _check_table(table: Node) -> None:
    if not isinstance(table, exp.Table | exp.Subquery):
        raise unsupported(table, table.key.upper())
    for name in {name for name, value in table.args.items() if value} - _TABLE_PARTS:
        raise unsupported(table, name.rstrip("s").upper())


def _check_join(join: Node) -> None:
    if join.method or join.side in ("RIGHT", "FULL"):
        cure = " (swap the tables of a LEFT JOIN)" * (join.side == "RIGHT")
        raise unsupported(join, f"{join.method or join.side} JOIN{cure}")
    if on := join.args.get("on"):
        _check_all(on)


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
