"""A quick form of the calibration experiment. Inline, its seeds fix every snapshot."""

import pytest

import hop
from experiments.calibration import engine_cases, in_engine, synthetic_tables, totals

ROWS = 50_000


@pytest.mark.parametrize("name", synthetic_tables(500))
def test_bars_hold(tmp_path, name):
    synthetic_tables(ROWS)[name].write_csv(tmp_path / "table.csv")
    plan = totals(hop.read_csv(tmp_path / "table.csv"))
    held, _error = in_engine(plan, 5, "20%", cluster="inline", task_rows=800)
    assert held >= 0.9


def test_bars_hold_for_unequal_files_and_uneven_tasks(tmp_path):
    for plan in engine_cases(tmp_path, ROWS).values():
        held, _error = in_engine(plan, 5, "20%", cluster="inline", task_rows=800)
        assert held >= 0.9
