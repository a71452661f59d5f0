import json
import pickle
import random
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hop
from experiments import queries
from hop.joins.matching import Matching
from hop.joins.shared import Shared
from hop.memory import Memory

HOWS = ["inner", "left", "semi", "anti"]


@pytest.fixture(params=["broadcast", "partitioned", "cramped"])
def strategy(request, monkeypatch):
    if request.param != "broadcast":
        monkeypatch.setattr(Memory, "broadcast", 1)
    if request.param == "cramped":
        monkeypatch.setattr(Memory, "state", 8000)
    return request.param


def same(result, expected):
    assert_frame_equal(result, expected, check_row_order=False, check_dtypes=False)


def random_side(draw, rows, name):
    keys = [None, 0, 0, 0, *range(draw.choice([5, 300]))]
    columns = {"k": draw.choices(keys, k=rows), "s": draw.choices("ab", k=rows), name: range(rows)}
    return pl.DataFrame(columns, {"k": pl.Int64, "s": pl.String, name: pl.Int64})


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("seed", range(4))
def test_joins_agree_with_polars(strategy, how, seed):
    draw = random.Random(seed)
    left, right = random_side(draw, 1500, "x"), random_side(draw, [0, 40, 400, 700][seed], "y")
    on = draw.choice([["k"], ["k", "s"]])
    result = (
        hop.from_items(left).join(right.cast({"k": pl.Int16}), on, how).run(reducers=1 + seed % 3)
    )
    same(result.table, left.join(right, on, how))


@pytest.mark.parametrize("how", HOWS)
def test_filters_and_columns_are_pushed_through(strategy, how):
    draw = random.Random(0)
    left, right = random_side(draw, 900, "x"), random_side(draw, 200, "y")
    column = pl.col("y" if how in ("inner", "left") else "x")

    def query(rows, other):
        joined = rows.join(other, "k", how).filter(pl.col("s") == "a", column.fill_null(1) % 2 == 1)
        return joined.select("k", z=column)

    same(query(hop.from_items(left), right).run().table, query(left, right))


def test_a_filter_that_would_fail_on_unmatched_rows_stays_after_the_join():
    left = hop.from_items([{"k": 1, "text": "12"}, {"k": 2, "text": "no number"}])
    plan = left.join(pl.DataFrame({"k": [1]}), "k").filter(pl.col("text").cast(pl.Int64) > 3)
    assert plan.run().rows() == [(1, "12")]


def test_cross_joins():
    left, right = pl.DataFrame({"x": range(300)}), pl.DataFrame({"x": range(50)})
    plan = hop.from_items(left).join(right, how="cross")
    assert plan.run().table.equals(left.join(right, how="cross"))
    assert plan.agg(n=hop.count()).run().rows() == [(15_000,)]


def test_keys_from_python_functions(strategy):
    left = hop.from_items(range(300)).map(lambda n: {"k": (n % 3, "a") if n % 2 else n, "n": n})
    right = hop.from_items([0]).flat_map(
        lambda _: [{"k": (1, "a"), "v": "tuple"}, {"k": 4.0, "v": "four"}]
    )
    result = left.join(right, "k").group_by("v").agg(n=hop.count()).run()
    assert result.rows() == [("four", 1), ("tuple", 50)]
    nothing = right.flat_map(lambda _: [])
    assert left.join(nothing, "k", "anti").run().table.height == 300
    assert nothing.join(left, "k").run().rows() == []


def test_a_hot_key_on_both_sides_stays_in_memory():
    side = hop.from_items(pl.DataFrame({"k": [0] * 4000, "x": range(4000)}))
    with hop.Session(workers=2, memory="4MB"):
        result = side.join(side, "k").agg(n=hop.count(), x=hop.sum("x_right")).run()
    assert result.rows() == [(4000**2, 4000 * sum(range(4000)))]
    joins = result.profile.filter(pl.col("step") == "join")
    assert joins["rows"].to_list() == [4000**2]


def test_bars_survive_a_broadcast_from_either_side(save):
    path = save("k,x\n" + "".join(f"{n % 5},{n % 97}\n" for n in range(400_000)), "t.csv")
    names = hop.from_items([{"k": k, "name": "odd" if k % 2 else "even"} for k in range(5)])
    for joined in (hop.read_csv(path).join(names, "k"), names.join(hop.read_csv(path), "k")):
        plan = joined.group_by("name").agg(x=hop.mean("x"))
        early, exact = plan.run(hop.within(0.02), cluster="inline"), plan.run()
        assert (early.kind, early.stop_reason) == ("estimate", "within")
        assert (early.table["x_low"] <= exact.table["x"]).all()
        assert (early.table["x_high"] >= exact.table["x"]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"on": "k", "how": "outer"}, "how must be"),
        ({}, "takes on="),
        ({"on": "k", "how": "cross"}, "takes none"),
        ({"on": "nothing"}, "left side of join"),
        ({"left_on": "k", "right_on": "s"}, "Cast one"),
        ({"on": "k", "suffix": ""}, "two columns named 's'"),
    ],
)
def test_mistakes(arguments, message):
    rows = hop.from_items([{"k": 1, "s": "a"}])
    with pytest.raises(hop.HopError, match=message):
        rows.join(rows, **arguments)


