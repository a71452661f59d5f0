"""Every example in the manual runs, in a folder that has the files it names.

Streams are given a deadline, and PostgreSQL's place goes to SQLite. The examples that need Ray or
an object store are left to the tests of those.
"""

import contextlib
import importlib.util
import re
import shutil
import socket
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partialmethod
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hop

ROOT = Path(__file__).parents[1]
SECONDS = 0.3


def examples(*languages):
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
        for at, (language, code) in enumerate(blocks):
            if language in languages and not re.search(r"\bray\b|s3://|kafka://", code):
                yield f"{page.stem}-{at}", code


def hop_commands(code):
    """Without their comments, and without the lines that only show usage."""
    lines = (line.partition("  #")[0] for line in code.replace("\\\n", "").splitlines())
    return [line for line in lines if re.search(r"(^|\| )hop \w+ [^\[]", line)]


@pytest.fixture
def files(tmp_path, monkeypatch, save):
    monkeypatch.chdir(tmp_path)
    number = pl.int_range(200)
    events = pl.select(at=1.7e9 + number, path=pl.format("/{}", number % 3), status=400 + number)
    for name in ("app.log", "app.jsonl"):
        events.write_ndjson(name)
    save("the cat saw the dog\n" * 50, "books/a.txt")
    save(pl.select(borough=number % 2, fare=number / 4).write_csv(), "trips/a.csv")
    save(pl.select(user=number % 7).write_csv(), "clicks.csv")
    save("customer;country\n0;PE\n1;NO\n", "customers.csv")
    pl.select(customer=number % 2, total=number).write_parquet("orders/a.parquet", mkdir=True)
    with contextlib.closing(sqlite3.connect("shop")) as shop:
        shop.execute("CREATE TABLE orders AS SELECT 1 AS id")
    for role in ("mapper", "reducer"):
        script = (ROOT / f"experiments/programs/streaming_{role}.py").read_text()
        save(f"#!{sys.executable}\n{script}", f"{role}.py").chmod(0o755)
    mrjob = Path(importlib.util.find_spec("mrjob").origin)
    shutil.copy(mrjob.with_name("examples") / "mr_word_freq_count.py", tmp_path)


@pytest.mark.parametrize("code", [pytest.param(c, id=n) for n, c in examples("python", "sql")])
def test_python_and_sql(files, monkeypatch, code):
    if "read_stream" in code:
        for name in ("snapshots", "write"):
            ending = partialmethod(getattr(hop.Plan, name), until=hop.deadline(SECONDS))
            monkeypatch.setattr(hop.Plan, name, ending)
    if code.startswith(("SELECT", "WITH")):
        code = f"query = hop.sql({code!r})"
    counts = hop.read_text("books/").words().group_by("word").agg(count=hop.count())
    edges = hop.from_items(pl.DataFrame({"node": [1, 2], "neighbour": [2, 1]}))
    known = {"hop": hop, "pl": pl, "np": np, "edges": edges, "top": counts.top(3, by="count")}
    exec(re.sub(r"postgresql://[^\"]*", "sqlite:///shop", code), names := dict(known))
    for name, plan in names.items():
        if isinstance(plan, hop.Plan) and plan is not known.get(name) and not plan.is_stream:
            assert plan.run().rows(), name


@pytest.mark.parametrize(
    "commands",
    [
        pytest.param(found, id=name)
        for name, code in examples("sh", "")
        if (found := hop_commands(code))
    ],
)
def test_shell(files, shell, commands):
    """A block's commands run at once, as some talk to each other."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shell.env["PATH"] = f"{Path(sys.executable).parent}:{shell.env['PATH']}"
    lines = [
        line.replace(":9000", f":{port}").replace(" counts", f" counts-{at}")
        + f" --deadline {SECONDS}" * ("--follow" in line)
        for at, line in enumerate(commands)
    ]
    with ThreadPoolExecutor() as threads:
        for result in threads.map(lambda line: shell.run(["sh", "-c", line]), lines):
            assert result.returncode == 0, (result.args, result.stderr.decode())
