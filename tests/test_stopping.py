import gzip
import random
import re
import time

import numpy as np
import polars as pl
import pytest
from reference import count_words, read_parts, top, word_counts, zipf_text

import hop


@pytest.fixture(scope="module")
def trips(tmp_path_factory):
    draw = np.random.default_rng(0)
    borough = draw.choice(["Bronx", "Queens", "Rare"], 400_000, p=[0.3, 0.6999, 0.0001])
    table = pl.DataFrame({"borough": borough, "fare": draw.gamma(9, 2, len(borough)).round(2)})
    table.write_csv(path := tmp_path_factory.mktemp("trips") / "trips.csv")
    return hop.read_csv(path), table


def by_borough(trips):
    return (
        trips[0]
        .group_by("borough")
        .agg(fare=hop.mean("fare"), trips=hop.count(), most=hop.max("fare"))
    )


def early(plan, until, **settings):
    """Inline, where the job cannot finish before its snapshots are looked at."""
    return plan.run(until, cluster="inline", page_size=2000, **settings)


def test_within_stops_when_every_bar_is_tight(trips):
    result = early(by_borough(trips), hop.within(0.05, min_share=0.01))
    assert (result.kind, result.stop_reason) == ("estimate", "within")
    assert "values seen so far, not estimates: most" in result.notes
    row = result.table.row(0, named=True)
    fares = trips[1].filter(borough="Bronx")["fare"]
    for name, truth in (("fare", fares.mean()), ("trips", len(fares))):
        assert (
            0.95 * row[name]
            <= row[f"{name}_low"]
            <= truth
            <= row[f"{name}_high"]
            <= 1.05 * row[name]
        )


def test_a_rare_group_holds_within_back_and_is_named(trips):
    *earlier, last = by_borough(trips).snapshots("40%", hop.within(0.05), cluster="inline")
    assert (last.kind, last.stop_reason) == ("exact", None)
    assert re.match(r"within waits for \w+ at 'Rare'", earlier[0].notes[-1])


def test_within_can_watch_some_columns_by_an_absolute_tolerance(trips):
    plan = trips[0].agg(fare=hop.mean("fare"), total=hop.sum("fare"))
    assert early(plan, hop.within(absolute=0.5, columns="fare")).stop_reason == "within"


def test_settled(save):
    text = zipf_text(random.Random(0), 500_000)
    result = early(word_counts(hop.read_text(save(text))).top(3, by="count"), hop.settled())
    assert result.stop_reason == "settled"
    assert result.table.columns == ["word", "count", "count_low", "count_high"]
    assert result.table["word"].to_list() == [word for word, _count in top(count_words(text), 3)]


def test_a_tie_never_settles():
    items = ["a", "b"] * 5000 + ["c"] * 100
    random.Random(0).shuffle(items)
    plan = hop.from_items(items).group_by("value").agg(n=hop.count()).top(1, by="n")
    assert plan.run(hop.settled(), cluster="inline", reducers=2).kind == "exact"


def test_deadline_and_small_tasks_for_a_slow_function():
    plan = hop.from_items(range(10**6)).map(lambda n: time.sleep(0.01) or n).agg(n=hop.count())
    result = plan.run(hop.deadline(0.2) | hop.within(1e-9))
    assert result.stop_reason == "deadline"
    assert 0 < result.progress * 10**6 < 6000  # less than one task of the usual size


@pytest.mark.parametrize("form", ["items", "text", "gzip", "parquet"])
def test_budget_caps_the_calls(save, tmp_path, form):
    numbers = "".join(f"{n}\n" for n in range(50_000)).encode()
    pl.DataFrame({"n": range(50_000)}).write_parquet(tmp_path / "a.parquet")
    source = {
        "items": hop.from_items(range(50_000)),
        "text": hop.read_text(save(numbers)),
        "gzip": hop.read_text(save(gzip.compress(numbers), "a.gz")),
        "parquet": hop.read_parquet(tmp_path / "a.parquet"),
    }[form]
    log = tmp_path / "calls"

    def call(n):
        with log.open("a") as file:
            file.write(".")
        return int(n)

    result = source.map(call).agg(mean=hop.mean("value")).run(hop.budget(1000))
    assert 900 <= log.stat().st_size <= 1000
    assert (result.stop_reason, result.kind) == (
        "budget",
        "so_far" if form == "gzip" else "estimate",
    )
    if form != "gzip":
        assert result.table["mean_low"][0] < 25_000 < result.table["mean_high"][0]


def test_a_budget_larger_than_the_input_gives_the_exact_answer():
    result = hop.from_items(range(500)).agg(n=hop.count()).run(hop.budget(500))
    assert (result.rows(), result.kind, result.stop_reason) == ([(500,)], "exact", None)


def test_an_estimate_is_written_with_its_bars_and_no_success(trips, tmp_path):
    trips[0].agg(fare=hop.mean("fare")).write(tmp_path / "out", until=hop.budget(5000))
    assert read_parts(tmp_path / "out").startswith(b"fare,fare_low,fare_high\n")
    assert not (tmp_path / "out/_SUCCESS").exists()


def test_sql_keeps_bars_through_having_order_and_renaming(trips):
    query = """SELECT round(100.0 * sum(fare) FILTER (fare > 20) / sum(fare), 1) AS dear,
        upper(borough)
        FROM t GROUP BY borough HAVING count(*) > 1000 ORDER BY sum(fare) DESC LIMIT 1"""
    plan = hop.sql(query, t=trips[0])
    result, ((truth, _borough),) = early(plan, hop.within(0.05)), plan.run().rows()
    _estimate, low, high, borough = result.table.row(0)
    assert (result.kind, borough) == ("estimate", "QUEENS")
    assert low < truth < high


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda t: t.agg(x=hop.max("fare")).run(hop.within(0.1)), "within can never fire"),
        (lambda t: t.agg(x=hop.count()).run(hop.within(0.1, columns="y")), "cannot watch 'y'"),
        (lambda t: t.agg(x=hop.count()).run(hop.settled()), "settled can never fire"),
        (lambda t: t.agg(x=hop.count()).run(hop.deadline(1), mode="blocking"), "no early answer"),
        (lambda t: t.agg(x=hop.count()).run(0.01), "until takes a stop rule"),
        (lambda t: hop.within(0), "above zero"),
        (lambda t: hop.within(5), "from 0 to"),
    ],
)
def test_a_rule_that_cannot_fire_is_refused(trips, run, message):
    with pytest.raises(hop.HopError, match=message):
        run(trips[0])
