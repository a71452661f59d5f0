"""Readings of a host and of its workers, each as what has happened since the last."""

import contextlib
import json
import socket
import time
from collections.abc import Iterable, Iterator
from typing import Any

import psutil

Reading = dict[str, Any]


def worker_readings(reports: Iterable[bytes]) -> Iterator[Reading]:
    """From the engine's running totals of each worker's tasks and of the time that it had one."""
    earlier: dict[str, dict[str, float]] = {}
    for report in map(json.loads, reports):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(report["pid"] or 0)
            totals = {"tasks": report["tasks"], "busy": report["busy"]}
            totals |= {"cpu": sum(process.cpu_times()[:2]), "io_bytes": _io_bytes(process)}
            before, earlier[report["worker"]] = earlier.get(report["worker"]), totals
            if before:
                changes = {name: totals[name] - before[name] for name in totals}
                yield {"worker": report["worker"], "memory": process.memory_info().rss} | changes


def host_readings(seconds: float) -> Iterator[Reading]:
    before = _host_totals()
    psutil.cpu_percent()
    while True:
        time.sleep(seconds)
        totals = _host_totals()
        rates = {name: (totals[name] - before[name]) / seconds / 1e6 for name in totals}
        levels = {"cpu_percent": psutil.cpu_percent(), "load": psutil.getloadavg()[0]}
        memory = {"memory_percent": psutil.virtual_memory().percent}
        yield {"host": socket.gethostname()} | levels | memory | rates
        before = totals


def _host_totals() -> dict[str, int]:
    swap, disk = psutil.swap_memory(), psutil.disk_io_counters()
    return {
        "paging_mb_s": swap.sin + swap.sout,
        "read_mb_s": disk.read_bytes if disk else 0,
        "write_mb_s": disk.write_bytes if disk else 0,
    }


def _io_bytes(process: psutil.Process) -> int:
    if not hasattr(process, "io_counters"):
        return 0
    counters = process.io_counters()
    return int(counters.read_bytes + counters.write_bytes)
