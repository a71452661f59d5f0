"""SQL against DuckDB."""

import datetime as dt
import random
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pytest

import hop
from experiments.queries import Q1, Q6


def comparable(rows):
    def cell(value):
        return (
            pytest.approx(float(value), rel=1e-9, nan_ok=True)
            if isinstance(value, float | Decimal)
            else value
        )

    return [tuple(map(cell, row)) for row in rows]


def check(query, **settings):
    ours = [
        tuple(float(v) if isinstance(v, Decimal) else v for v in row)
        for row in hop.sql(query).run(**settings).rows()
    ]
    assert ours == comparable(duckdb.sql(query).fetchall()), query


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    draw, folder = random.Random(0), tmp_path_factory.mktemp("sql")
    choices = {
        "i": range(-6, 7),
        "J": [0, 1, 2, 3, 40],
        "x": [n / 8 for n in range(-20, 30)],
        "s": ["a", "Ab", "b%c", "né e", "a_b,c", "zz"],
        "d": [dt.date(2019, 12, 25) + dt.timedelta(n * 17) for n in range(30)],
        "t": [
            dt.datetime(2020, 2, 28, 22, 30, 15) + dt.timedelta(minutes=n * 617) for n in range(30)
        ],
        "b": [True, False],
    }
    table = pl.DataFrame(
        {"id": range(300)}
        | {
            name: [draw.choice(each) if draw.random() > 0.15 else None for _ in range(300)]
            for name, each in choices.items()
        }
    )
    table.write_csv(folder / "t.csv", datetime_format="%F %T")
    table.with_columns(pl.col("t").dt.to_string("%F %T")).write_ndjson(folder / "t.jsonl")
    table.cast({"i": pl.Int32}).write_parquet(folder / "t.parquet", row_group_size=40)
    return [folder / f"t.{suffix}" for suffix in ("csv", "jsonl", "parquet")]


GRAMMAR = {
    "I": "i; j; I; 3; -2; ({I} + {I}); ({I} - {I}); ({I} * {I}); (i % 4); (j % -3); ({I} // "
    "3); (- {I}); "
    "abs({I}); length({S}); year({D}); month({D}); extract(day FROM {D}); dayofweek({D}); hour(t); "
    "({D} - {D}); date_diff('month', {D}, {D}); date_diff('day', t, {D}); date_diff('hour', d, t); "
    "CASE WHEN {B} THEN {I} END; CASE j WHEN 1 THEN {I} WHEN 2 THEN 0 ELSE {I} END; "
    "coalesce({I}, {I}); nullif({I}, {I}); greatest({I}, {I}); CAST(x AS INT); strpos({S}, 'b'); "
    "TRY_CAST({S} AS BIGINT); date_part('quarter', {D}); CAST({B} AS INT); round({I}, -1)",
    "X": "x; X; ({X} + {I}); ({X} * {X}); ({X} - 0.5); ({I} / 4); ({X} / 2); round({X}, "
    "1); round(x); "
    "floor({X}); ceil({X}); sqrt(abs({X})); ln(abs({X}) + 1); power({X}, 2); least({X}, "
    "{X}); (x % 2); "
    "if({B}, {X}, {I}); CAST({I} AS DOUBLE)",
    "S": "s; S; 'b'; upper({S}); lower({S}); ({S} || {S}); concat({S}, {I}); substring({S}, 2, 2); "
    "substr({S}, i::INT); substr(s, j::INT - 1, 2); left({S}, 2); right({S}, 1); replace({S}, 'a', "
    "'$1'); trim({S}, 'a'); "
    "CAST({I} AS TEXT); CAST({D} AS TEXT); CAST(t AS TEXT); strftime({D}, '%Y/%m'); "
    "split_part({S}, ',', 2); "
    "coalesce({S}, 'none'); reverse({S}); lpad({S}, 3, '0'); regexp_extract({S}, '([a-z])b', 1); "
    "regexp_replace({S}, '[ab]', 'x', 'g'); dayname({D}); concat_ws('-', {S}, {S})",
    "D": "d; D; DATE '2020-06-15'; CAST(t AS DATE); (d + 30); CAST({D} - INTERVAL 1 "
    "MONTH AS DATE); "
    "CAST(date_trunc('month', {D}) AS DATE); CAST(t + INTERVAL '90' MINUTE AS DATE); last_day({D})",
    "B": "b; ({I} < {I}); ({X} >= {I}); ({S} = {S}); ({S} <> 'a'); ({D} > '2020-05-01'); "
    "(t <= {D}); "
    "({B} AND {B}); ({B} OR {B}); (NOT {B}); ({I} IS NULL); ({S} IS NOT NULL); ({B} IS NOT TRUE); "
    "({I} IN (1, 2, {I})); ({S} NOT IN ('a', 'zz')); (i NOT IN (1, NULL)); ({X} BETWEEN "
    "-1 AND {I}); "
    "({S} LIKE 'a%'); ({S} NOT ILIKE '_B'); (s LIKE '%!%%' ESCAPE '!'); ({I} IS DISTINCT "
    "FROM {I}); "
    "contains({S}, 'b'); starts_with({S}, 'a'); regexp_matches({S}, 'b.'); (t > "
    "'2020-03-04 10:00:00')",
    "A": "count(*); count({S}); count(DISTINCT {I}); sum({I}); sum({X}); avg({I}); avg({X}); "
    "min({S}); max({D}); "
    "min({X}); stddev({X}); var_pop({I}); median({X}); quantile_cont({X}, 0.25); sum({I}) "
    "/ count(*); "
    "max({I}) - min({I}); round(sum({X}), 1); count(*) FILTER (WHERE {B}); sum({X}) FILTER "
    "(WHERE {B}); "
    "coalesce(sum({I}), 0) + 1; bool_or({B}); CASE WHEN count(*) > 9 THEN 'many' END",
}


