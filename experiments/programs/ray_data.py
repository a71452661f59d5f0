"""Ray Data at its quickest: a library totals each block, and Polars those totals in the driver.

Its own `groupby` in place of that last step is several times slower.
"""

import polars as pl
import pyarrow.csv
import ray

KEYS = ["l_returnflag", "l_linestatus"]


def top_words(path):
    def count(batch):
        text = pl.from_arrow(batch)["bytes"].cast(pl.String)
        lines = text.str.replace_many(dict.fromkeys("\t\r\v\f\n", " ")).to_frame("word")
        words = lines.select(pl.col("word").str.split(" ").explode()).filter(pl.col("word") != "")
        return words.group_by("word").len().to_arrow(compat_level=pl.CompatLevel.oldest())

    counts = _of_blocks(ray.data.read_binary_files(str(path)), count).group_by("word").sum()
    return counts.sort("len", "word", descending=[True, False]).head(100).collect().rows()


def totals(path):
    def total(batch):
        return batch.group_by(KEYS).aggregate([("l_quantity", "sum"), ([], "count_all")])

    columns = pyarrow.csv.ConvertOptions(include_columns=[*KEYS, "l_quantity"])
    rows = ray.data.read_csv(str(path), convert_options=columns, file_extensions=None)
    sums = _of_blocks(rows, total).group_by(KEYS).agg(pl.sum("l_quantity_sum", "count_all"))
    return sums.sort(KEYS).collect().rows()


def _of_blocks(rows, function):
    as_arrow = {"batch_size": None, "batch_format": "pyarrow"}
    blocks = rows.map_batches(function, **as_arrow).iter_batches(**as_arrow)
    return pl.concat(map(pl.from_arrow, blocks)).lazy()
