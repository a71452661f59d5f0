"""Workers that die, stop, dawdle or fail, in real processes."""

import ctypes
import os
import re
import signal
import stat
import sys
import time
from pathlib import Path

import polars as pl
import psutil
import pytest

import hop
from experiments.faults import add, jobs

PHASES = {
    "map": ("tasktracker.map_task", "_outputs"),
    "push": ("spill.push", "Sender.send"),
    "receive": ("spill.ledger", "Ledger.add"),
    "commit": ("tasktracker.reduce_task", "ReduceTask.fold"),
    "snapshot": ("tasktracker.reduce_task", "ReduceTask.extract"),
    "write": ("hop.publish", "ToParts._part"),
}


def first_time(flag):
    """True once, in whichever process comes first."""
    try:
        os.mkdir(flag)
    except FileExistsError:
        return False
    return True


class Tripwire:
    """Unpickled with a job's programs, it makes a worker signal itself on entering a phase."""

    def __init__(self, phase, number, flag):
        self.arguments = phase, number, flag

    def __call__(self, line):
        return line

    def __reduce__(self):
        return arm, self.arguments


def arm(phase, number, flag):
    module, path = PHASES[phase]
    *owners, name = path.split(".")
    owner = getattr(sys.modules[module], *owners) if owners else sys.modules[module]
    original = getattr(owner, name)
    calls = iter(range(1, 10**9))

    def tripped(*arguments):
        is_due = next(calls) >= (1 if phase in ("snapshot", "write") else 4)
        if is_due and first_time(flag):
            os.kill(os.getpid(), number)
        return original(*arguments)

    setattr(owner, name, tripped)
    return str


@pytest.fixture(scope="module")
def session():
    with hop.Session(workers=2, worker_timeout=1) as session:
        yield session


CASES = [
    (job, phase, signal.SIGSTOP if (row + column) % 3 == 0 else signal.SIGKILL)
    for row, job in enumerate(["aggregate", "map_reduce", "random_keys", "sort"])
    for column, phase in enumerate(PHASES)
    if phase != "write" or job in ("map_reduce", "sort")
]


@pytest.mark.parametrize(("job", "phase", "number"), CASES)
def test_a_worker_lost_in_any_phase(session, tmp_path, job, phase, number):
    tripwire = Tripwire(phase, number, tmp_path / "tripped")
    arming = hop.from_items(range(64)).map(tripwire).map_reduce(lambda n: [(n, 1)], add)
    (tmp_path / "tripped").mkdir()
    arming.map(tripwire).run()
    (tmp_path / "tripped").rmdir()
    jobs(tmp_path)[job](reducers=2)
    assert (tmp_path / "tripped").exists()


def numbers(function, count=2000):
    return hop.from_items(range(count)).map(function).agg(total=hop.sum("value"))


def test_a_function_that_fails_now_and_then_is_tried_again(session, tmp_path):
    def flaky(n):
        if n == 1500 and first_time(tmp_path / "map"):
            raise ConnectionError
        hop.increment("calls")
        return n

    def reducer(key, values):
        if first_time(tmp_path / "reduce"):
            raise ConnectionError
        yield key, sum(values)

    result = hop.from_items(range(2000)).map(flaky).map_reduce(lambda n: [(0, n)], reducer).run()
    assert result.rows() == [(0, sum(range(2000)))]
    assert (result.counters["calls"], result.counters["hop.retries"]) == (2000, 1)


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_have_a_limit(session, tmp_path, retries):
    def broken(n):
        with open(tmp_path / "log", "a") as log:
            log.write(".")
        raise ConnectionError

    with pytest.raises(hop.FunctionError, match="ConnectionError"):
        numbers(broken, count=1).run(retries=retries)
    assert len((tmp_path / "log").read_text()) == retries + 1


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("retries", [1, 3])
def test_a_record_that_kills_its_worker_is_located(session, save, retries):
    path = save("".join(f"record {n}\n" for n in range(1, 20_000)))

    def mapper(line):
        yield line, 1
        if line == "record 12345":
            crash()

    expected = rf"(?s)mapper failed.*{re.escape(str(path))}, line 12345.*'record 12345'.*died"
    with pytest.raises(hop.HopError, match=expected):
        hop.read_text(path).map_reduce(mapper, add).run(retries=retries)
    assert numbers(abs).run().rows() == [(sum(range(2000)),)]


