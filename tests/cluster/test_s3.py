import contextlib
import gzip
import io
import json
import os
import random
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest

import hop
from spill.places import locate

DRAW = random.Random(0)
TABLE = pl.DataFrame(
    {
        "id": range(20_000),
        "kind": [DRAW.choice(["a", "b", 'two\n"lines"']) for _ in range(20_000)],
        "tags": [[n % 3] for n in range(20_000)],
    }
)
TOTALS = TABLE.group_by("kind").agg(pl.col("id").sum()).sort("kind").rows()


@pytest.fixture(scope="module", autouse=True)
def workers(s3):
    """They start after the store's address is in the environment."""
    with hop.Session(workers=2, worker_timeout=30):
        yield


def encoded(write):
    write(file := io.BytesIO())
    return file.getvalue()


def totals(rows):
    return rows.group_by("kind").agg(total=hop.sum("id"))


class Proxy(ThreadingHTTPServer):
    """Notes each request to the store, and fails those that `fails` picks."""

    def __init__(self, fails=lambda number: False):
        self.requests, store = [], os.environ["AWS_ENDPOINT_URL"]

        class Handler(BaseHTTPRequestHandler):
            def do_GET(handler):
                self.requests.append((handler.command, handler.headers["Range"]))
                if fails(len(self.requests)):
                    return handler.send_error(503)
                request = urllib.request.Request(
                    store + handler.path, headers=handler.headers, method=handler.command
                )
                try:
                    reply = urllib.request.urlopen(request)
                except urllib.error.HTTPError as error:
                    reply = error
                handler.send_response(reply.status)
                for name, value in reply.headers.items():
                    if name != "Transfer-Encoding":
                        handler.send_header(name, value)
                handler.end_headers()
                return handler.wfile.write(reply.read())

            do_HEAD = do_GET

            def log_message(*_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def hop(self, shell, *arguments):
        shell.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{self.server_port}"
        result = shell.hop(*arguments)
        self.shutdown()
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("t.csv", encoded(TABLE.drop("tags").write_csv)),
        ("t.csv.gz", gzip.compress(encoded(TABLE.drop("tags").write_csv))),
        ("t.jsonl", encoded(TABLE.write_ndjson)),
        ("t.parquet", encoded(lambda file: TABLE.write_parquet(file, row_group_size=3000))),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_every_format_is_read(s3, bucket, name, data):
    s3.pipe(url := f"{bucket}/{name}", data)
    plan = hop.sql(f"SELECT kind, sum(id) FROM '{url}' GROUP BY kind")
    assert plan.run().rows() == list(plan.snapshots(page_size=30_000))[-1].rows() == TOTALS
    assert hop.sql(f"SELECT count(*) FROM '{url}'").run().rows() == [(20_000,)]


def test_parquet_keeps_its_types_and_folders_are_columns(s3, bucket):
    s3.pipe(f"{bucket}/year=2024/t.parquet", encoded(TABLE.write_parquet))
    table = hop.read_parquet(bucket).run().table
    assert table.equals(TABLE.with_columns(year=2024))


def test_a_listing_goes_past_a_thousand_keys_and_leaves_out_hidden_ones(s3, bucket):
    s3.pipe({f"{bucket}/{n % 2}/{n}.txt": b"%d\n" % n for n in range(2100)})
    s3.pipe({f"{bucket}/{name}": b"no\n" for name in ("_SUCCESS", "0/.x.crc", "_logs/1.txt")})
    total = hop.sum(pl.col("line").cast(int))
    assert hop.read_text(bucket).agg(n=total).run().rows() == [(sum(range(2100)),)]
    assert hop.read_text(f"{bucket}/*/1?.txt").agg(n=total).run().rows() == [(145,)]


def test_a_sample_takes_few_large_ranges_and_outlasts_refusals(s3, bucket, shell):
    s3.pipe(url := f"{bucket}/t.txt", b"a b\nc a\n" * 3_000_000)
    proxy = Proxy(fails=lambda number: number % 20 == 3)
    last = json.loads(proxy.hop(shell, "words", url, "--format", "snapshots").splitlines()[-1])
    assert [(row["word"], row["count"]) for row in last["rows"]] == [
        ("a", 6_000_000),
        ("b", 3_000_000),
        ("c", 3_000_000),
    ]
    assert all(part for verb, part in proxy.requests if verb == "GET")
    assert len(proxy.requests) < 150


def test_an_object_that_changes_is_an_error(s3, bucket):
    s3.pipe(url := f"{bucket}/t.txt", b"old\n" * 100_000)

    def rewrite(line):
        s3.pipe(url, b"new\n" * 100_000)
        return line

    with pytest.raises(hop.HopError, match=r"t\.txt was replaced"):
        hop.read_text(url).map(rewrite).run(cluster="inline", task_rows=1, page_size=4)


def test_a_result_is_published_whole_and_replaced_only_when_asked(s3, bucket):
    totals(hop.from_items(TABLE)).write(out := f"{bucket}/out", "parquet", reducers=3)
    s3.pipe(f"{out}/.hop-killed/part", b"litter")
    with pytest.raises(hop.HopError, match="already exists"):
        hop.from_items(TABLE).write(out)
    with pytest.raises(hop.FunctionError):
        hop.from_items([0]).map(lambda n: 1 / n).write(out, "text", overwrite=True)
    assert sorted(hop.read_parquet(out).run().rows()) == TOTALS

    result = hop.from_items(["x"]).write(out, "text", overwrite=True)
    assert result.rows() == [(f"{out}/part-00000.txt", 1)]
    assert [os.path.basename(key) for key in s3.find(out)] == ["_SUCCESS", "part-00000.txt"]


def test_a_write_that_was_cut_short_is_not_read(s3, bucket, monkeypatch):
    def refuse(*_):
        raise ConnectionError("the link is down")

    monkeypatch.setattr(locate(bucket).fs, "cp_file", refuse)
    with pytest.raises(hop.HopError, match="the link is down"):
        hop.from_items(["x"]).write(bucket, "text")
    with pytest.raises(hop.HopError, match="a write there has not ended"):
        hop.read_text(bucket).run()


def test_a_checkpoint_resumes(s3, bucket):
    def slowly(n):
        time.sleep(0.002)
        return n % 7

    plan = hop.from_items(range(1500)).map(slowly).group_by("value").agg(n=hop.count())
    for _snapshot in plan.snapshots(0.1, checkpoint=bucket):
        if s3.glob(f"{bucket}/**/manifest"):
            break
    result = plan.run(checkpoint=bucket)
    assert dict(result.rows()) == Counter(n % 7 for n in range(1500))
    assert "resumed from the checkpoint" in result.notes[0]


def test_a_stream_saves_and_writes_there(bucket, save):
    log, out = save("a\nb\n"), f"{bucket}/out"
    lines = hop.read_stream(log, start="beginning")
    for more, expected in (("c\n", 2), ("", 3)):
        for _ in range(30):  # on a busy machine, a second can pass before anything is read
            lines.write(out, "text", until=hop.deadline(1), checkpoint=f"{bucket}/saved")
            with contextlib.suppress(hop.HopError):  # nothing is there yet
                if hop.read_text(out).run().table.height >= expected:
                    break
        with open(log, "a") as file:
            file.write(more)
    assert hop.read_text(out).run().table["line"].to_list() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["s3://data/nowhere"], "nothing is at s3://data/nowhere"),
        (["s3://data/x", "-o", "s3://data/x/y"], "overlaps the input"),
        (
            [__file__, "-o", "s3://misspelt/out"],
            "s3://misspelt/out: The specified bucket does not exist",
        ),
    ],
)
def test_mistakes_are_named(arguments, message):
    words = hop.read_text(arguments[0])
    with pytest.raises(hop.HopError, match=message):
        words.write(arguments[2]) if arguments[1:] else words.run()


def test_a_checkpoint_makes_no_bucket():
    with pytest.raises(hop.HopError, match="there is no misspelt"):
        hop.from_items([1]).run(checkpoint="s3://misspelt/saved")


def test_a_wrong_key_is_one_message_that_does_not_show_it(shell):
    shell.env["AWS_SECRET_ACCESS_KEY"] = "hunter2"
    message = shell.hop("words", "s3://data/x").stderr.decode()
    assert message.startswith("hop: cannot read s3://data/x")
    assert (message.count("\n"), "hunter2" in message) == (1, False)
