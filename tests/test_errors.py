"""A failing function ends the run with its traceback, the file and the record."""

import gzip
import os
import sys
import threading

import polars as pl
import pytest

import hop

TEXT = "".join(f"{n} {n}\n" for n in range(1, 40)).replace("23 23", "23 oops")


def parse(word):
    return int(word)


def failure(plan, **settings):
    with pytest.raises(hop.HopError) as raised:
        list(plan.snapshots(**settings))
    return str(raised.value)


@pytest.mark.parametrize("page_size", [3, None])
@pytest.mark.parametrize("name", ["input.txt", "input.gz"])
@pytest.mark.parametrize(
    "build",
    [
        lambda text: text.map(lambda line: parse(line.split()[1])),
        lambda text: text.filter(~pl.col("line").str.starts_with("1")).words().map(parse),
        lambda text: text.flat_map(str.split).map_reduce(lambda w: [(parse(w), 1)], print),
    ],
)
def test_the_error_locates_the_record(save, build, name, page_size):
    path = save(gzip.compress(TEXT.encode()) if name.endswith("gz") else TEXT, name)
    message = failure(build(hop.read_text(save("5 5", "first.txt"), path)), page_size=page_size)
    assert f"{path}, line 23\n" in message
    assert "oops'\n" in message
    assert "return int(word)" in message
    assert "ValueError: invalid literal" in message
    assert "steps.py" not in message


def test_a_failing_expression_locates_the_record(save):
    message = failure(hop.read_text(save(TEXT)).words().select(pl.col("word").cast(pl.Int64)))
    assert "input.txt, line 23" in message


def test_a_failing_reducer_names_its_key():
    plan = hop.from_items([1, 0]).map_reduce(
        lambda n: [(f"k{n}", n)], lambda k, v: [(k, 1 / sum(v))]
    )
    message = failure(plan)
    assert "on the key 'k0'" in message
    assert "ZeroDivisionError" in message


@pytest.mark.parametrize("function", [lambda _: sys.exit(3), lambda _: next(iter(()))])
def test_exceptions_that_could_pass_for_an_end(function):
    assert "the item at index 0" in failure(hop.from_items([1]).map(function))


def test_a_session_outlives_a_failed_job():
    failure(hop.from_items(["x"]).map(parse))
    assert hop.from_items(["1"]).map(parse).run().rows() == [(1,)]


def test_a_dying_worker_is_an_error_not_a_hang():
    assert "exited with 7" in failure(hop.from_items([1]).map(lambda _: os._exit(7)), workers=1)


def test_what_cannot_be_shipped_is_explained():
    lock = threading.Lock()
    assert "setup=" in failure(hop.from_items([1]).map(lambda _: lock.locked()))


def test_inline_runs_on_the_callers_thread_and_keeps_the_exception(monkeypatch):
    stopped_in = []
    monkeypatch.setattr(
        sys, "breakpointhook", lambda: stopped_in.append(threading.current_thread())
    )

    def mapper(word):
        breakpoint()
        yield parse(word), 1

    with pytest.raises(hop.FunctionError) as raised:
        hop.from_items(["x"]).map_reduce(mapper, print).run(cluster="inline")
    assert stopped_in == [threading.current_thread()]
    assert isinstance(raised.value.__cause__, ValueError)
    assert raised.traceback[-1].name == "parse"
