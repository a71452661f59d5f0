import gzip
import random
import time
from collections import Counter

import numpy as np
import polars as pl
import pytest
from reference import count_words, top, word_counts, zipf_text

import hop
from hop import screening
from hop.aggregates.formula import Estimand
from hop.engine import Answer, Running
from hop.estimate.interval import Observed, Sample
from hop.estimate.moments import Moments
from hop.estimate.sequence import normal_bound, to_student
from hop.sources.layout import Grain, Layout


@pytest.fixture
def cuts():
    """Runs inline, where the client sees each cut before the next can be made."""

    def cuts(plan, every="10%", **settings):
        return list(plan.snapshots(every, cluster="inline", **settings))

    return cuts


def test_a_snapshot_is_a_consistent_cut():
    def slowly(n):
        time.sleep(0.002 * (n % 3))
        return "a b c d e f g"

    plan = word_counts(hop.from_items(range(300)).map(slowly))
    *early, last = plan.snapshots(every=0.01, reducers=4)
    assert early
    for snapshot in early:
        counts = snapshot.table["count"]
        assert (len(counts), counts.n_unique()) == (7, 1)
    progress = [snapshot.progress for snapshot in (*early, last)]
    assert progress == sorted(set(progress))
    assert last.table.row(0) == ("a", 300, 300, 300)


def test_the_same_seed_and_prefix_give_the_same_snapshot(save, cuts):
    plan = word_counts(hop.read_text(save(zipf_text(random.Random(0), 30_000)))).top(5, by="count")
    expected = {s.progress: s.table for s in cuts(plan, seed=1)}
    slow = plan.snapshots("10%", seed=1, reducers=3)
    compared = [s.table.equals(expected[s.progress]) for s in slow if s.progress in expected]
    assert all(compared)
    again, other = cuts(plan, seed=1), cuts(plan, seed=2)
    assert again[0].table.equals(expected[again[0].progress])
    assert not other[0].table.equals(again[0].table)


def held_throughout(snapshots):
    """For each key with a bar, whether every one of its bars held the exact count."""
    exact = dict(snapshots[-1].rows())
    held = {}
    for snapshot in snapshots[:-1]:
        for key, _count, low, high in snapshot.table.drop_nulls().rows():
            held[key] = held.get(key, True) and low <= exact[key] <= high
    return list(held.values())


def test_bars_hold_on_a_sorted_file(save, cuts):
    words = sorted(zipf_text(random.Random(0), 40_000, vocabulary=12).split())
    plan = word_counts(hop.read_text(save("\n".join(words))))
    runs = [cuts(plan, seed=seed, page_size=40) for seed in range(6)]
    held = [each for snapshots in runs for each in held_throughout(snapshots)]
    assert len(held) > 50
    assert sum(held) >= 0.95 * len(held)
    half = min(runs[0], key=lambda snapshot: abs(snapshot.progress - 0.5))
    _word, count, low, high = half.table.sort("count").row(-1)
    assert half.kind == "estimate"
    assert 0 < high - low < 0.2 * count


def test_compressed_files_are_sampled_whole_and_by_size(save, tmp_path, cuts):
    draw = random.Random(0)
    for number, size in enumerate([20_000, *(draw.randint(300, 900) for _ in range(60))]):
        text = (
            zipf_text(draw, size, vocabulary=20)
            if number
            else "big " * size + zipf_text(draw, size)
        )
        save(gzip.compress(text.encode()), f"in/{number}.gz")
    snapshots = cuts(word_counts(hop.read_text(tmp_path / "in")), every="5%", task_rows=50)
    estimates = [snapshot for snapshot in snapshots if snapshot.kind == "estimate"]
    assert estimates
    assert all(dict(snapshot.rows())["big"] == 20_000 for snapshot in estimates)
    held = held_throughout(snapshots)
    assert sum(held) >= 0.95 * len(held) > 10


def test_one_gzip_file_gives_values_so_far_and_says_why(save, cuts):
    text = "".join(f"a {number}\n" for number in random.Random(0).sample(range(10**9), 60_000))
    plan = word_counts(hop.read_text(save(gzip.compress(text.encode()), "a.gz"))).top(1, by="count")
    first, *_, last = cuts(plan, task_rows=2000)
    assert first.kind == "so_far"
    assert "read from its start" in first.notes[0]
    assert first.table["count_low"].is_null().all()
    assert 0 < first.rows()[0][1] < last.rows()[0][1] == 60_000


def test_a_rare_key_gets_no_bar(cuts):
    items = random.Random(0).choices(["common", "other"], k=6000) + ["rare"] * 6
    snapshot = cuts(hop.from_items(items).group_by("value").agg(n=hop.count()), every="90%")[0]
    lows = dict(snapshot.table.select("value", "n_low").rows())
    assert (lows["rare"], lows["common"] > 0) == (None, True)
    assert "no bar" in snapshot.notes[0]


