"""The breadth table: every feature on tiny, medium and tenfold inputs, beside its best peer."""

import io
import shutil
from functools import partial
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

from experiments import data
from experiments.breadth.features import INTERFACES, Case
from experiments.measure import Run, agree, evict, median, race, report_race, warm
from experiments.results import record
from experiments.suite import cases, experiment, sized

MEDIUM = 500_000
"""Rows or lines, which are about 40 MB."""
SIZES = {"tiny": 0.001, "medium": 1, "tenfold": 10}
_REST_SECONDS = 0.3


@experiment
def breadth(rounds: int) -> None:
    for interface, features in INTERFACES.items():
        for name, case in cases({f"{interface}: {name}": case for name, case in features.items()}):
            sizes = sized(SIZES, {"tiny": SIZES["tiny"]})
            times = {
                size: _measure(f"{name}, {size}", case, _rows(case, factor), rounds)
                for size, factor in sizes.items()
            }
            record(name, times)


def _rows(case: Case, factor: float) -> int:
    return max(500, round(MEDIUM * factor * case.scale))


def _measure(work: str, case: Case, rows: int, rounds: int) -> dict[str, float]:
    paths = [warm(build(rows)) for build in case.inputs]
    with data.scratch() as out:

        def prepare(who: str) -> None:
            shutil.rmtree(out / who, ignore_errors=True)
            for path in paths if case.cold else ():
                evict(path)

        runs = race(case.commands(out, *paths), rounds, prepare, _REST_SECONDS)
        if (out / "HOP").exists():
            agree(work, {who: _written(out / who, case.ordered) for who in runs})
        else:
            _check_printed(work, case, {who: each[0] for who, each in runs.items()})
    report_race(work, runs)
    return {who: median(each) for who, each in runs.items()}


def _check_printed(work: str, case: Case, runs: dict[str, Run]) -> None:
    tables = {who: pl.read_csv(io.StringIO(run.output)) for who, run in runs.items()}
    for who, table in tables.items():
        ours, theirs = (each.sort(pl.all()) for each in (tables["HOP"], table))
        try:
            assert ours.height, "there are no rows"
            assert_frame_equal(
                ours, theirs, check_dtypes=False, check_exact=False, rel_tol=case.tolerance
            )
        except AssertionError as error:
            raise SystemExit(f"{work}: {who} and HOP disagree: {error}") from None


def _written(folder: Path, ordered: bool) -> object:
    parts = sorted(folder.glob("part*"))
    scanners = {".parquet": pl.scan_parquet, ".csv": partial(pl.scan_csv, try_parse_dates=True)}
    rows = scanners.get(parts[0].suffix, pl.scan_lines)(parts)
    table = (rows.with_row_index() if ordered else rows).collect()
    return table.height and (table.columns, table.height, table.hash_rows().sum())
