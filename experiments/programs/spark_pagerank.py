"""PageRank as in examples/pagerank.py, on Spark's DataFrames, which beat its RDDs."""

import os
import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as f

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
workers = int(os.environ["WORKERS"])
spark = (
    SparkSession.builder.master(f"local[{workers}]")
    .config("spark.driver.memory", "8g")
    .config("spark.sql.shuffle.partitions", workers)
    .config("spark.sql.join.preferSortMergeJoin", "false")
    .config("spark.ui.enabled", "false")
    .config("spark.ui.showConsoleProgress", "false")
    .getOrCreate()
)
links = spark.read.csv(sys.argv[1], "source LONG, target LONG", header=True)
links = links.repartition("source").cache()
ends = links.select(f.col("source").alias("page"), f.lit(1).alias("out"))
ends = ends.union(links.select("target", f.lit(0)))
pages = ends.groupBy("page").agg(f.sum("out").alias("links")).cache()
ranks = pages.withColumn("rank", f.lit(1.0))
for _ in range(10):
    shares = ranks.where("links > 0").selectExpr("page AS source", "rank / links AS share")
    votes = links.join(shares.hint("shuffle_hash"), "source")
    received = votes.groupBy(f.col("target").alias("page")).agg(f.sum("share").alias("received"))
    ranks = pages.join(received.hint("shuffle_hash"), "page", "left").selectExpr(
        "page", "links", "0.15 + 0.85 * coalesce(received, 0) AS rank"
    )
print("page,rank")
for row in ranks.orderBy(f.desc("rank")).limit(100).collect():
    print(f"{row.page},{row['rank']}")
