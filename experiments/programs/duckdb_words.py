"""The top 100 words in DuckDB. Splitting at spaces and tabs is its fastest formulation."""

import csv
import os
import sys

import duckdb

(path,) = sys.argv[1:]
if os.path.isdir(path):  # whole files are much quicker for it than its CSV reader on each
    lines = "SELECT unnest(string_split(content, chr(10))) AS line FROM read_text($1 || '/**')"
else:
    lines = """FROM read_csv($1, columns={'line': 'VARCHAR'}, delim='\x01', quote='', escape='',
        header=false, auto_detect=false, strict_mode=false, ignore_errors=true)"""
query = f"""
    SELECT word, count(*) AS count
    FROM (SELECT unnest(string_split(replace(line, chr(9), ' '), ' ')) AS word FROM ({lines}))
    WHERE word <> '' GROUP BY word ORDER BY count DESC, word LIMIT 100"""
connection = duckdb.connect(config={"threads": os.environ["WORKERS"]})
connection.execute("SET enable_progress_bar = false")
rows = connection.sql(query.replace("$1", "'" + path.replace("'", "''") + "'")).fetchall()
csv.writer(sys.stdout).writerows([("word", "count"), *rows])
