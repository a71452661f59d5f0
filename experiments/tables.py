"""SQL on tables: exact answers, and stopping early."""

import io
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import hop as engine
from experiments import data
from experiments.measure import WORKERS, Run, hop, median, program, race, report, run, warm
from experiments.queries import FOUR_GROUPS, MANY_GROUPS, Q1, Q6

LARGE_SHARE = 0.05


def group_by(rounds: int) -> None:
    """Exact answers against DuckDB."""
    csv, parquet = data.lineitem("csv", 2), data.lineitem("parquet", 10)
    for work, query, path in (
        ("4 groups, CSV, scale 2", FOUR_GROUPS, csv),
        ("Q1, CSV, scale 2", Q1, csv),
        ("Q6, CSV, scale 2", Q6, csv),
        ("10 M groups, CSV, scale 2", MANY_GROUPS, csv),
        ("4 groups, JSON lines, scale 1", FOUR_GROUPS, data.lineitem_json()),
        ("4 groups, Parquet, scale 10", FOUR_GROUPS, parquet),
        ("Q1, Parquet, scale 10", Q1, parquet),
    ):
        against_duckdb(work, query.format(warm(path)), rounds)


def against_duckdb(work: str, query: str, rounds: int) -> None:
    commands = {"HOP": hop("sql", query), "DuckDB": program("duckdb_sql", query)}
    run(commands["HOP"])  # compiles kernels, if this is the first run after install
    runs = race(commands, rounds)
    assert_frame_equal(_table(runs["HOP"][0]), _table(runs["DuckDB"][0]), rel_tol=1e-9)
    report(f"Exact: {work}", median(runs["HOP"]), "DuckDB", median(runs["DuckDB"]))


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
    with engine.Session(workers=WORKERS):
        for seed in range(11):
            began = time.perf_counter()
            engine.sql(query).run(engine.within(0.01, min_share=LARGE_SHARE), seed=seed)
            seconds.append(time.perf_counter() - began)
    report("The same in a warm Session", statistics.median(seconds), peer, median(runs[peer]))


def slow_function(rounds: int) -> None:
    """The calls that a mean to within 2% takes, of a 1 ms function on a million sorted rows."""
    values = np.sort(np.random.default_rng(0).exponential(size=10**6))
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
            ((mean,),) = plan.run(engine.within(0.02), workers=WORKERS, seed=seed).rows()
            if abs(mean / values.mean() - 1) > 0.02:
                raise SystemExit(f"slow function: {mean} is not within 2% of {values.mean()}")
            calls.append(log.stat().st_size)
    report(
        "Mean of a 1 ms function within 2%",
        statistics.median(calls) / 1e3,
        "every row",
        1e3,
        "thousand calls",
    )


def _table(result: Run) -> pl.DataFrame:
    table = pl.read_csv(io.StringIO(result.output))
    return table.with_columns(pl.selectors.numeric().cast(pl.Float64))