def test_a_step_that_uses_a_count_makes_it_a_value_so_far(cuts):
    counts = (
        hop.from_items(random.Random(0).choices("ab", k=6000)).group_by("value").agg(n=hop.count())
    )
    assert cuts(counts.filter(pl.col("n") > 1), every="50%")[0].kind == "estimate"
    doubled = cuts(counts.with_columns(twice=pl.col("n") * 2), every="50%")[0]
    assert (doubled.kind, doubled.table.columns) == ("so_far", ["value", "n", "twice"])


def test_blocking_mode_gives_only_the_exact_answer(cuts):
    plan = hop.from_items(range(500)).agg(n=hop.count())
    assert [snapshot.kind for snapshot in cuts(plan, mode="blocking", task_rows=5)] == ["exact"]


def test_leaving_the_loop_cancels_even_a_sleeping_function():
    plan = hop.from_items(range(8)).map(lambda n: time.sleep(1000 * n))
    for _ in plan.snapshots(every=0.01, task_rows=1):
        break
    assert hop.from_items([1]).run().rows() == [(1,)]


@pytest.mark.parametrize("size", [1, 999, 10**6, 3 * 10**9])
def test_pages_cover_the_input_once(size):
    layout = Layout.choose(size, Grain(seed=3), row_bytes=1)
    pages = sorted(page for task in range(layout.tasks) for page in layout.pages(task))
    assert [start for start, _end in pages] == [0, *(end for _start, end in pages[:-1])]
    assert pages[-1][1] == size
    lengths = [end - start for start, end in pages]
    assert max(lengths) - min(lengths) <= 1
    assert layout.tasks >= 150 or size < 10**6


def test_merged_moments_give_the_textbook_bar():
    totals = np.array([10**8 + n % 3 for n in range(30)], np.int64)
    moments, sample = (
        Moments("n", Estimand(pl.col("n").cast(pl.Float64))),
        Sample(100, 30, 30.0, 30.0),
    )
    rows = pl.DataFrame({"n": totals}).with_columns(moments.of_units(pl.lit(1.0)))
    halves = [half.select(pl.col("n").sum(), *moments.merged()) for half in (rows[:11], rows[11:])]
    merged = pl.concat(halves).select(pl.col("n").sum(), *moments.merged())
    (observed,) = Observed.of(merged, [moments])
    (estimate,), (low,), (high,), _is_honest = observed.interval(sample, 0.95)
    z = normal_bound(30, 100, 0.95)
    margin = to_student(z, 29) * 100 * totals.std(ddof=1) * (0.7 / 30) ** 0.5 + 70 / 30 * z * z / 3
    assert estimate == 100 * totals.mean()
    assert (estimate - low, high - estimate) == pytest.approx((margin, margin), rel=1e-5)


@pytest.mark.parametrize(
    ("z", "freedom", "t"), [(1.960, 10, 2.228), (3.291, 9, 4.781), (3.291, 60, 3.460)]
)
def test_student_is_close_and_never_narrow(z, freedom, t):
    assert t <= to_student(z, freedom) < 1.01 * t


class TestScreenedTopK:
    @pytest.fixture
    def passes(self, monkeypatch):
        """The counters of each job that the run needed."""
        finished, run = [], Running.updates

        def spy(running):
            for update in run(running):
                if isinstance(update, Answer) and update.cut.final:
                    finished.append(Counter(update.cut.counters))
                yield update

        monkeypatch.setattr(Running, "updates", spy)
        return finished

    def check(self, save, text, k):
        plan = word_counts(hop.read_text(save(text))).top(k, by="count")
        *_, last = plan.snapshots(every="20%")
        assert last.rows() == top(count_words(text), k)

    def test_one_pass_leaves_the_tail_behind(self, save, passes):
        text = zipf_text(random.Random(0), 600_000, vocabulary=200_000)
        self.check(save, text, 5)
        word_counts(hop.read_text(save(text))).run()
        _glimpse, screened, plain = passes
        assert screened[screening.SLACK] > 0
        assert 5 * screened["hop.shuffled_bytes"] < plain["hop.shuffled_bytes"]

    def test_a_burst_that_the_glimpse_missed_is_counted_again(self, save, passes):
        text = zipf_text(random.Random(0), 600_000)
        fifth = top(count_words(text), 5)[-1][1]
        thin = text[:40_000].replace("\n", " !\n", 3)
        self.check(save, thin + "\n" + "! " * (2 * fifth) + "\n" + text[40_000:], 5)
        assert len(passes) == 3

    def test_a_misleading_glimpse_falls_back_to_the_plain_job(self, save, passes, monkeypatch):
        monkeypatch.setattr(screening, "_SLACK_SHARE", 0.2)
        self.check(save, zipf_text(random.Random(0), 600_000), 5)
        assert [bool(counters[screening.SLACK]) for counters in passes[1:]] == [True, False]

    def test_all_keys_distinct(self, save):
        self.check(save, "\n".join(map(str, range(300_000))), 10)
