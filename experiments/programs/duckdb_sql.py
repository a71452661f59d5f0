"""A query in DuckDB."""

import csv
import os
import sys

import duckdb

connection = duckdb.connect(config={"threads": os.environ["WORKERS"]})
connection.execute("SET enable_progress_bar = false")
result = connection.sql(sys.argv[1])
csv.writer(sys.stdout).writerows([result.columns, *result.fetchall()])
