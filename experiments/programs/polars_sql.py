"""A query in Polars' streaming engine. It is printed, or written to a path that follows it."""

import re
import sys

import polars as pl

query, *target = sys.argv[1:]
tables = {}


def scan(found):
    path, name = found[1], f"table_{len(tables)}"
    if path.endswith(".parquet"):
        tables[name] = pl.scan_parquet(path)
    elif path.endswith(".jsonl"):
        tables[name] = pl.scan_ndjson(path)
    else:
        tables[name] = pl.scan_csv(path, try_parse_dates='"at"' in query)
    return name


query = re.sub("'(/[^']*)'", scan, query)
result = pl.SQLContext(tables).execute(query)
if not target:
    print(result.collect(engine="streaming").write_csv(), end="")
elif target[0].endswith(".parquet"):
    result.sink_parquet(target[0], mkdir=True)
else:
    result.sink_csv(target[0], mkdir=True)
