"""The top 100 words by Python functions in HOP."""

import csv
import os
import sys

import hop


def mapper(line):
    for word in line.split():
        yield word, 1


def add(word, counts):
    yield word, sum(counts)


top = hop.read_text(sys.argv[1]).map_reduce(mapper, add, combiner=add).top(100, by="value")
rows = top.run(workers=int(os.environ["WORKERS"])).rows()
csv.writer(sys.stdout).writerows([("word", "count"), *rows])
