"""The top 100 words in DuckDB.

It is timed splitting at spaces and tabs, its fastest formulation. With `exact` after the path it
also splits at the rare other whitespace, as HOP does, and that answer is the one compared. It also
takes the options `--lower` and `--pattern` of `hop words`.
"""

import csv
import os
import sys

import duckdb

path, *options = sys.argv[1:]
line = "lower(line)" if "--lower" in options else "line"
if "--pattern" in options:
    words = f"regexp_extract_all({line}, '{options[-1]}')"
elif "exact" in options:
    words = rf"string_split(regexp_replace({line}, '[\t\v\f\r]', ' ', 'g'), ' ')"
else:
    words = f"string_split(replace({line}, chr(9), ' '), ' ')"
if os.path.isdir(path):  # whole files are much quicker for it than its CSV reader on each
    lines = "SELECT unnest(string_split(content, chr(10))) AS line FROM read_text($1 || '/**')"
else:
    lines = """FROM read_csv($1, columns={'line': 'VARCHAR'}, delim='\x01', quote='', escape='',
        header=false, auto_detect=false, strict_mode=false, ignore_errors=true)"""
query = f"""
    SELECT word, count(*) AS count
    FROM (SELECT unnest({words}) AS word FROM ({lines}))
    WHERE word <> '' GROUP BY word ORDER BY count DESC, word LIMIT 100"""
connection = duckdb.connect(config={"threads": os.environ["WORKERS"]})
connection.execute("SET enable_progress_bar = false")
rows = connection.sql(query.replace("$1", "'" + path.replace("'", "''") + "'")).fetchall()
csv.writer(sys.stdout).writerows([("word", "count"), *rows])
