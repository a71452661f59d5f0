"""The quick form of every experiment, which checks its own answers. No time is asserted."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from experiments import measure, results, suite

SLOW_PEERS = ["--without", "pyspark", "--without", "bytewax"]
AT_ONCE = 2


def experiments(folder, *arguments):
    result = subprocess.run(
        [sys.executable, "-m", "experiments", *arguments, "--quick", "--out", folder / "out"],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"HOP_DATA": str(folder / "data")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


def test_every_experiment_on_made_up_data_and_on_a_users_own(tmp_path, save):
    text = save("".join(f"line {n % 97} of my own\n" for n in range(3000)), "mine.txt")
    table = save("k,x\n" + "".join(f"{n % 3},{n}\n" for n in range(100)), "mine.csv")
    own = ["--text", text, "--sql", f"SELECT k, sum(x) FROM '{table}' GROUP BY k"]
    suite.discover()
    others = sorted(suite.EXPERIMENTS.keys() - {"sort", "query"})
    runs = [[*others[at::AT_ONCE], *SLOW_PEERS] for at in range(AT_ONCE)] + [
        ["sort", "query", *own]
    ]
    with ThreadPoolExecutor(len(runs)) as threads:
        list(threads.map(lambda arguments: experiments(tmp_path, *arguments), runs))

    found = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("out/*.json")}
    assert found.keys() == suite.EXPERIMENTS.keys()
    assert all(each["rows"] or each["left_out"] for each in found.values())
    for name in ("pipelining", "top-words", "chain", "pi", "slow-source", "breadth", "query"):
        assert all(row["peer"] for row in found[name]["rows"]) and not found[name]["left_out"]
    assert found["sort"]["rows"][0]["work"] == "Sort, mine.txt"
    assert found["pagerank"]["left_out"] == ["PySpark is left out: as asked"]
    assert (tmp_path / "out/pipelining-progress.png").read_bytes().startswith(b"\x89PNG")


def test_a_peer_that_is_not_installed_is_left_out(tmp_path):
    with results.recording(tmp_path / "race"):
        assert measure.if_installed("no_such_peer", "Nobody", ["false"]) == {}
    left_out = json.loads((tmp_path / "race.json").read_text())["left_out"]
    assert left_out == ["Nobody is left out: no_such_peer is not installed"]


@pytest.mark.parametrize("answers", [([1], [2]), ([], [])])
def test_answers_that_differ_or_are_empty_end_the_run(answers):
    with pytest.raises(SystemExit, match="peer and HOP disagree"):
        measure.agree("work", dict(zip(["HOP", "peer"], answers, strict=True)))
