"""Keeping a value as it was when a function gave it."""

import datetime as dt
import pickle
from decimal import Decimal
from typing import Any

from tasktracker.shipping import dumps

IMMUTABLE = frozenset(
    {type(None), bool, int, float, str, bytes, Decimal, dt.date, dt.datetime, dt.timedelta}
)


def detach(value: Any) -> Any:
    """An equal value that later changes to this one cannot reach."""
    kind = type(value)
    if kind in IMMUTABLE or (kind is tuple and IMMUTABLE.issuperset(map(type, value))):
        return value
    if kind is list or kind is set or kind is dict:
        items = value.values() if kind is dict else value
        if IMMUTABLE.issuperset(map(type, items)):
            return value.copy()
    return pickle.loads(dumps(value))
