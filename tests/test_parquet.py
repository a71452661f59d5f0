import datetime as dt

import numpy as np
import polars as pl
import pytest

import hop


@pytest.fixture
def keep(tmp_path):
    def keep(columns, name="a.parquet", row_group_size=100):
        pl.DataFrame(columns).write_parquet(
            tmp_path / name, row_group_size=row_group_size, mkdir=True
        )
        return tmp_path / name

    return keep


def test_files_are_matched_by_name_and_widened(keep, tmp_path):
    keep({"a": pl.Series([1], dtype=pl.Int32), "b": ["x"]}, "in [1]/k=1/a.parquet")
    keep({"c": [True], "a": [2.5]}, "in [1]/k=2/a.parquet")
    rows = hop.read_parquet(tmp_path / "in [1]").run().rows()
    assert rows == [(1, "x", None, 1), (2.5, None, True, 2)]


@pytest.mark.parametrize("every", [None, "10%"])
def test_many_small_files_of_two_kinds_in_two_folders(keep, tmp_path, every):
    for n in range(700):
        numbers = pl.Series([n, 1000 + n], dtype=pl.Int32 if n % 100 < 90 else pl.Int64)
        keep({"n": numbers}, f"in/k={n // 333}/{n:03}.parquet")
    plan = hop.read_parquet(tmp_path / "in").filter(pl.col("n") >= 1100)
    totals = plan.group_by("k").agg(n=hop.sum("n")).sort("k")
    *_, result = totals.snapshots(every) if every else [totals.run()]
    parts = range(100, 333), range(333, 666), range(666, 700)
    assert result.rows() == [(k, sum(1000 + n for n in part)) for k, part in enumerate(parts)]
    assert result.counters["hop.tasks"] <= 300


def test_filters_skip_files(keep, save, tmp_path):
    keep({"n": [1, 2]}, "in/year=2024/a.parquet")
    save("broken", "in/year=2023/a.parquet")
    table = hop.read_parquet(tmp_path / "in")
    assert table.filter(pl.col("year") == 2024).agg(n=hop.count()).run().rows() == [(2,)]
    with pytest.raises(hop.HopError, match=r"year=2023/a\.parquet is cut short or is not Parquet"):
        table.run()


@pytest.mark.parametrize(
    ("condition", "rows", "groups"),
    [
        ("n >= 950", 50, 1),
        ("n BETWEEN 150 AND 250", 101, 2),
        ("n = 7 AND x < 1e9", 1, 1),
        ("day < '2020-01-11'", 10, 1),
        ("x > 1e9", 1, 10),  # the statistics do not show the NaN
        ("n < 5 OR n > 994", 10, 10),
    ],
)
def test_filters_skip_row_groups(keep, condition, rows, groups):
    days = [dt.date(2020, 1, 1) + dt.timedelta(n) for n in range(1000)]
    path = keep({"n": range(1000), "day": days, "x": [1.0] * 999 + [float("nan")]})
    result = hop.sql(f"SELECT count(*) FROM '{path}' WHERE {condition}").run()
    assert (result.rows(), result.counters["hop.tasks"]) == ([(rows,)], groups)


def test_row_groups_are_sampled(keep):
    values = np.random.default_rng(0).normal(100, 10, 200_000)
    early = (
        hop.read_parquet(keep({"x": values}, row_group_size=500))
        .agg(x=hop.sum("x"))
        .run(hop.within(0.01))
    )
    _estimate, low, high = early.table.row(0)
    assert early.progress < 1
    assert low < values.sum() < high


def test_a_failing_step_names_the_rows(keep):
    plan = hop.read_parquet(keep({"s": ["1"] * 150 + ["x"]})).select(pl.col("s").cast(pl.Int64))
    with pytest.raises(hop.HopError, match=r"a\.parquet, rows 101 to 151\n.*'x'"):
        plan.run()
