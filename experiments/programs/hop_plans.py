"""Plans for `hop run`, by name, that use what HOP's SQL cannot say."""

import math
import sys

import polars as pl

import hop


class GeometricMean(hop.Aggregate):
    dtype = pl.Float64

    def create(self):
        return 0.0, 0

    def add(self, state, values):
        return self.merge(state, (values.log().sum(), len(values)))

    def merge(self, state, other):
        return state[0] + other[0], state[1] + other[1]

    def extract(self, state):
        return math.exp(state[0] / state[1])


def batches(sales):
    def with_paid(rows):
        return rows.select("country", paid=rows["price"].to_numpy() * rows["quantity"].to_numpy())

    paid = sales.select("country", "price", "quantity").map_batches(with_paid)
    return paid.group_by("country").agg(paid=hop.sum("paid"))


def own_aggregate(sales):
    return sales.group_by("country").agg(price=GeometricMean("price"))


def sketches(sales):
    return sales.agg(
        buyers=hop.count_distinct("buyer", error=0.01), price=hop.median("price", error=0.01)
    )


def union(sales, more):
    return sales.union(hop.read_parquet(more)).group_by("country").agg(n=hop.count())


def anti_join(sales, deliveries):
    undelivered = sales.join(hop.read_parquet(deliveries), "id", how="anti")
    return undelivered.group_by("country").agg(n=hop.count())


def two_jobs(sales):
    return sales.group_by("buyer").agg(n=hop.count()).group_by("n").agg(buyers=hop.count())


name, first, *others = sys.argv[1:]
job = globals()[name](hop.read_csv(first), *others)
