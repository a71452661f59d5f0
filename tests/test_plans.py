import os
import random
import threading

import polars as pl
import pytest
from reference import column, count_words, top, word_counts, zipf_text

import hop
from hop import planner

ROWS = [{"name": name, "n": n} for n, name in enumerate(["b", "a", None, "a", "c", "b", "a"])]


def test_a_function_gets_a_dict_or_the_only_value():
    rows = hop.from_items(ROWS)
    assert column(rows.map(lambda row: row["n"] * 2)) == [0, 2, 4, 6, 8, 10, 12]
    assert column(rows.select("n").map(lambda n: n + 1)) == [1, 2, 3, 4, 5, 6, 7]


def test_polars_steps():
    plan = (
        hop.from_items(pl.DataFrame(ROWS)).filter(pl.col("n") > 4).with_columns(m=pl.col("n") * 2)
    )
    assert plan.select("m", one=1).run(task_rows=2).rows() == [(10, 1), (12, 1)]
    assert plan.select(one=1).run().rows() == [(1,), (1,)]


def test_map_batches():
    plan = hop.from_items(ROWS).map_batches(lambda frame: frame.drop_nulls().select("n"))
    assert column(plan, task_rows=2) == [0, 1, 3, 4, 5, 6]


def test_setup_runs_once_in_each_worker():
    plan = hop.from_items(range(50)).map(
        lambda _, token: f"{os.getpid()} {token}", setup=lambda: os.urandom(8).hex()
    )
    seen = {*column(plan, task_rows=1), *column(plan, task_rows=1)}
    assert len(seen) == len({entry.split()[0] for entry in seen})


def test_a_reused_row_is_copied():
    def rows(n):
        row = {"n": n}
        for row["copy"] in (0, 1):
            yield row

    assert hop.from_items([7]).flat_map(rows).run().rows() == [(7, 0), (7, 1)]


@pytest.mark.parametrize("task_rows", [1, 2, None])
class TestTypesThatDifferBetweenBatches:
    def plan(self, values):
        return hop.from_items(range(len(values))).map(values.__getitem__)

    @pytest.mark.parametrize(
        ("values", "dtype"),
        [
            ([None, 1, 2, 2.5], pl.Float64),
            ([10**17 + 1, 10**17 + 2, 2.5], pl.Object),
            ([1, "a", (1, 2), None], pl.Object),
            ([[], [1], None, [2, None]], pl.List(pl.Int64)),
        ],
    )
    def test_values_survive(self, task_rows, values, dtype):
        table = self.plan(values).run(task_rows=task_rows).table
        assert (table["value"].to_list(), table["value"].dtype) == (values, dtype)

    def test_equal_keys_meet(self, task_rows):
        plan = self.plan([1, 1.0, True, "a", None, ("a", 1), "a", None, ("a", 1.0), 1])
        rows = plan.group_by("value").agg(n=hop.count()).run(task_rows=task_rows, reducers=3).rows()
        assert len(rows) == 4
        assert dict(rows) == {1: 4, "a": 2, None: 2, ("a", 1): 2}

    def test_sort(self, task_rows):
        plan = self.plan([3, None, 1, 2.5, -1]).sort("value")
        assert column(plan, task_rows=task_rows, reducers=2) == [-1, 1, 2.5, 3, None]

    def test_a_key_that_first_appears_late(self, task_rows):
        plan = self.plan([{"a": 1}, {"a": 2}, {"b": "x", "a": 3}])
        assert plan.run(task_rows=task_rows).rows() == [(1, None), (2, None), (3, "x")]


def test_float_keys():
    keys = [0.0, -0.0, float("nan"), -float("nan"), None]
    plan = hop.from_items(keys).group_by("value").agg(n=hop.count()).select("n")
    assert sorted(column(plan, task_rows=1, reducers=4)) == [1, 2, 2]


def test_counts_by_expressions_and_of_columns():
    plan = hop.from_items(ROWS).group_by(odd=pl.col("n") % 2)
    rows = plan.agg(rows=hop.count(), named=hop.count("name")).run(task_rows=2).rows()
    assert rows == [(0, 4, 3), (1, 3, 3)]


def test_empty_input(save):
    empty = hop.read_text(save(""))
    assert empty.agg(n=hop.count()).run().rows() == [(0,)]
    table = word_counts(empty).top(3, by="count").run().table
    assert (table.height, table.columns) == (0, ["word", "count", "count_low", "count_high"])
    assert empty.map_reduce(print, print).run().table.columns == ["key", "value"]


@pytest.mark.parametrize("reducers", [1, 3])
def test_ties_at_rank_k_go_by_key(reducers):
    words = hop.from_items(["d c b a e e", "f g"])
    assert word_counts(words).top(3, by="count").run(reducers=reducers).rows() == [
        ("e", 2),
        ("a", 1),
        ("b", 1),
    ]


