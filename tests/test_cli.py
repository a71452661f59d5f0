import contextlib
import json
import os
import pty
import random
import signal
import subprocess
import sys

import polars as pl
import psutil
import pytest
from reference import count_words, eventually, read_parts, top, zipf_text
from rich.console import Console

import hop
from hop.views.tables import describe

ENDLESS = """
import pathlib, subprocess, time, hop

def slow(n):
    if n % 100 == 0:
        subprocess.Popen(["sleep", "600"])
        pathlib.Path("started").touch()
    time.sleep(0.005)
    return "ab"[hash(str(n)) % 2]

job = hop.from_items(range(100_000)).map(slow).group_by("value").agg(n=hop.count())
"""


def test_words_piped_is_csv(shell):
    result = shell.hop("words", "-k", 2, stdin=b'b a, b "c a, b')
    assert (result.stdout, result.stderr) == (b'word,count\nb,3\n"a,",2\n', b"")


def test_snapshots_format(shell, save):
    text = zipf_text(random.Random(0), 400_000)
    result = shell.hop("words", save(text), "-k", 3, "--format", "snapshots", "--every", "10%")
    first, *_, last = map(json.loads, result.stdout.splitlines())
    assert first["kind"] == "estimate"
    assert (
        first["rows"][0]["count_low"] < first["rows"][0]["count"] < first["rows"][0]["count_high"]
    )
    assert (last["kind"], last["progress"]) == ("exact", 1)
    assert [(row["word"], row["count"]) for row in last["rows"]] == top(count_words(text), 3)


@pytest.mark.parametrize("copies", [1, 3000])
def test_sort_keeps_bytes_and_orders_them_across_parts(shell, save, copies):
    draw = random.Random(0)
    lines = [
        bytes(draw.choices(b"\0\tab\xe9\xff", k=draw.randrange(9))) for _ in range(100 * copies)
    ]
    path, expected = save(b"\n".join([*lines, b""])), b"\n".join([*sorted(lines), b""])
    assert shell.hop("sort", path).stdout == expected
    assert shell.hop("sort", path, "-o", "out", "--reducers", 3).returncode == 0
    assert read_parts(shell.folder / "out") == expected
    assert all(part.stat().st_size for part in (shell.folder / "out").glob("part-*"))


def test_run_ships_the_scripts_classes_and_neighbours(shell, save):
    save("def double(n): return 2 * n", "jobs/helper.py")
    save("raise SystemExit('shadowed')", "polars.py")
    script = """
import dataclasses, sys, hop, helper

@dataclasses.dataclass
class Box:
    n: int

def mapper(n):
    print("noise")
    yield sys_argument, Box(helper.double(n))

sys_argument = sys.argv[1]
job = hop.from_items([1, 2]).map_reduce(mapper, lambda k, boxes: [(k, sum(b.n for b in boxes))])
"""
    result = shell.hop("run", save(script, "jobs/job.py"), "total")
    assert (result.stdout, result.stderr.count(b"noise")) == (b"key,value\ntotal,6\n", 2)


def test_a_script_needs_no_main_guard_and_may_abandon_a_run(shell, save):
    script = """
import time, hop
print(hop.from_items([1]).map(lambda n: n + 1).run().rows())
unfinished = hop.from_items(range(99)).map(time.sleep).snapshots(0.01, task_rows=1)
next(unfinished)
"""
    result = shell.run([sys.executable, save(script, "script.py")])
    assert (result.stdout, result.stderr, result.returncode) == (b"[(2,)]\n", b"", 0)
    assert not list(shell.temporary.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["words", "missing.txt"], "missing.txt does not exist"),
        (["words", "-", "-k", "-3"], "k must be"),
        (["words", "-", "--encoding", "klingon"], "no encoding 'klingon'"),
        (["words", "-", "--format", "parquet"], "needs -o"),
        (["words", "--nope"], "No such option"),
        (["run", "missing.py"], "missing.py is not a file"),
        (["run", "empty.py"], "must set `job`"),
    ],
)
def test_bad_usage_is_one_message(shell, save, arguments, message):
    save("", "empty.py")
    result = shell.hop(*arguments)
    assert result.returncode
    assert message in result.stderr.decode()
    assert (b"Traceback" in result.stderr, result.stdout) == (False, b"")


