"""HOP: pipelined MapReduce with early answers and honest error bars.

Names load on first use, so that the command line can start its workers before it imports Polars.
"""

import importlib
from typing import TYPE_CHECKING

_NAMES = {
    "hop.aggregates.custom": "Aggregate",
    "hop.aggregates.formula": "Formula",
    "hop.aggregates.functions": "count count_distinct max mean median min quantile std sum var",
    "hop.errors": "FunctionError",
    "hop.plan": "GroupBy Plan",
    "hop.query": "sql",
    "hop.readers": "from_items read read_csv read_database read_jsonl read_parquet "
    "read_stream read_text",
    "hop.session": "Session",
    "hop.snapshot": "Snapshot",
    "hop.sources.custom": "Source",
    "hop.stopping": "Until budget deadline settled within",
    "spill.errors": "HopError",
    "tasktracker.context": "increment",
}

if TYPE_CHECKING:
    from hop.aggregates.custom import Aggregate as Aggregate
    from hop.aggregates.formula import Formula as Formula
    from hop.aggregates.functions import count as count
    from hop.aggregates.functions import count_distinct as count_distinct
    from hop.aggregates.functions import max as max
    from hop.aggregates.functions import mean as mean
    from hop.aggregates.functions import median as median
    from hop.aggregates.functions import min as min
    from hop.aggregates.functions import quantile as quantile
    from hop.aggregates.functions import std as std
    from hop.aggregates.functions import sum as sum
    from hop.aggregates.functions import var as var
    from hop.errors import FunctionError as FunctionError
    from hop.plan import GroupBy as GroupBy
    from hop.plan import Plan as Plan
    from hop.query import sql as sql
    from hop.readers import from_items as from_items
    from hop.readers import read as read
    from hop.readers import read_csv as read_csv
    from hop.readers import read_database as read_database
    from hop.readers import read_jsonl as read_jsonl
    from hop.readers import read_parquet as read_parquet
    from hop.readers import read_stream as read_stream
    from hop.readers import read_text as read_text
    from hop.session import Session as Session
    from hop.snapshot import Snapshot as Snapshot
    from hop.sources.custom import Source as Source
    from hop.stopping import Until as Until
    from hop.stopping import budget as budget
    from hop.stopping import deadline as deadline
    from hop.stopping import settled as settled
    from hop.stopping import within as within
    from spill.errors import HopError as HopError
    from tasktracker.context import increment as increment
else:
    _HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
    __all__ = sorted(_HOMES)

    def __dir__() -> list[str]:
        return __all__

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'hop' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
        return globals()[name]
