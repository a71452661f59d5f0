"""The top 100 words by Python functions, on mrjob's local runner."""

import csv
import heapq
import os
import sys

from mrjob.job import MRJob


class Words(MRJob):
    def mapper(self, _, line):
        for word in line.split():
            yield word, 1

    def reducer(self, word, counts):
        yield word, sum(counts)

    combiner = reducer


if any(argument.startswith("--step") for argument in sys.argv):  # the runner starts this file again
    Words.run()
elif __name__ == "__main__":
    options = [
        "-r",
        "local",
        "--num-cores",
        os.environ["WORKERS"],
        "--no-bootstrap-mrjob",
        "--quiet",
    ]
    job = Words([*options, "--python-bin", sys.executable, sys.argv[1]])
    with job.make_runner() as runner:
        runner.run()
        counts = job.parse_output(runner.cat_output())
        rows = heapq.nsmallest(100, counts, key=lambda pair: (-pair[1], pair[0]))
    csv.writer(sys.stdout).writerows([("word", "count"), *rows])
