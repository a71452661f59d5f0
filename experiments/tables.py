"""SQL on tables: exact answers, and stopping early."""

import io
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import hop as engine
from experiments import data
from experiments.measure import (
    Run,
    hop,
    median,
    pool,
    prime,
    program,
    race,
    report_race,
    warm,
)
from experiments.queries import FOUR_GROUPS, MANY_GROUPS, Q1, Q6
from experiments.results import report
from experiments.suite import LeftOut, cases, experiment, options, sized

LARGE_SHARE = 0.05


@experiment
def group_by(rounds: int) -> None:
    """Exact answers against DuckDB."""
    csv, parquet = partial(data.lineitem, "csv", 2), partial(data.lineitem, "parquet", 10)
    queries = {
        "Q1, CSV, scale 2": (Q1, csv),
        "4 groups, CSV, scale 2": (FOUR_GROUPS, csv),
        "Q6, CSV, scale 2": (Q6, csv),
        "10 M groups, CSV, scale 2": (MANY_GROUPS, csv),
        "4 groups, JSON lines, scale 1": (FOUR_GROUPS, data.lineitem_json),
        "4 groups, Parquet, scale 10": (FOUR_GROUPS, parquet),
        "Q1, Parquet, scale 10": (Q1, parquet),
    }
    for work, (text, build) in cases(queries):
        against_duckdb(work, text.format(warm(build())), rounds)


@experiment
def query(rounds: int) -> None:
    """The user's own query, whose rows may come in any order."""
    if not options.sql:
        raise LeftOut("give it a query on your own files with --sql")
    against_duckdb("your query", options.sql, rounds, ordered=False)


def against_duckdb(work: str, query: str, rounds: int, ordered: bool = True) -> None:
    commands = {"HOP": hop("sql", query), "DuckDB": program("duckdb_sql", query)}
    prime(commands["HOP"])
    runs = race(commands, rounds)
    ours, theirs = (_table(each[0]) for each in runs.values())
    ours.columns = theirs.columns  # each names a bare expression in its own way
    assert_frame_equal(ours, theirs, rel_tol=1e-9, check_row_order=ordered)
    report_race(f"Exact: {work}", runs)


@experiment
def early(rounds: int) -> None:
    """Q1's large groups to within 1%, against the quicker peer's exact answer."""
    path = warm(data.lineitem("csv", 10))
    query = Q1.format(path)
    commands = {
        "HOP": hop("sql", query, "--within", "0.01", "--min-share", str(LARGE_SHARE)),
        "DuckDB": program("duckdb_sql", query),
        "Polars": program("polars_q1", path),
    }
    runs = race(commands, rounds)
    exact = _table(runs["DuckDB"][0])
    assert_frame_equal(_table(runs["Polars"][0]), exact, rel_tol=1e-9)
    is_large = exact["count_order"] > LARGE_SHARE * exact["count_order"].sum()
    estimate = _table(runs["HOP"][0])[exact.columns]
    assert_frame_equal(
        estimate.filter(is_large),
        exact.filter(is_large),
        rel_tol=0.01,
        check_exact=False,
        check_dtypes=False,
    )
    peer = min(("DuckDB", "Polars"), key=lambda name: median(runs[name]))
    report("Q1 within 1%, CSV, scale 10", median(runs["HOP"]), peer, median(runs[peer]))

    seconds = []
    with engine.Session(**pool()):
        for seed in range(sized(11, 1)):
            began = time.perf_counter()
            engine.sql(query).run(engine.within(0.01, min_share=LARGE_SHARE), seed=seed)
            seconds.append(time.perf_counter() - began)
    report("The same in a warm Session", statistics.median(seconds), peer, median(runs[peer]))


@experiment
def slow_function(rounds: int) -> None:
    """The calls that a mean to within 2% takes, of a 1 ms function on a million sorted rows."""
    values = np.sort(np.random.default_rng(0).exponential(size=sized(10**6, 2000)))
    calls = []
    with tempfile.TemporaryDirectory() as folder:
        log, rows = Path(folder, "calls"), Path(folder, "rows.csv")
        pl.DataFrame({"x": values}).write_csv(rows)

        def score(x: float) -> float:
            with log.open("a") as file:
                file.write(".")
            time.sleep(0.001)
            return x

        plan = engine.read_csv(rows).map(score).agg(mean=engine.mean("value"))
        for seed in range(rounds):
            log.write_text("")
            ((mean,),) = plan.run(engine.within(0.02), seed=seed, **pool()).rows()
            if abs(mean / values.mean() - 1) > 0.02:
                raise SystemExit(f"slow function: {mean} is not within 2% of {values.mean()}")
            calls.append(log.stat().st_size)
    report(
        "Mean of a 1 ms function within 2%",
        statistics.median(calls) / 1e3,
        "every row",
        len(values) / 1e3,
        "thousand calls",
    )


def _table(result: Run) -> pl.DataFrame:
    table = pl.read_csv(io.StringIO(result.output))
    return table.with_columns(pl.selectors.numeric().cast(pl.Float64))
