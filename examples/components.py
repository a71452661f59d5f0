"""The connected components of a graph, from a table of edges `source` and `target`.

Each node takes the least label among its neighbours. A round looks only at the nodes whose label
changed in the last, so a long thin tail costs little.

hop run examples/components.py edges.csv -o components/
"""

import sys

import polars as pl

import hop

one_way = hop.read_csv(sys.argv[1:])
edges = (
    one_way.select(node="source", neighbour="target")
    .union(one_way.select(node="target", neighbour="source"))
    .cache()
)


def spread(labels, changed):
    offers = changed.join(edges, on="node").group_by(node="neighbour").agg(offer=hop.min("label"))
    better = offers.join(labels, on="node").filter(pl.col("offer") < pl.col("label"))
    return better.select("node", label="offer")


job = edges.group_by("node").agg(label=hop.min("node")).iterate(spread, key="node")
