import json

import polars as pl
import pytest
from reference import read_parts, word_counts

import hop

ROWS = [{"text": 'say "hi",\nbye', "n": 1}, {"text": "é", "n": None}, {"text": "z", "n": 3}]
READERS = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}


@pytest.mark.parametrize("format", READERS)
def test_round_trip(tmp_path, format):
    written = hop.from_items(ROWS).write(tmp_path / "out", format)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "_SUCCESS",
        f"part-00000.{format}",
    ]
    ((path, rows),) = written.rows()
    assert (READERS[format](path).to_dicts(), rows) == (ROWS, 3)


def test_an_exact_result_has_no_bar_columns(tmp_path):
    word_counts(hop.from_items(["a b a"])).top(1, by="count").write(tmp_path / "out")
    assert read_parts(tmp_path / "out") == b"word,count\na,2\n"


def test_parquet_parts_share_one_schema(tmp_path):
    plan = hop.from_items([None, 1, 2.5]).map_reduce(
        lambda value: [(int(value or 0), value)], lambda k, vs: [(k, next(vs))], partition_by=int
    )
    plan.write(tmp_path / "out", "parquet", reducers=4)
    assert pl.read_parquet(tmp_path / "out/part-*").rows() == [(0, None), (1, 1), (2, 2.5)]


def test_python_objects_are_written_as_json(tmp_path):
    plan = hop.from_items([1]).map_reduce(
        lambda n: [(("a", n), {n})], lambda k, vs: [(k, next(vs))]
    )
    plan.write(tmp_path / "out", "jsonl")
    assert json.loads(read_parts(tmp_path / "out")) == {"key": ["a", 1], "value": [1]}


def test_counts_sorted_across_parts(tmp_path):
    counts = word_counts(hop.from_items(["c c c a b b d d d d"])).sort("count", descending=True)
    counts.write(tmp_path / "out", "text", reducers=3)
    assert read_parts(tmp_path / "out") == b"d\t4\nc\t3\nb\t2\na\t1\n"


def test_an_existing_path_needs_overwrite(save, tmp_path):
    old = save("precious", "out/old.txt")
    with pytest.raises(hop.HopError, match="overwrite=True"):
        hop.from_items([1]).write(tmp_path / "out")
    with pytest.raises(hop.HopError, match="ZeroDivisionError"):
        hop.from_items([1, 0]).map(lambda n: 1 / n).write(tmp_path / "out", overwrite=True)
    assert (old.read_text(), list(tmp_path.iterdir())) == ("precious", [tmp_path / "out"])
    hop.from_items([1]).write(tmp_path / "out", "text", overwrite=True)
    assert (old.exists(), read_parts(tmp_path / "out")) == (False, b"1\n")


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("in", "in/out"),
        ("in/a.txt", "in"),
        ("in/a.txt", "in/a.txt"),
        ("in/*", "in/out"),
        ("*/a.txt", "in"),
    ],
)
def test_output_may_not_overlap_input(save, tmp_path, source, target):
    path = save("a", "in/a.txt")
    with pytest.raises(hop.HopError, match="overlaps the input"):
        hop.read_text(tmp_path / source).write(tmp_path / target, overwrite=True)
    assert path.read_text() == "a"


def test_output_may_sit_beside_a_pattern(save, tmp_path):
    save("a", "a.txt")
    hop.read_text(tmp_path / "*.txt").write(tmp_path / "out")
    assert read_parts(tmp_path / "out") == b"a\n"
