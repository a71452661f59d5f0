"""Plans of several jobs: snapshots, faults, caches, loops and explanations."""

import json
import os
import random
import signal
import time
from collections import Counter

import polars as pl
import pytest
from test_faults import first_time

import hop
from experiments.faults import add
from hop.request import Request
from hop.runnable import parse_cadence

DRAW = random.Random(0)
USERS = [f"user{int(DRAW.paretovariate(0.5)) % 5000}" for _ in range(60_000)]
HISTOGRAM = sorted(Counter(Counter(USERS).values()).items())


@pytest.fixture
def users(save):
    return hop.read_text(save("\n".join(USERS)))


def slowly(plan):
    return plan.map_batches(lambda rows: time.sleep(0.01) or rows, schema={"line": pl.String})


def histogram(users):
    clicks = users.group_by("line").agg(clicks=hop.count())
    return clicks.group_by("clicks").agg(users=hop.count())


@pytest.mark.parametrize("settings", [{"cluster": "inline"}, {"workers": 1}, {"reducers": 5}])
def test_snapshots_flow_through_a_chain(users, settings):
    *early, last = histogram(slowly(users)).snapshots("20%", **settings)
    assert (last.kind, last.rows()) == ("exact", HISTOGRAM)
    assert {each.kind for each in early} == {"so_far"}
    seen = [sum(clicks * count for clicks, count in each.rows()) for each in early]
    assert seen == sorted(seen) and 0 < seen[0] < len(USERS)
    assert [each.progress for each in early] == sorted(each.progress for each in early)


def test_a_snapshot_of_a_chain_is_one_cut(save):
    """Each record goes to every partition, so they must all have the same count."""
    lines = slowly(hop.read_text(save("x\n" * 40_000)))
    counts = lines.map_reduce(lambda _: [(k, 1) for k in range(4)], add, add, partition_by=int)
    snapshots = list(
        counts.agg(least=hop.min("value"), most=hop.max("value")).snapshots("10%", reducers=4)
    )
    assert len(snapshots) > 2
    assert all(least == most for each in snapshots for least, most in each.rows())


def test_nothing_is_written_between_jobs(users, warm_workers):
    scratch = warm_workers._tracker.pool.scratch.path
    clicks = users.group_by("line").agg(clicks=hop.count())
    files = clicks.map(lambda _: sum(path.is_file() for path in scratch.rglob("*")))
    assert files.head(1)["value"].to_list() == [0]


def test_a_deadline_stops_a_chain_and_other_rules_are_refused(users):
    plan = histogram(users.map(lambda line: time.sleep(0.001) or line, schema={"line": pl.String}))
    result = plan.run(hop.deadline(0.1))
    assert (result.kind, result.stop_reason) == ("so_far", "deadline")
    with pytest.raises(hop.HopError, match="within can never fire"):
        plan.run(hop.within(0.1))


def test_an_error_on_partial_rows_does_not_end_the_run(users):
    total = slowly(users).agg(n=hop.count()).map(lambda n: 1 / (n == len(USERS)))
    assert list(total.agg(x=hop.sum("value")).snapshots(0.01))[-1].rows() == [(1.0,)]


def test_a_sum_past_64_bits_is_never_wrapped():
    sums = hop.from_items([2**62] * 8).agg(total=hop.sum("value"))
    with pytest.raises(hop.HopError, match="'total' passes 64 bits"):
        sums.agg(again=hop.sum("total")).run()


def test_plans_share_the_workers_and_end_alone(users):
    endless = hop.from_items(range(10**5)).map(lambda n: time.sleep(0.01) or n).agg(n=hop.count())
    other = endless.snapshots(0.01)
    next(other)
    assert histogram(users).run().rows() == HISTOGRAM
    running = histogram(slowly(users)).snapshots(0.01)
    next(running)
    other.close()
    assert list(running)[-1].rows() == HISTOGRAM


