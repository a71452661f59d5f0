"""The top 100 words in Polars, of text whose only whitespace is spaces and line feeds."""

import sys

import polars as pl

path, *options = sys.argv[1:]
line = pl.col("line").str.to_lowercase() if "--lower" in options else pl.col("line")
words = line.str.extract_all(options[-1]) if "--pattern" in options else line.str.split(" ")
rows = pl.scan_lines(path).select(word=words).explode("word", empty_as_null=False)
top = rows.group_by("word").len("count").top_k(100, by=["count", "word"], reverse=[False, True])
print(top.collect(engine="streaming").write_csv(), end="")