def test_union(save):
    first, second = save("a,b\n1,x\n2,y\n", "1.csv"), save('{"c": true, "a": 2.5}\n', "2.jsonl")
    counts = hop.read_csv(first).group_by("b").agg(a=hop.count()).sort("b")
    plan = hop.read_csv(first).union(hop.read_jsonl(second), counts)
    assert plan.run().rows() == [
        *[(1, "x", None), (2, "y", None), (2.5, None, True)],
        *[(1, "x", None), (1, "y", None)],
    ]
    assert plan.agg(n=hop.count("c")).run().rows() == [(1,)]
    assert list(plan.agg(a=hop.sum("a")).snapshots())[-1].rows() == [(7.5,)]


def test_each_table_learns_its_own_types(save):
    whole = save("k,x\n" + "1,1\n" * 300_000, "whole.csv")
    late = save("k,x\n" + "1,1\n" * 300_000 + "1,0.5\n" + "2,1\n" * 9999, "late.csv")
    totals = (hop.read_csv(path).group_by("k").agg(x=hop.sum("x")) for path in (whole, late))
    result = hop.Plan.join(*totals, "k").run()
    assert result.rows() == [(1, 300_000, 300_000.5)]
    assert result.table["x"].dtype == pl.Int64


def check(query, **tables):
    connection = duckdb.connect()
    for name, table in tables.items():
        connection.register(name, table.to_arrow())
    expected, result = connection.sql(query).pl(), hop.sql(query, **tables).run().values
    numbers = pl.selectors.numeric().cast(pl.Float64)
    assert_frame_equal(result.with_columns(numbers), expected.with_columns(numbers), rel_tol=1e-9)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM a JOIN b USING (k) WHERE y < 9 AND x < 50 ORDER BY x, y",
        "SELECT a.*, b.s AS t FROM a LEFT JOIN b ON a.k = b.k AND b.y < 5 ORDER BY x, t",
        "SELECT count(*) AS n, count(y) AS m FROM a LEFT OUTER JOIN b ON a.k = b.k WHERE y IS NULL",
        "SELECT A.s, sum(x + y) AS z FROM a, b WHERE b.k + 1 = a.k AND x > y GROUP BY "
        "a.s ORDER BY s",
        "SELECT x FROM a SEMI JOIN b ON a.k = b.k AND y > 90 ORDER BY x",
        "SELECT * FROM a ANTI JOIN b USING (k, s) ORDER BY x",
        "SELECT count(*) AS n FROM a CROSS JOIN b WHERE x < y",
        "SELECT count(*) AS n FROM a p, a q, b WHERE p.x = y AND q.x = y AND p.k = q.k",
        "SELECT n, count(*) AS m FROM (SELECT k, count(*) AS n FROM a GROUP BY k) GROUP BY "
        "n ORDER BY n",
        "SELECT u FROM (SELECT x, k FROM a ORDER BY x DESC LIMIT 5) AS t(u) WHERE t.k > "
        "0 ORDER BY u",
        "WITH n AS (SELECT k, count(*) AS c FROM a GROUP BY k), top AS (SELECT max(c) AS c FROM n) "
        "SELECT k, c FROM n JOIN top USING (c) ORDER BY k",
    ],
)
def test_sql(query):
    draw = random.Random(1)
    check(query, a=random_side(draw, 300, "x"), b=random_side(draw, 100, "y"))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT s FROM a JOIN b ON a.k = b.k", "Write a.s or b.s"),
        ("SELECT a.y FROM a JOIN b USING (k)", "cannot find the column 'y'"),
        ("SELECT 1 FROM a JOIN a USING (k)", "two tables named 'a'"),
        ("SELECT 1 FROM a LEFT JOIN b ON a.k = b.k AND x < y", "JOIN on such a condition"),
        ("SELECT 1 FROM a NATURAL JOIN b", "no NATURAL JOIN"),
    ],
)
def test_sql_mistakes(query, message):
    draw = random.Random(1)
    with pytest.raises(hop.HopError, match=message):
        hop.sql(query, a=random_side(draw, 3, "x"), b=random_side(draw, 3, "y")).run()


@pytest.fixture(scope="module", params=["csv", "parquet"])
def tpc_h(request, tmp_path_factory):
    folder, generator = (
        tmp_path_factory.mktemp("tpch"),
        Path(sys.executable).with_name("tpchgen-cli"),
    )
    subprocess.run([generator, request.param, "-s", "0.02"], cwd=folder, check=True)
    return {path.stem: path for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["Q3", "Q5", "Q10", "Q12", "Q14"])