@pytest.mark.parametrize("job", [1, 2, 3])
@pytest.mark.parametrize("fault", ["kill", "stop", "raise"])
def test_a_fault_in_any_job_is_survived(users, tmp_path, job, fault):
    def trip(number):
        def step(rows):
            if number == job and first_time(tmp_path / "tripped"):
                if fault == "raise":
                    raise ConnectionError
                os.kill(os.getpid(), signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
            return rows

        return step

    clicks = users.map_batches(trip(1)).group_by("line").agg(clicks=hop.count())
    counts = clicks.map_batches(trip(2)).group_by("clicks").agg(users=hop.count())
    plan = (
        counts.map_batches(trip(3))
        .sort("clicks")
        .map_batches(lambda rows: rows)
        .top(10**6, "clicks", descending=False)
    )
    assert plan.run(workers=2, worker_timeout=1).rows() == HISTOGRAM
    assert (tmp_path / "tripped").exists()


def test_a_row_that_kills_a_later_job_is_named(users):
    def crash(row):
        return os._exit(3) if row["line"] == "user7" else row

    plan = users.group_by("line").agg(n=hop.count()).map(crash).agg(n=hop.count())
    with pytest.raises(hop.HopError, match=r"(?s)'user7'.*exited with 3"):
        plan.run(workers=2)


def test_a_chain_resumes_from_its_first_job(users, tmp_path):
    plan = histogram(users.join(pl.DataFrame({"line": sorted({*USERS})}), "line"))
    first, second = (plan.run(checkpoint=tmp_path / "saved") for _ in range(2))
    assert first.rows() == second.rows() == HISTOGRAM
    assert second.notes == ("resumed from the checkpoint, at 100%",)


def test_a_cache_is_made_once_and_again_if_it_is_lost():
    cached = hop.from_items(range(500)).map(lambda _: random.random()).cache()
    with hop.Session(workers=2) as session:
        first = cached.run().rows()
        assert cached.run().rows() == first
        assert cached.join(cached, "value").agg(n=hop.count()).run().rows() == [(500,)]
        for name, pid in session.workers.items():
            if name.startswith("reducer"):
                os.kill(pid, signal.SIGKILL)
        assert len({*cached.run().rows()} - {*first}) == 500
    assert len({*cached.run().rows()} - {*first}) == 500


def test_rounds_each_give_a_snapshot():
    doubling = hop.from_items([1, 2]).iterate(lambda rows: rows.select(pl.col("value") * 2), 4)
    snapshots = list(doubling.agg(total=hop.sum("value")).snapshots(1000))
    assert [each.rows() for each in snapshots][-2:] == [[(24,)], [(48,)]]
    assert snapshots[-1].counters["hop.rounds"] == 4
    events = doubling.events(Request(parse_cadence(1000)), {})
    assert [e.rows()[0] for e in events if isinstance(e, hop.Snapshot)] == [(2,), (4,), (8,), (16,)]


def test_no_snapshot_shows_the_inside_of_a_round(users):
    table = slowly(users).group_by("line").agg(n=hop.count())

    def step(rows):
        return rows.select(line=pl.lit("user1")).join(table, "line").select(value=pl.lit(7))

    plan = hop.from_items([1]).iterate(step, 2).select(pl.col("value") + 1)
    assert {each.rows()[0] for each in plan.snapshots(0.01)} == {(8,)}


def test_convergence(any_pool):
    def newton(rows):
        return rows.select("n", root=(pl.col("root") + pl.col("n") / pl.col("root")) / 2)

    def converged(old, new):
        change = (pl.col("root") - pl.col("root_right")).abs()
        return old.join(new, "n").agg(most=hop.max(change)).run().rows()[0][0] < 1e-9

    start = hop.from_items([{"n": n, "root": 1} for n in (4, 81)])
    result = start.iterate(newton, converged=converged).sort("n").run()
    assert result.table["root"].to_list() == pytest.approx([2, 9])


def test_what_does_not_change_is_read_once(tmp_path):
    def noted(n):
        hop.increment("calls")
        return {"k": n, "next": (n + 1) % 100}

    table = hop.from_items(range(100)).map(noted)
    steps = [
        lambda rows: rows.join(table, "k").select(k="next"),
        lambda rows: table.join(rows, "k").select(k="next"),
    ]
    for step in steps:
        result = hop.from_items([{"k": 0}]).iterate(step, 5).run()
        assert (result.rows(), result.counters["calls"]) == ([(5,)], 100)


@pytest.mark.parametrize("memory", ["2MB", "1GB"])
def test_delta_rounds_touch_only_what_changed(memory):
    def step(_rows, changed):
        return changed.filter(pl.col("x") > 0).select("k", x=pl.col("x") - 1)

    start = pl.DataFrame({"k": range(100_000)}).with_columns(x=(pl.col("k") % 25_000 == 0) * 6)
    plan = hop.from_items(start).iterate(step, key="k").agg(n=hop.count(), x=hop.sum("x"))
    result = plan.run(memory=memory, workers=2)
    assert (result.rows(), result.counters["hop.rounds"]) == ([(100_000, 0)], 7)
    assert result.counters["hop.shuffled_bytes"] < 3 * start.estimated_size()


def test_a_loop_starts_again_if_its_state_is_lost(tmp_path):
    def bump(n):
        if n == 3 and first_time(tmp_path / "tripped"):
            os._exit(1)
        return n + 1

    result = hop.from_items([0]).iterate(lambda rows: rows.map(bump), 6).run(workers=2)
    assert (result.rows(), result.counters["hop.restarts"]) == ([(6,)], 1)


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (lambda rows: rows, {}, "never end"),
        (lambda rows: 3, {"rounds": 1}, "must return a plan"),
        (lambda rows: 1 / 0, {"rounds": 1}, "step function failed"),
        (lambda rows, changed: rows.select("k"), {"key": "k"}, "must return the state's"),
        (lambda rows, changed: rows.select("k", x=0.5), {"key": "k"}, "makes 'x' a float"),
    ],
)
def test_mistakes_in_loops(step, options, message):
    with pytest.raises(hop.HopError, match=message):
        hop.from_items([{"k": 1, "x": 1}]).iterate(step, **options).run()


