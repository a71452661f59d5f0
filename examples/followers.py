"""Which words follow each word, in alphabetical order: a combiner and a secondary sort.

hop run examples/followers.py books/ -o followers/ --format jsonl
"""

import sys
from itertools import groupby, pairwise
from operator import itemgetter

import hop


def mapper(line):
    if not line.strip():
        hop.increment("blank lines")
    for pair in pairwise(line.lower().split()):
        yield pair, 1


def add(pair, counts):
    yield pair, sum(counts)


def followers(word, pairs):
    """The pairs come sorted, so each follower's counts are together."""
    by_pair = groupby(pairs, itemgetter(0))
    yield word, {pair[1]: sum(count for _, count in counts) for pair, counts in by_pair}


job = hop.read_text(sys.argv[1:]).map_reduce(mapper, followers, add, group_by=itemgetter(0))
