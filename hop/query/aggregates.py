"""SQL's aggregate functions as formulas."""

import operator
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import polars as pl
from sqlglot import exp

from hop.aggregates import functions
from hop.aggregates.formula import Formula
from hop.query.operators import truth
from hop.query.scope import Node, Scope, is_number, kind_of, literal, unsupported

_APPROXIMATE = 0.01
_PLAIN: dict[type | str, Callable[[pl.Expr], Formula]] = {
    exp.Count: functions.count,
    exp.Sum: functions.sum,
    exp.CountIf: functions.sum,
    exp.Avg: functions.mean,
    "mean": functions.mean,
    exp.Min: functions.min,
    exp.LogicalAnd: functions.min,
    exp.Max: functions.max,
    exp.LogicalOr: functions.max,
    exp.Stddev: functions.std,
    exp.StddevSamp: functions.std,
    exp.StddevPop: partial(functions.std, ddof=0),
    exp.Variance: functions.var,
    exp.VariancePop: partial(functions.var, ddof=0),
    exp.Median: functions.median,
    exp.ApproxDistinct: partial(functions.count_distinct, error=_APPROXIMATE),
}
AGGREGATES = {*_PLAIN, exp.PercentileCont, exp.ApproxQuantile, exp.WithinGroup, exp.Filter}
_OPERATORS = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: operator.truediv,
}


def is_aggregate(node: Node) -> bool:
    return kind_of(node) in AGGREGATES


def aggregates_in(node: Node) -> list[Node]:
    """The outermost ones."""
    return [each for each in node.walk(prune=is_aggregate) if is_aggregate(each)]


def aggregate(scope: Scope, node: Node) -> Formula:
    keep = pl.lit(True)
    if filtered := isinstance(node, exp.Filter):
        node, keep = node.this, truth(scope, node.expression.this)
    argument, extra = _arguments(node)
    if argument is None or isinstance(argument, exp.Star):
        if not isinstance(node, exp.Count):
            raise unsupported(node)
        return functions.count(pl.when(keep).then(1)) if filtered else functions.count()
    if distinct := isinstance(argument, exp.Distinct):
        if len(argument.expressions) != 1 or not isinstance(node, exp.Count | exp.Min | exp.Max):
            raise unsupported(node, "DISTINCT here")
        argument = argument.expressions[0]
    values = pl.when(keep).then(scope.checked(argument)) if filtered else scope.checked(argument)
    if distinct and isinstance(node, exp.Count):
        return functions.count_distinct(values)
    if kind_of(node) in _PLAIN and extra is None:
        return _PLAIN[kind_of(node)](values)
    if extra is None or kind_of(node) in _PLAIN:
        raise unsupported(node)
    error = _APPROXIMATE if isinstance(node, exp.ApproxQuantile) else None
    return functions.quantile(values, float(literal(extra)), error=error)


def _arguments(node: Node) -> tuple[Node, Node]:
    """What is aggregated, and any second argument."""
    if isinstance(node, exp.WithinGroup):
        (ordered, *_) = node.expression.expressions
        if not isinstance(node.this, exp.PercentileCont) or ordered.args.get("desc"):
            raise unsupported(node, "WITHIN GROUP of this kind")
        return ordered.this, node.this.this
    arguments = node.iter_expressions()
    return next(arguments, None), next(arguments, None)


def estimable(node: Node, formula_of: Callable[[Node], Formula]) -> Formula | None:
    """The node as arithmetic on aggregates, if that has error bars."""
    found = _arithmetic(node, formula_of)
    return found if isinstance(found, Formula) and found.estimand else None


def _arithmetic(node: Node, formula_of: Callable[[Node], Formula]) -> Any:
    if is_aggregate(node):
        return formula_of(node)
    if is_number(node):
        return float(value) if isinstance(value := literal(node), Decimal) else value
    if type(node) not in (exp.Paren, exp.Neg, exp.Round, exp.Cast, exp.Nullif, *_OPERATORS):
        return None
    if (first := _arithmetic(node.this, formula_of)) is None:
        return None
    if type(node) in _OPERATORS:
        second = _arithmetic(node.expression, formula_of)
        has_formula = isinstance(first, Formula) or isinstance(second, Formula)
        return _OPERATORS[type(node)](first, second) if second is not None and has_formula else None
    if not isinstance(first, Formula):
        return None
    match node:
        case exp.Paren():
            return first
        case exp.Neg():
            return -first
        case exp.Round() if (
            digits := literal(node.args.get("decimals") or exp.Literal.number(0))
        ) >= 0:
            return first.round(digits)
        case exp.Cast() if node.to.this.name in ("DOUBLE", "FLOAT"):
            return first
        case exp.Nullif() if is_number(node.expression) and literal(node.expression) == 0:
            return first  # the usual guard for a denominator, which a bar is never near
    return None
