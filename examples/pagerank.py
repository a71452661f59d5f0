"""The pages of highest rank, from a table of links `source` and `target`.

Every page gets a rank of 0.15, and passes 0.85 of its own along its links.

hop run examples/pagerank.py links.csv
"""

import sys

import polars as pl

import hop

DAMPING, ROUNDS = 0.85, 10

links = hop.read_csv(sys.argv[1:]).select("source", "target").cache()
ends = links.select(page="source", out=1).union(links.select(page="target", out=0))
pages = ends.group_by("page").agg(links=hop.sum("out")).cache()


def step(ranks):
    shares = ranks.select("page", share=pl.col("rank") / pl.col("links"))
    votes = links.join(shares, left_on="source", right_on="page")
    received = votes.group_by(page="target").agg(received=hop.sum("share"))
    rank = 1 - DAMPING + DAMPING * pl.col("received").fill_null(0)
    return pages.join(received, on="page", how="left").select("page", "links", rank=rank)


job = pages.with_columns(rank=1.0).iterate(step, ROUNDS).select("page", "rank").top(100, by="rank")