def generate(draw, kind, depth=3):
    forms = [form for form in GRAMMAR[kind].split("; ") if depth or "{" not in form]
    first, *rest = draw.choice(forms).split("{")
    return first + "".join(generate(draw, piece[0], depth - 1) + piece[2:] for piece in rest)


def random_query(draw, path):
    where = f"WHERE {generate(draw, 'B', 2)} OR id % 2 = 0" if draw.random() < 0.6 else ""
    limit = draw.choice(["", "", "LIMIT 7", "LIMIT 5 OFFSET 2"])
    order = draw.choice(["", "DESC", "NULLS FIRST", "DESC NULLS FIRST"])
    keys = [f"{generate(draw, draw.choice('ISDB'), 2)} AS k{n}" for n in range(draw.randint(1, 2))]
    match draw.randrange(4):
        case 0:
            items = ", ".join(generate(draw, kind) for kind in "IXSDB")
            return f"SELECT {items} FROM '{path}' {where} ORDER BY i {order}, id {limit}"
        case 1:
            return (
                f"SELECT DISTINCT {', '.join(keys)} FROM '{path}' {where} ORDER BY ALL "
                f"{order} {limit}"
            )
    aggregates = ", ".join(generate(draw, "A") for _ in range(4))
    if draw.random() < 0.2:
        return f"SELECT {aggregates} FROM '{path}' {where}"
    names = ", ".join(key[-2:] for key in keys)
    having = draw.choice(["", "HAVING count(x) > 2", "HAVING sum(i) > 0 OR k0 IS NULL"])
    return f"""SELECT {", ".join(keys)}, {aggregates} FROM '{path}' {where}
        GROUP BY {names} {having} ORDER BY count(*) {order}, {names} {limit}"""


