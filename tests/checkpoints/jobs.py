"""The jobs in the checkpoint fixtures. In an empty folder, `make` leaves each of them half done."""

import contextlib
import gzip
import os
import sys
import time
from collections import Counter
from pathlib import Path

import polars as pl

import hop

ROWS = [(f"key{n * n % 101}", n) for n in range(4000)]
LONG = ["x" * 600 + str(n * n % 997) for n in range(2000)]


def halfway(row):
    if os.path.exists("stop") and row["x"] >= 2000:
        time.sleep(2)  # for a save
        raise SystemExit
    return row


def jobs():
    schema = {"key": pl.String, "x": pl.Int64}
    plain, packed = (hop.read_csv(f"input.{s}").map(halfway, schema=schema) for s in ("csv", "gz"))
    groups = {key: [x for same, x in ROWS if same == key] for key, _x in sorted(ROWS)}
    aggregates = {"sum": hop.sum("x"), "distinct": hop.count_distinct("x"), "max": hop.max("x")}
    yield (
        plain.group_by("key").agg(**aggregates),
        [(key, sum(xs), len(xs), max(xs)) for key, xs in groups.items()],
    )
    yield (
        packed.map_reduce(
            lambda row: [(row["key"], (row["x"],))], lambda k, v: [(k, len([*v]))]
        ).sort("key"),
        [(key, len(xs)) for key, xs in groups.items()],
    )
    yield hop.read_csv("input.csv").sort("key"), sorted(ROWS)
    yield packed, ROWS
    yield hop.read_text("input.txt").sort(), [(line,) for line in sorted(LONG)]
    yield (
        hop.sql("SELECT line, count(*) AS n FROM read_text('input.txt') GROUP BY 1 ORDER BY 1"),
        sorted(Counter(LONG).items()),
    )


def stream():
    rows = hop.read_stream("input.csv", start="beginning").window("1000s", time="x", lateness="1h")
    return rows.agg(n=hop.count()).run(hop.deadline(2.5), checkpoint="saved-stream").table


def make():
    text = "key,x\n" + "".join(f"{key},{x}\n" for key, x in ROWS)
    Path("input.csv").write_text(text)
    Path("input.gz").write_bytes(gzip.compress(text.encode()))
    Path("input.txt").write_text("\n".join(LONG))
    for path in Path().glob("input*"):
        os.utime(path, ns=(0, 0))
    Path("stop").touch()
    for number, (plan, _answer) in enumerate(jobs()):
        with contextlib.suppress(hop.FunctionError):
            plan.run(checkpoint=f"saved-{number}", task_rows=500, reducers=2, retries=0)
    Path("stop").unlink()
    stream()


def resume():
    for number, (plan, answer) in enumerate(jobs()):
        result = plan.run(checkpoint=f"saved-{number}")
        assert result.rows() == answer, number
        assert result.notes[0].startswith("resumed"), number
    Path("input.csv").unlink()  # unpacked, it is a new file. The counts must come from the state
    assert stream()["n"].to_list() == [1000] * 4


with hop.Session(workers=2):
    {"make": make, "resume": resume}[sys.argv[1]]()
