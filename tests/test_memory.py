"""Jobs that outgrow their memory, and inputs past the limits."""

import random
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hop
from hop.memory import default_memory, parse_size
from hop.sources.text_format import LONGEST_RECORD

ROWS = 200_000


@pytest.fixture(scope="module")
def cramped():
    with hop.Session(workers=2, memory="2MB"):
        yield


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    draw = np.random.default_rng(0)
    keys = np.where(draw.random(ROWS) < 0.6, 0, draw.integers(1, 40_000, ROWS))
    frame = pl.DataFrame({"key": keys, "x": draw.integers(0, 100_000, ROWS)})
    frame = frame.with_columns(text=pl.format("value {}", "x"))
    frame.write_csv(path := tmp_path_factory.mktemp("table") / "t.csv")
    return frame, path


def written(plan, folder, **settings):
    return pl.read_parquet(
        plan.write(folder / "out", "parquet", **settings).table["path"].to_list()
    )


@pytest.mark.parametrize("keys", [[], ["key"]])
@pytest.mark.parametrize("until", [None, hop.deadline(1000)])
def test_many_keys_and_one_huge_key(cramped, table, tmp_path, keys, until):
    frame, path = table
    plan = (
        hop.read_csv(path)
        .group_by(*keys)
        .agg(
            n=hop.count(),
            mean=hop.mean("x"),
            texts=hop.count_distinct("text"),
            low=hop.quantile("x", 0.1),
            last=hop.quantile("x", 1),
        )
    )
    x = pl.col("x")
    expected = [pl.len().alias("n"), x.mean().alias("mean"), pl.n_unique("text").alias("texts")]
    expected += [x.quantile(0.1, "linear").alias("low"), x.max().alias("last")]
    expected = frame.group_by(keys).agg(expected) if keys else frame.select(expected)
    if until:
        plan, expected = (
            plan.top(50, "last"),
            expected.sort("last", *keys, descending=[True, *[False] * len(keys)])[:50],
        )
    result = written(plan, tmp_path, until=until)
    assert_frame_equal(result, expected, check_row_order=False, check_dtypes=False)


def test_snapshots_are_the_same_at_any_budget(table):
    plan = hop.read_csv(table[1]).group_by("key").agg(x=hop.sum("x")).top(5, "x")
    small, large = (
        {each.progress: each.table for each in plan.snapshots("25%", cluster="inline", memory=size)}
        for size in ("1MB", "1GB")
    )
    shared = small.keys() & large.keys()
    assert len(shared) > 2
    for progress in shared:
        assert_frame_equal(small[progress], large[progress])


@pytest.mark.parametrize("mode", ["pipelined", "blocking"])
def test_sort(cramped, table, tmp_path, mode):
    frame, path = table
    result = written(hop.read_csv(path).sort("text"), tmp_path, mode=mode)
    assert_frame_equal(result, frame.sort("text", maintain_order=True))


@pytest.mark.parametrize("mode", ["pipelined", "blocking"])
def test_one_record_that_makes_a_huge_key(cramped, mode):
    def mapper(count):
        return (("hot", n) for n in range(count))

    def reducer(key, values):
        yield key, sum(value == at for at, value in enumerate(values))

    result = hop.from_items([10**6]).map_reduce(mapper, reducer).run(mode=mode)
    assert result.rows() == [("hot", 10**6)]
    assert result.counters["hop.spills"] > 10


def test_an_error_far_into_a_flat_map_is_still_traced(cramped):
    plan = hop.from_items([10, 10**5, 10]).flat_map(range).map(lambda n: 1 / (n - 99_999))
    with pytest.raises(hop.FunctionError, match=r"(?s)index 1.*99999"):
        plan.run(task_rows=10, retries=0)


def test_a_result_that_does_not_fit_points_to_write(cramped, table):
    with pytest.raises(hop.HopError, match=r"too large.*2MB.*write"):
        hop.read_csv(table[1]).run()


def test_sizes():
    sizes = ["512MB", "1.5 GiB", "2g", 1 << 20]
    assert list(map(parse_size, sizes)) == [512 << 20, 3 << 29, 2 << 30, 1 << 20]
    for wrong in ("lots", "512", -1, "1.5XB"):
        with pytest.raises(hop.HopError, match="memory takes a size"):
            hop.Session(memory=wrong)


@pytest.mark.parametrize(
    ("line", "limit"),
    [("0::/a/b", "a/memory.max"), ("4:memory:/a", "memory/memory.limit_in_bytes")],
)
def test_the_default_follows_the_cgroup(save, tmp_path, line, limit):
    save(line, "proc/self/cgroup")
    save("max", "sys/fs/cgroup/a/b/memory.max")
    save(str(400 << 20), f"sys/fs/cgroup/{limit}")
    assert default_memory(tmp_path) == 100 << 20


def test_a_record_past_the_limit(tmp_path):
    with open(tmp_path / "huge.txt", "wb") as file:
        file.truncate(LONGEST_RECORD + (20 << 20))
    with pytest.raises(hop.HopError, match=r"huge\.txt has a record of over 128 MiB"):
        hop.read_text(tmp_path / "huge.txt").agg(n=hop.count()).run()


def test_json_nested_past_the_limit(save):
    path = save('{"a": 1}\n{"a": 2, "b": ' + "[" * 10**6 + "}\n", "t.jsonl")
    with pytest.raises(hop.HopError, match="line 2 nests more than 200"):
        hop.read_jsonl(path).run()


def can_mount():
    return shutil.which("unshare") and not subprocess.run(["unshare", "-rm", "true"]).returncode


@pytest.mark.skipif(not can_mount(), reason="a small disk needs user namespaces")
@pytest.mark.parametrize(
    "options",
    [
        "TMPDIR=small {} -o out --memory 1MB",
        "{} -o small/out",
        "{} -o small/out --format parquet",
        "{} -o small/out --format csv",
        "{} -o out --checkpoint small/.saved",
    ],
)
def test_a_full_disk(shell, save, options):
    save(random.Random(0).randbytes(4 << 20).hex("\n", 20))
    (shell.folder / "small").mkdir()
    command = options.format(f"{shell.command()[0]} sort input.txt")
    script = f"mount -t tmpfs -o size=1m none small && {command}; echo $?; ls -A small tmp"
    result = shell.run(["unshare", "-rm", "sh", "-c", script])
    (message,) = (line for line in result.stderr.decode().splitlines() if "compiling" not in line)
    assert "is full. Free some space" in message
    assert set(result.stdout.split()) - {b".saved"} == {b"1", b"small:", b"tmp:"}
    assert not (shell.folder / "out").exists()
