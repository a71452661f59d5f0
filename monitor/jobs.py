"""The monitoring jobs: agents' readings go in through standard input, as any stream's may."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

import hop
from monitor.agents import Reading, host_readings, worker_readings
from monitor.rule import WINDOW_SECONDS, Rule, Usage

_SLIDE_SECONDS = 0.5
_HOST_METRICS = ("cpu_percent", "load", "memory_percent", "paging_mb_s", "read_mb_s", "write_mb_s")


def alerts() -> Iterator[dict[str, str]]:
    """About the workers that the engine reports on, until it closes our standard input."""
    reports = open(os.dup(0), "rb")  # noqa: SIM115  (the agent's thread reads it to the end)
    sums, means = ("tasks", "busy", "cpu"), ("cpu_percent", "load", "paging_mb_s")
    schema = {"worker": pl.String, "host": pl.String} | dict.fromkeys((*sums, *means), pl.Float64)
    usage = (
        _stream_of(worker_readings(reports), schema)
        .window(WINDOW_SECONDS, slide=_SLIDE_SECONDS)
        .group_by("worker", "host")
        .agg(**{name: hop.sum(name) for name in sums}, **{name: hop.mean(name) for name in means})
        .filter("closed")
    )
    rule = Rule(_SLIDE_SECONDS)
    for snapshot in usage.snapshots(0.3, cluster="inline"):
        for (end,), rows in snapshot.table.group_by("window_end", maintain_order=True):
            window = [Usage(*row) for row in rows[Usage._fields].rows()]
            for worker, evidence in rule.judge(end.timestamp(), window):
                yield {"worker": worker, "evidence": evidence}


def machine(window: str) -> hop.Plan:
    """The host's means over each window."""
    schema = {"host": pl.String} | dict.fromkeys(_HOST_METRICS, pl.Float64)
    by_host = _stream_of(host_readings(0.25), schema).window(window).group_by("host")
    return by_host.agg(**{name: hop.mean(name).round(1) for name in _HOST_METRICS})


def _stream_of(readings: Iterable[Reading], schema: Mapping[str, Any]) -> hop.Plan:
    def feed() -> None:
        with open(pipe, "w", buffering=1) as lines:
            for reading in readings:
                print(json.dumps({name: reading[name] for name in schema}), file=lines)

    stdin, pipe = os.pipe()
    os.dup2(stdin, 0)
    threading.Thread(target=feed, daemon=True).start()
    # By Python's parser, so that a monitor never has to wait for a kernel to compile.
    return hop.read_stream("-").map(json.loads, schema=schema)
