"""A query in DuckDB. It is printed, or written to a path that follows it."""

import csv
import os
import sys

import duckdb

connection = duckdb.connect(config={"threads": os.environ["WORKERS"]})
connection.execute("SET enable_progress_bar = false")
query, *target = sys.argv[1:]
result = connection.sql(query)
if target:
    os.makedirs(os.path.dirname(target[0]))
    (result.write_parquet if target[0].endswith(".parquet") else result.write_csv)(target[0])
else:
    csv.writer(sys.stdout).writerows([result.columns, *result.fetchall()])