@pytest.mark.parametrize("broadcast", [1, 1 << 30])
def test_tpc_h(tpc_h, monkeypatch, name, broadcast):
    monkeypatch.setattr(Memory, "broadcast", broadcast)
    check(getattr(queries, name).format(**tpc_h))


@pytest.mark.parametrize("how", HOWS)
def test_a_broadcast_table_of_distinct_keys(how):
    draw = random.Random(0)
    keys = [None, float("nan"), 0.0, *map(float, range(1, 30_000))]
    right = pl.DataFrame({"k": keys, "s": draw.choices("ab", k=len(keys)), "y": range(len(keys))})
    probes = [None, float("nan"), -0.0, *map(float, draw.choices(range(60_000), k=80_000))]
    left = pl.DataFrame({"k": probes, "s": draw.choices("ab", k=len(probes))})
    for on in ("k", ["k", "s"]):
        result = hop.from_items(left).join(right, on, how).run(task_rows=20_000)
        assert_frame_equal(result.table, left.join(right, on, how, maintain_order="left"))


@pytest.mark.parametrize("how", HOWS)
def test_a_partner_with_only_the_same_hash_is_no_match(how):
    left, right = pl.DataFrame({"a": [1, 2, 3]}), pl.DataFrame({"b": [1, 9]})
    columns = ["a"] if how in ("semi", "anti") else ["a", "b"]
    matching = Matching(how, ["a"], ["b"], left.schema, right.schema, columns)
    assert matching.paired(left, right, np.array([0, 1, -1])).equals(matching.whole(left, right))


def test_sql_joins_a_table_with_its_smaller_neighbours_first(tpc_h):
    jobs = json.loads(hop.sql(queries.Q5.format(**tpc_h)).explain("json"))["jobs"]
    read = [name for job in jobs for name in tpc_h if f"/{name}." in job["read"]]
    assert read.index("region") < read.index("supplier") < read.index("lineitem")


@pytest.mark.parametrize("seed", range(12))
def test_sql_joins_of_many_tables_in_any_order(seed):
    draw, tables, clauses, where = random.Random(seed), {}, [], []
    for at in range(5):
        rows = draw.choice([8, 20, 45])
        keys = {name: draw.choices([None, *range(9)], k=rows) for name in "jk"}
        tables[f"t{at}"] = pl.DataFrame(keys | {"x": range(rows)}, dict.fromkeys("jkx", pl.Int64))
        link = f"t{at}.{draw.choice('jk')} = t{draw.randrange(at or 1)}.{draw.choice('jk')}"
        kind = draw.choice(["JOIN", "JOIN", "CROSS JOIN", "LEFT JOIN"]) if at else "FROM"
        clauses.append(f"{kind} t{at}" + f" ON {link}" * (kind in ("JOIN", "LEFT JOIN")))
        where += [link] * (kind == "CROSS JOIN" and draw.random() < 0.8)
    where.append(draw.choice(["t1.x < 12", "t0.j = t4.j", "t2.x + t3.x > 9"]))
    sums = ", ".join(f"sum(t{at}.x) AS x{at}" for at in range(5))
    check(f"SELECT count(*) AS n, {sums} {' '.join(clauses)} WHERE {' AND '.join(where)}", **tables)


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("spread", [30_000, 900_000])
def test_a_broadcast_table_large_enough_for_an_index(how, spread):
    draw = random.Random(0)
    left, right = (
        pl.DataFrame({"k": draw.choices([None, *range(most)], k=rows), name: range(rows)})
        for most, rows, name in ((spread, 80_000, "x"), (30_000, 40_000, "y"))
    )
    result = hop.from_items(left).join(right, "k", how).run(task_rows=4000)
    assert result.table.equals(left.join(right, "k", how, maintain_order="left_right"))


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("small_is_left", [True, False])
def test_a_smaller_sides_keys_sift_the_larger_before_it_is_shuffled(
    monkeypatch, how, small_is_left
):
    monkeypatch.setattr(Memory, "broadcast", 10_000)
    small = pl.DataFrame({"k": [None, -1, 7, *range(400)], "wide": "a long cell " * 8})
    large = pl.DataFrame({"k": [None, *range(20_000)], "x": range(20_001)})
    left, right = (small, large) if small_is_left else (large, small)
    result = hop.from_items(left).join(right, "k", how).agg(n=hop.count(), k=hop.sum("k")).run()
    assert result.rows() == left.join(right, "k", how).select(pl.len(), pl.sum("k")).rows()
    must_keep_the_larger = not small_is_left and how in ("left", "anti")
    assert must_keep_the_larger or result.counters["hop.shuffled_bytes"] < large.estimated_size()


def test_a_large_broadcast_table_travels_as_a_file_that_goes_with_it(tmp_path):
    shared = Shared(pl.select(n=pl.int_range(200_000), s=pl.lit("a")), tmp_path)
    parcel = pickle.dumps(shared)
    assert len(parcel) < 1000 and pickle.loads(parcel).table.equals(shared.table)
    del shared
    assert not list(tmp_path.iterdir())
