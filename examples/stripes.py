"""As pairs.py, by the "stripes" pattern: a word's value is the counts of all its followers.

hop run examples/stripes.py books/ -o shares/
"""

import sys
from collections import Counter
from itertools import pairwise

import hop


def mapper(line):
    for word, follower in pairwise(line.lower().split()):
        yield word, {follower: 1}


def merged(stripes):
    counts = Counter()
    for stripe in stripes:
        counts.update(stripe)
    return counts


def combiner(word, stripes):
    yield word, merged(stripes)


def shares(word, stripes):
    counts = merged(stripes)
    total = counts.total()
    for follower, count in counts.items():
        yield f"{word} {follower}", count / total


job = hop.read_text(sys.argv[1:]).map_reduce(mapper, shares, combiner)