def test_the_first_run_says_that_it_compiles(shell, save):
    shell.env["XDG_CACHE_HOME"] = str(shell.folder / "cache")
    path = save("a b a\n" * 200_000)
    first, second = shell.hop("words", path), shell.hop("words", path)
    assert first.stdout == second.stdout == b"word,count\na,400000\nb,200000\n"
    assert (b"compiling" in first.stderr, second.stderr) == (True, b"")


def test_importing_hop_loads_no_command_line_or_compiler(shell):
    code = "import sys, hop; hop.read_text; print({'click', 'rich', 'numba'} & set(sys.modules))"
    assert shell.run([sys.executable, "-c", code]).stdout == b"set()\n"


class Terminal:
    def __init__(self, shell, *arguments):
        self._screen, theirs = pty.openpty()
        env = shell.env | {"TERM": "xterm", "COLUMNS": "100", "LINES": "40"}
        ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        self.process = subprocess.Popen(
            shell.command(*arguments), cwd=shell.folder, env=env, **ends
        )
        os.close(theirs)

    def read(self, until=None):
        seen = b""
        with contextlib.suppress(OSError):
            while not (until and until in seen) and (more := os.read(self._screen, 1 << 16)):
                seen += more
        if not until:
            os.close(self._screen)
        return seen.decode(errors="replace")


def test_the_table_shows_words_as_text(shell, save):
    terminal = Terminal(shell, "words", save("[bold]x[/bold] \x1b]0;title\x07 :smile:"))
    screen = terminal.read()
    assert terminal.process.wait() == 0
    assert all(
        text in screen for text in ("[bold]x[/bold]", r"\x1b]0;title\x07", ":smile:", "exact")
    )
    assert "\x1b]0" not in screen


def test_ctrl_c_leaves_the_estimate(shell, save):
    script = ENDLESS.replace("time.sleep(0.005)", "time.sleep(0.0002)")
    terminal = Terminal(shell, "run", save(script, "job.py"), "--workers", 2)
    assert "s left" in terminal.read(until=b"likely between") + terminal.read(until=b"s left")
    terminal.process.send_signal(signal.SIGINT)
    assert "stopped: estimate from" in terminal.read()
    assert terminal.process.wait() == 130


def alive(processes):
    living = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            living += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return living


class TestNothingIsLeftBehind:
    @pytest.fixture
    def running(self, shell, save):
        with shell.start("run", save(ENDLESS, "job.py"), "-o", "out", "--workers", 2) as parent:
            eventually((shell.folder / "started").exists)
            family = psutil.Process(parent.pid).children(recursive=True)
            assert len(family) >= 4
            assert self.litter(shell)
            yield parent, family
            for process in [parent, *alive(family)]:
                process.kill()

    def litter(self, shell):
        expected = {"job.py", "started", "tmp"}
        beside = [path for path in shell.folder.iterdir() if path.name not in expected]
        return [*beside, *shell.temporary.iterdir()]

    @pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    def test_when_the_parent_is_signalled(self, shell, running, how):
        parent, family = running
        parent.send_signal(how)
        assert parent.wait() == (130 if how == signal.SIGINT else -how)
        eventually(lambda: not alive(family) and not self.litter(shell))
        assert parent.stderr.read().strip() == b""

    def test_when_the_launcher_is_killed(self, shell, running):
        parent, family = running
        psutil.Process(parent.pid).children()[0].kill()
        eventually(lambda: not alive(family) and len(psutil.Process(parent.pid).children(True)) > 3)
        family += psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
        eventually(lambda: not alive(family) and not self.litter(shell))

    def test_the_next_run_sweeps_up_after_everything_was_killed(self, shell, running):
        parent, family = running
        for how in (signal.SIGSTOP, signal.SIGKILL):
            for process in [parent, *alive(family)]:
                process.send_signal(how)
        parent.wait()
        assert self.litter(shell)
        shell.hop("words", stdin=b"a")
        assert not self.litter(shell)

    def test_the_next_run_spares_one_that_is_running(self, shell, running):
        before = self.litter(shell)
        shell.hop("words", stdin=b"a")
        assert set(self.litter(shell)) == set(before)


def test_a_wide_table_keeps_its_keys_and_whole_numbers():
    columns = {f"total_{n}": [10.0**12 + n] for n in range(9)}
    snapshot = hop.Snapshot(pl.DataFrame({"city": ["Lima"]} | columns), 1.0, "exact", (), 0.0, {})
    console = Console(width=80, record=True)
    console.print(*describe(snapshot, 80))
    text = console.export_text()
    assert text.count("Lima") == 3
    assert all(f"1,000,000,000,00{n}.00" in text for n in range(9))