def test_explain_calls_no_function_and_tells_the_strategy(tmp_path):
    def forbidden(*_):
        raise AssertionError

    rows = pl.DataFrame({"k": range(10**6), "x": 1, "unused": "text"})
    rows.write_parquet(path := tmp_path / "t.parquet", row_group_size=20_000)
    big, small = hop.read_parquet(path), hop.from_items([{"k": 1, "name": "a"}])
    plan = big.join(small, "k").filter(pl.col("x") > 0).group_by("name").agg(x=hop.sum("x"))
    explained = json.loads(plan.explain("json"))
    side, main = explained["jobs"]
    assert side["output"].startswith("broadcast") and explained["bars"]
    assert (main["columns"], len(main["pushed_filters"])) == (["k", "x"], 1)
    assert "inner join on k, broadcast" in main["map"]

    text = big.join(big, "k").agg(n=hop.count()).explain(memory="8MB")
    assert "partitioned" in text and "no error bars" in text
    opaque = (
        big.map(forbidden).map_reduce(forbidden, forbidden).join(small, "k").iterate(forbidden, 3)
    )
    assert "map forbidden" in opaque.explain()


def test_the_profile_has_rows_bytes_and_time(users):
    result = histogram(users.filter(pl.col("line") != "user1")).run()
    profile = result.profile
    assert profile["job"].unique().to_list() == [1, 2]
    (filtered,) = profile.filter(pl.col("step") == "filter").rows(named=True)
    assert filtered["rows"] == sum(user != "user1" for user in USERS)
    assert filtered["bytes"] > filtered["rows"] and filtered["seconds"] > 0
    assert not any("profile" in name for name in result.counters)