def test_top_of_rows_and_steps_after_it():
    plan = hop.from_items(ROWS).top(2, by="name", descending=False).map(lambda row: row["n"])
    assert column(plan, task_rows=2) == [1, 3]


def test_sort_by_several_keys():
    plan = hop.from_items(ROWS).sort("name", "n", descending=[False, True]).select("n")
    assert column(plan, task_rows=2, reducers=3) == [6, 3, 1, 5, 0, 4, 2]


@pytest.mark.parametrize("kernel", [False, True])
def test_word_options(monkeypatch, kernel):
    monkeypatch.setattr(planner, "SMALL_INPUT", 0 if kernel else planner.SMALL_INPUT)
    text = hop.from_items([{"id": 1, "body": "The ÉTÉ, the été,"}, {"id": 2, "body": None}])
    lowered = word_counts(text, column="body", lower=True, stop_words=["THE"])
    assert lowered.run().rows() == [("été,", 2)]
    assert text.words("body", pattern=r"[A-Z][a-z]+").run().rows() == [(1, "The")]


def test_words_of_a_large_file_match_a_counter(save):
    text = zipf_text(random.Random(1), 300_000, vocabulary=100_000)
    assert dict(word_counts(hop.read_text(save(text))).run().rows()) == count_words(text)


def test_head_stops_early():
    def fails_late(n):
        assert n < 2000
        threading.Event().wait(0.005)
        return n

    assert hop.from_items(range(2001)).map(fails_late).head(3, task_rows=2).rows() == [
        (0,),
        (1,),
        (2,),
    ]


def test_schema():
    assert word_counts(hop.from_items(["a"])).schema == {"word": pl.String, "count": pl.Int64}
    assert hop.from_items(["a"]).map(lambda s: {"n": len(s)}).schema == {"n": pl.Int64}


def test_plans_share_a_session_at_the_same_time():
    text = "a b a"
    plan = word_counts(hop.from_items([text] * 50)).top(2, by="count")
    for _ in plan.snapshots(every="25%", task_rows=1):
        assert plan.run().rows() == top(count_words(f"{text} " * 50), 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p: p.filter(pl.col("n") > pl.col("n").mean()), "looks at other rows"),
        (lambda p: p.with_columns(m=pl.col("n").shift()), "looks at other rows"),
        (lambda p: p.select(pl.len()), "looks at other rows"),
        (lambda p: p.group_by(pl.col("n").rank()), "looks at other rows"),
        (lambda p: p.filter(lambda row: True), "goes in map"),
        (lambda p: p.select("nope"), "nope"),
        (lambda p: p.top(3, by="nope"), "nope"),
        (lambda p: p.top(-1, by="n"), "k must be"),
        (lambda p: p.words("n"), "does not hold text"),
        (lambda p: p.words("name", pattern="("), "regex"),
        (lambda p: p.group_by("n").agg(n=hop.count()), "two columns named 'n'"),
        (lambda p: p.agg(n=pl.len()), "hop.count"),
        (lambda p: p.map("len"), "must be a function"),
        (lambda p: p.run(worker=2), "no setting 'worker'"),
        (lambda p: p.run(workers=0), "workers must be"),
        (lambda p: p.run(mode="fast"), "'pipelined' or 'blocking'"),
        (lambda p: p.snapshots(every="often"), "every takes"),
    ],
)
def test_mistakes_are_refused_before_any_work(build, message):
    with pytest.raises(hop.HopError, match=message):
        build(hop.from_items(ROWS))


def test_a_series_in_is_in_is_a_set_and_not_a_column():
    wanted = pl.Series([2, 3]).implode()
    plan = hop.from_items(range(5)).filter(~pl.col("value").is_in(wanted))
    assert plan.run().rows() == [(0,), (1,), (4,)]
    with pytest.raises(hop.HopError, match="looks at other rows"):
        plan.filter(pl.col("value").is_in(pl.col("value").implode()))


@pytest.mark.parametrize("descending", [True, False])
@pytest.mark.parametrize("k", [1, 7, 2500])
def test_a_top_among_thousands_of_ties(descending, k):
    draw = random.Random(k)
    choices = {"n": [None, 1, 1, 1, 1, 2], "b": [True, False], "s": [None, "a"], "x": range(999)}
    rows = pl.DataFrame({name: draw.choices(each, k=30_000) for name, each in choices.items()})
    expected = rows.sort(*choices, descending=[descending, False, False, False], nulls_last=True)
    top = hop.from_items(rows).top(k, by="n", descending=descending)
    assert top.run(task_rows=30_000).table.equals(expected.head(k))


def test_a_large_descending_sort_of_text_keeps_ties_as_they_came():
    number = pl.int_range(100_000)
    rows = pl.select(key=pl.format("a long prefix {}", number.hash() % 5000), number=number)
    result = hop.from_items(rows).sort("key", descending=True).run().table
    assert result.equals(rows.sort("key", descending=True, maintain_order=True))
