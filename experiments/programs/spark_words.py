"""The top 100 words by Python functions on a PySpark RDD."""

import csv
import operator
import os
import sys

os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}

from pyspark import SparkConf, SparkContext


def mapper(line):
    for word in line.split():
        yield word, 1


settings = {
    "spark.master": f"local[{os.environ['WORKERS']}]",
    "spark.app.name": "words",
    "spark.driver.memory": "4g",
    "spark.python.worker.memory": "4g",  # so that it never spills
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}
with SparkContext(conf=SparkConf().setAll(list(settings.items()))) as spark:
    counts = spark.textFile(sys.argv[1]).flatMap(mapper).reduceByKey(operator.add)
    rows = counts.takeOrdered(100, key=lambda pair: (-pair[1], pair[0]))
csv.writer(sys.stdout).writerows([("word", "count"), *rows])
