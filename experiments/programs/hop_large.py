"""Jobs whose state is as large as their input."""

import os
import sys

import polars as pl

import hop

name, path, output, memory = sys.argv[1:]


def longest(key, lines):
    yield key, max(map(len, lines))


text = hop.read_text(path)
plans = {
    "sort": text.sort(),
    "words": text.words().group_by("word").agg(count=hop.count()),
    "hot-key": text.map_reduce(lambda line: [("all", line)], longest),
    "median": text.agg(
        length=hop.median(pl.col("line").str.len_bytes()), lines=hop.count_distinct("line")
    ),
}
plans[name].write(output, "text", overwrite=True, memory=memory, workers=int(os.environ["WORKERS"]))
