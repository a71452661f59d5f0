import json
import os
import random
import socket
import time

import hop
from monitor.rule import Rule, Usage

SLIDE = 0.25


def alerts(*stretches):
    """Each stretch is some seconds of what the second worker does beside a steady first."""
    rule, draw, found = Rule(SLIDE), random.Random(0), []
    windows = [usage for seconds, *usage in stretches for _ in range(int(seconds / SLIDE))]
    for at, (tasks, cpu, *host) in enumerate(windows):
        window = [Usage("a", draw.randint(16, 24), 1, 0.9), Usage("b", tasks, 1, cpu, *host)]
        found += [(at * SLIDE, worker) for worker, _why in rule.judge(100 + at * SLIDE, window)]
    return found


def test_a_starved_worker_is_flagged_at_once():
    assert alerts((5, 20, 0.9), (2, 2, 0.09)) == [(5, "b")]


def test_a_worker_that_is_slow_task_after_task_is_flagged():
    assert alerts((5, 20, 0.9), (3, 2, 0.9)) == [(6.75, "b")]


def test_a_slow_worker_on_a_paging_host_is_flagged_at_once():
    paging = "b's host", 100, 9, 50
    assert alerts((5, 20, 0.9), (3, 2, 0.9, *paging)) == [(5, "b")]
    assert alerts((5, 20, 0.9), (3, 20, 0.9, *paging)) == []


def test_heavy_tasks_are_no_cause():
    assert alerts((5, 20, 0.9), (20, 0, 0.95), (1, 1, 0.9), (5, 20, 0.9), (9, 8, 0.9)) == []


def test_the_monitor_flags_a_real_worker(tmp_path):
    with hop.Session(workers=2, monitor=True) as session:
        while "mapper-1" not in session.workers:
            time.sleep(0.01)
        victim = session.workers["mapper-1"]

        def work(n):
            time.sleep(0.2 if os.getpid() == victim and (tmp_path / "slow").exists() else 0.02)
            return n

        plan = hop.from_items(range(20_000)).map(work).agg(n=hop.count())
        for snapshot in plan.snapshots(0.1, task_rows=1):
            if snapshot.elapsed > 3:
                (tmp_path / "slow").touch()
            if "hop.alerts" in snapshot.counters:
                break
    (note,) = (note for note in snapshot.notes if note.startswith("alert: mapper-1 is a straggler"))
    assert f"Its host {socket.gethostname()} is" in note


def test_hop_monitor_shows_the_machine(shell):
    result = shell.hop("monitor", "--window", "0.5s", "--deadline", 2, "--format", "jsonl")
    row = json.loads(result.stdout.splitlines()[-1])
    assert 0 < row["memory_percent"] < 100
