"""A user's own source, and real databases."""

import datetime as dt
import glob
import os
import shutil
import sqlite3
import subprocess
import tempfile
from decimal import Decimal

import polars as pl
import psycopg
import pytest

import hop

ROWS = [(n * n, None if n % 50 == 0 else n % 7, f"it's {n}") for n in range(1000)]


class Squares(hop.Source):
    def splits(self):
        return range(50)

    def read(self, split):
        row = {}
        for n in range(100 * split, 100 * split + 100):
            row.update(n=n, square=n * n)
            yield row


def test_a_source_of_records(any_pool):
    assert hop.read(Squares()).run().rows() == [(n, n * n) for n in range(5000)]
    result = hop.read(Squares()).agg(n=hop.sum("n")).run(hop.budget(3000))
    assert result.table["n_low"][0] < sum(range(5000)) < result.table["n_high"][0]


def test_a_source_that_fails():
    class Broken(Squares):
        def read(self, split):
            yield pl.DataFrame({"x": [1 / (split - 7)]})

    with pytest.raises(hop.FunctionError, match=r"(?s)Broken.read failed.*split 7.*ZeroDivision"):
        hop.read(Broken()).run()
    with pytest.raises(hop.HopError, match="methods splits and read"):
        hop.read("file.txt")


@pytest.fixture(scope="module")
def postgres():
    """A server of its own, on a socket in a private folder."""
    path = os.pathsep.join([*glob.glob("/usr/lib/postgresql/*/bin"), os.environ["PATH"]])
    if not (pg_ctl := shutil.which("pg_ctl", path=path)):
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.getuid() == 0 else None  # it will not run as root
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            command = [pg_ctl, "-s", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True)

        control("init", "-o", "-A trust -U hop --no-sync")
        control("start", "-l", f"{folder}/log", "-o", f"-k {folder} -h '' -F")
        yield f"postgresql://hop:secret@/postgres?host={folder}"
        control("stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        uri, connection, mark = (
            f"sqlite:///{tmp_path}/a b.db",
            sqlite3.connect(tmp_path / "a b.db"),
            "?",
        )
    else:
        connection, mark = psycopg.connect(uri := request.getfixturevalue("postgres")), "%s"
    connection.execute("DROP TABLE IF EXISTS t")
    connection.execute("CREATE TABLE t (id BIGINT, kind INT, name TEXT)")
    connection.cursor().executemany(f"INSERT INTO t VALUES ({mark}, {mark}, {mark})", ROWS)
    connection.commit()
    connection.close()
    return uri


@pytest.mark.parametrize("column", [None, "id", "kind"])
def test_every_row_is_read_once(database, column):
    assert sorted(hop.read_database("t", database, partition_column=column).run().rows()) == ROWS


def test_queries(database):
    query = "SELECT id * 0.5 AS half, name FROM t WHERE name LIKE '%5' -- fives"
    plan = hop.read_database(query, database, partition_column="half")
    assert plan.agg(n=hop.count(), total=hop.sum("half")).run().rows() == [
        (100, sum(n * n / 2 for n in range(5, 1000, 10)))
    ]
    nothing = hop.read_database("SELECT * FROM t WHERE id < 0;", database, partition_column="id")
    assert nothing.run().rows() == []


@pytest.mark.parametrize(
    ("query", "column", "message"),
    [("missing", None, "missing"), ("t", "nothing", "nothing"), ("t", "name", "numbers or dates")],
)
def test_mistakes(database, query, column, message):
    with pytest.raises(hop.HopError, match=message):
        hop.read_database(query, database, partition_column=column).run()


def test_postgres_types(postgres):
    query = "SELECT DATE '2024-01-01' + n AS day, n * 0.25 AS x FROM generate_series(0, 99) n"
    plan = hop.read_database(query, lambda: psycopg.connect(postgres), partition_column="day")
    result = plan.agg(last=hop.max("day"), x=hop.sum("x"), n=hop.count()).run()
    assert result.rows() == [(dt.date(2024, 4, 9), Decimal("1237.5"), 100)]


def test_a_password_is_never_shown(tmp_path):
    plan = hop.read_database("t", f"postgresql://me:hunter2%zz@/db?host={tmp_path}")
    with pytest.raises(hop.HopError) as caught:
        plan.run(retries=0)
    assert "hunter2" not in str(caught.value) + plan.explain() + repr(plan)
