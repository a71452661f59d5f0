"""How often each word follows another, as a share of its followers, by the "pairs" pattern.

A custom partition sends all of a word's pairs to one reducer, and a secondary sort puts its total
first, so the reducer holds one count at a time.

hop run examples/pairs.py books/ -o shares/
"""

import sys
from itertools import groupby, pairwise
from operator import itemgetter

import hop

TOTAL = ""  # sorts before any word


def mapper(line):
    for word, follower in pairwise(line.lower().split()):
        yield (word, follower), 1
        yield (word, TOTAL), 1


def add(pair, counts):
    yield pair, sum(counts)


def shares(word, pairs):
    counts = ((pair, sum(n for _, n in same)) for pair, same in groupby(pairs, itemgetter(0)))
    _pair, total = next(counts)
    for (_word, follower), count in counts:
        yield f"{word} {follower}", count / total


job = hop.read_text(sys.argv[1:]).map_reduce(
    mapper, shares, add, partition_by=itemgetter(0), group_by=itemgetter(0), sort_by=itemgetter(1)
)