def test_a_key_that_kills_its_reducer_is_named(session):
    def reducer(key, values):
        return crash() if key == 77 else [(key, 1)]

    with pytest.raises(hop.HopError, match=r"(?s)on the key 77.*died"):
        hop.from_items(range(100)).map_reduce(lambda n: [(n, 1)], reducer).run()


def test_a_death_outside_any_function(session):
    with pytest.raises(hop.HopError, match=r"4 workers died while running map task 0.*SIGKILL"):
        hop.from_items([1]).map(max, setup=crash).run()


def hold_the_gil(seconds):
    began = time.monotonic()
    sum(range(10**7))
    sum(range(int(10**7 * seconds / (time.monotonic() - began))))


@pytest.mark.parametrize("busy", [hold_the_gil, time.sleep])
def test_a_busy_worker_is_not_taken_for_hung(busy):
    result = hop.from_items([3]).map(lambda seconds: busy(seconds) or 1).run(worker_timeout=2)
    assert result.rows() == [(1,)]
    assert "hop.workers_lost" not in result.counters


def test_a_worker_that_hangs_holding_the_gil_is_replaced(session, tmp_path):
    def hang(n):
        return first_time(tmp_path / "hung") and ctypes.PyDLL(None).sleep(1000) and n

    assert hop.from_items([0]).map(hang).run().rows() == [(False,)]


def test_a_task_that_never_ends_gets_a_backup(session, tmp_path):
    def stall(n):
        if n == 500 and first_time(tmp_path / "stalled"):
            time.sleep(1000)
        return n

    result = numbers(stall).run()
    assert result.rows() == [(sum(range(2000)),)]
    assert result.counters["hop.backups"] >= 1


def test_a_suspect_is_passed_over(tmp_path):
    with hop.Session(workers=2) as session:
        pids = hop.from_items(range(200)).map(lambda _: time.sleep(0.002) or os.getpid())
        while len(set(pids.run().table["value"])) < 2:
            pass
        session.suspect("mapper-0")
        assert set(pids.run().table["value"]) == {session.workers["mapper-1"]}


def test_the_launcher_is_replaced_too(session, tmp_path):
    def orphan(n):
        if n == 1000 and first_time(tmp_path / "killed"):
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(1000)
        return n

    assert numbers(orphan).run().rows() == [(sum(range(2000)),)]


@pytest.mark.parametrize("where", ["spill", "all"])
def test_a_damaged_spill_is_never_used(tmp_path, where):
    with hop.Session(workers=1, memory="1MB") as session:
        scratch = session._tracker.pool.scratch.path

        def damage(n):
            if n == 150_000 and first_time(tmp_path / "damaged"):
                for path in scratch.glob("spill-*"):
                    if where == "all":
                        path.unlink(missing_ok=True)
                    elif path.exists() and path.stat().st_size > 999:
                        with open(path, "r+b") as file:
                            file.seek(999)
                            file.write(b"damage")
            return n

        result = hop.from_items(range(160_000)).map(damage).write(tmp_path / "out.parquet")
    assert result.counters["hop.rollbacks"] == 1
    assert pl.read_parquet(tmp_path / "out.parquet/*.parquet")["value"].equals(
        pl.arange(160_000, eager=True)
    )


def test_sockets_and_spills_are_private(session):
    numbers(abs).run()
    for pid in session.workers.values():
        for connection in psutil.Process(pid).net_connections("all"):
            assert connection.family.name == "AF_UNIX"
            if connection.laddr:
                assert stat.S_IMODE(Path(connection.laddr).parent.stat().st_mode) == 0o700
    assert stat.S_IMODE(session._tracker.pool.scratch.path.stat().st_mode) == 0o700
