"""What the dashboard adds to a run."""

import contextlib
import os
import shutil
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator

from experiments import data
from experiments.measure import Command, agree, hop, prime, warm
from experiments.results import leave_out, report
from experiments.suite import LeftOut, cases, experiment, options

QUERY = "SELECT l_shipmode, avg(l_extendedprice), count(*) FROM '{}' GROUP BY l_shipmode"
OFFLINE = "background-networking component-update gpu quic sync"
Viewer = Callable[[str], object]


@experiment
def dashboard(rounds: int) -> None:
    """A run with `--ui`, unopened and watched, beside the same run with no snapshots at all."""
    if options.quick:
        raise LeftOut("it needs a browser")
    works = {
        "Top 100 words": lambda: hop("words", warm(data.linux())),
        "7 groups of CSV": lambda: hop("sql", QUERY.format(warm(data.lineitem("csv", 10)))),
    }
    with _viewers() as viewers:
        for work, command in cases(works):
            _compare(work, command(), viewers, rounds)


def _compare(work: str, command: Command, viewers: dict[str, Viewer], rounds: int) -> None:
    prime(command)
    seconds: dict[str, list[float]] = {name: [] for name in ("no dashboard", *viewers)}
    for turn in range(rounds):
        names, groups = list(seconds), {}
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            took, output = _timed(command, viewers.get(name))
            seconds[name].append(took)
            groups[name] = [(row[0], row[-1]) for row in (line.split(b",") for line in output)]
        agree(work, groups)
    plain = statistics.median(seconds.pop("no dashboard"))
    for name, times in seconds.items():
        report(f"{work}, {name}", statistics.median(times), "No dashboard", plain)


def _timed(command: Command, viewer: Viewer | None) -> tuple[float, list[bytes]]:
    command, began = [*command, *["--ui"] * bool(viewer)], time.perf_counter()
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with subprocess.Popen(command, env=settings, **pipes) as process:
        if viewer:
            viewer(process.stderr.readline().split()[-1].decode())
        output, errors = process.communicate()
    if process.returncode:
        raise SystemExit(errors.decode())
    return time.perf_counter() - began, output.splitlines()


@contextlib.contextmanager
def _viewers() -> Iterator[dict[str, Viewer]]:
    viewers: dict[str, Viewer] = {"link unopened": str, "every frame read": _read_frames}
    if not (chromium := shutil.which("chromium")):
        leave_out("Chromium", "it is not on PATH")
        yield viewers
        return
    from playwright.sync_api import sync_playwright

    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in OFFLINE.split())]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        yield viewers | {"drawn by Chromium on the same cores": page.goto}


def _read_frames(link: str) -> None:
    """As a browser on another machine would."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(link).read()
    if b'"state":"done"' not in opener.open(link.replace("/?", "/events?")).read():
        raise SystemExit("the last frame did not arrive")