@pytest.mark.parametrize("seed", range(150))
def test_generated_queries(tables, seed):
    draw = random.Random(seed)
    query = random_query(draw, draw.choice(tables))
    check(query, page_size=draw.choice([None, 2000]), reducers=draw.choice([1, 2]))


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_tpc_h(tmp_path, file_format):
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run(
        [generator, file_format, "-s", "0.02", "--tables=lineitem"], cwd=tmp_path, check=True
    )
    for query in (Q1, Q6):
        check(query.format(tmp_path / f"lineitem.{file_format}"))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM '{}' LIMIT 3",
        "SELECT * EXCLUDE (t), T.\"j\" + 1 AS next FROM '{}' t WHERE next > 3 ORDER BY 1 DESC",
        "SELECT s, count(*) n FROM read_csv('{}', delim=',') GROUP BY ALL HAVING n > 37 "
        "ORDER BY n, s",
        "SELECT j + 1, sum(i) * (j + 1) FROM '{}' GROUP BY J + 1 ORDER BY 1",
        "SELECT count(*), sum(i), min(s) FROM '{}' WHERE false",
        "SELECT s FROM '{}' GROUP BY s ORDER BY min(id)",
        "SELECT 1 AS one FROM '{}' WHERE id < 3",
        "SELECT 7 / 2, -7 // 2, 1 / 0, -7 % 2, 0.1 + 0.2 = 0.3",
    ],
)
def test_forms_of_query(tables, query):
    check(query.format(tables[0]))


def test_names(tables):
    assert hop.sql(
        f"SELECT I, j, count(*) AS N FROM '{tables[0]}' GROUP BY 1, 2"
    ).schema.names() == ["i", "J", "N"]


def test_nested_json(save):
    path = save('{"user": {"Name": "a"}}\n{"user": null}\n', "a.jsonl")
    assert hop.sql(f"SELECT user.name FROM '{path}'").run().rows() == [("a",), (None,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM t FULL JOIN u USING (a)", "no FULL JOIN"),
        ("WITH RECURSIVE u AS (SELECT 1) SELECT * FROM u", "no WITH RECURSIVE"),
        ("SELECT * FROM (SELECT 1 UNION SELECT 2)", "no UNION"),
        ("SELECT a FROM t WHERE a IN (SELECT 1)", "no subqueries"),
        ("SELECT sum(a) OVER () FROM t", "no window functions"),
        ("SELECT 1 UNION SELECT 2", "no UNION"),
        ("SELECT a FROM t GROUP BY ROLLUP (a)", "no ROLLUP"),
        ("SELECT a FROM t USING SAMPLE 1%", "no SAMPLE"),
        ("SELECT a FROM t LIMIT 10 PERCENT", "no LIMIT"),
        ("SELECT DISTINCT ON (a) a FROM t", "no DISTINCT ON"),
        ("SELECT md5(s) FROM t", "no function MD5"),
        ("SELECT sum(DISTINCT a) FROM t", "no DISTINCT here"),
        ("DROP TABLE t", "no DROP"),
        ("SELECT a FROM t WHERE (", "mistake on line 1"),
        ("SELECT aa FROM t", "Did you mean 'a'"),
        ("SELECT a, count(*) FROM t", "a must be in GROUP BY"),
        ("SELECT a FROM t WHERE sum(a) > 1", "Try HAVING"),
        ("SELECT s + 1 FROM t", "needs a number"),
        ("SELECT a * 9223372036854775807 FROM t", "conversion from `i128`"),
        ("SELECT " + "(" * 5000 + "1" + ")" * 5000, "nested too deeply"),
    ],
)
def test_refusals_name_the_construct(query, message):
    with pytest.raises(hop.HopError, match=message):
        hop.sql(query, t=pl.DataFrame({"a": [2], "s": ["x"]})).run()


def test_command_line(shell, save):
    save("k;v\n" + "a;1,5\nb;2\na;?\n" * 30_000 + "b\n", "t.csv")
    query = "SELECT k, avg(v) AS v FROM 't.csv' GROUP BY k"
    options = ["--null-value", "?", "--on-error", "skip"]
    exact = shell.hop("sql", query, *options)
    assert exact.stdout == b"k,v\na,1.5\nb,2.0\n"
    assert b"bad rows skipped: 1" in exact.stderr
    early = shell.hop("sql", query, *options, "--budget", 5000)
    assert early.stdout.startswith(b"k,v,v_low,v_high\n")
    assert b"stopped by budget: estimate from" in early.stderr
