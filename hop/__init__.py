"""HOP: pipelined MapReduce with early answers and honest error bars.

Names load on first use, so that the command line can start its workers before it imports Polars.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hop.aggregates import count
    from hop.errors import FunctionError
    from hop.plan import GroupBy, Plan, from_items, read_text
    from hop.session import Session
    from hop.snapshot import Snapshot
    from spill.errors import HopError
    from tasktracker.context import increment

__all__ = [
    "FunctionError",
    "GroupBy",
    "HopError",
    "Plan",
    "Session",
    "Snapshot",
    "count",
    "from_items",
    "increment",
    "read_text",
]

_HOMES = {
    "FunctionError": "hop.errors",
    "HopError": "spill.errors",
    "Session": "hop.session",
    "Snapshot": "hop.snapshot",
    "count": "hop.aggregates",
    "increment": "tasktracker.context",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'hop' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(_HOMES.get(name, "hop.plan")), name)
        return globals()[name]
