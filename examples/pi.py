"""Estimate pi by throwing darts at a square, from a source of our own.

The bar says how near the answer is to that of all the darts, which is itself near to pi.

hop run examples/pi.py --within 0.0005
"""

import numpy as np
import polars as pl

import hop


class Darts(hop.Source):
    def __init__(self, handfuls, size):
        self.handfuls, self.size = handfuls, size
        self.schema = {"x": pl.Float64, "y": pl.Float64}

    def splits(self):
        return range(self.handfuls)

    def read(self, split):
        x, y = np.random.default_rng(split).random((2, self.size))
        return pl.DataFrame({"x": x, "y": y})


inside = pl.col("x") ** 2 + pl.col("y") ** 2 < 1
job = hop.read(Darts(10_000, 100_000)).agg(pi=4 * hop.mean(inside))
