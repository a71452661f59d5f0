"""Continuous jobs on real files, sockets and a Kafka mock cluster on loopback."""

import contextlib
import datetime as dt
import json
import os
import random
import signal
import socket
import time
import urllib.error
import urllib.request
from collections import Counter

import confluent_kafka
import polars as pl
import psutil
import pytest

import hop
from hop.streams.endpoints import Address, endpoints
from hop.streams.journal import LONGEST_LINE
from hop.streams.watermark import Watermark
from hop.streams.window import SECOND, Window

EPOCH = dt.datetime(1970, 1, 1)


@pytest.fixture(autouse=True)
def own_tags(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))


class Watcher:
    """Steps through a stream's snapshots, and keeps the rows that closed."""

    def __init__(self, plan, **settings):
        self.snapshots, self.closed = plan.snapshots(0.02, **settings), []
        self.step()

    def step(self):
        self.latest = next(self.snapshots)
        if "closed" in self.latest.table:
            for start, _end, *values, _closed in self.latest.table.filter("closed").rows():
                self.closed.append(((start - EPOCH).total_seconds(), *values))

    def until(self, condition):
        while not condition(self):
            self.step()

    def shows(self, rows):
        self.until(lambda _: self.latest.rows() == rows)


@pytest.fixture
def watch():
    with contextlib.ExitStack() as stack:

        def watch(plan, **settings):
            stack.callback((watcher := Watcher(plan, **settings)).snapshots.close)
            return watcher

        yield watch


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def events(*times, key="a"):
    return "".join(json.dumps({"at": at, "key": key}) + "\n" for at in times)


def counts(lines):
    return lines.group_by("line").agg(n=hop.count())


def windowed(path, *lengths, **options):
    rows = hop.read_stream(path, "jsonl", start="beginning", schema={"at": pl.Float64, "key": str})
    return rows.window(*lengths, time="at", **options)


def test_rotation_truncation_and_half_written_lines(watch, save):
    log = save("old\nha", "app.log")
    watcher = watch(counts(hop.read_stream(log)))
    append(log, "lf\nnext")
    watcher.shows([("half", 1)])
    with open(log, "a", buffering=1) as writer:
        log.rename(log.with_suffix(".1"))
        log.write_text("new\n")
        writer.write(" line\n")
    watcher.shows([("half", 1), ("new", 1), ("next line", 1)])
    log.write_text("longer than before\nnew\n")
    watcher.shows([("half", 1), ("longer than before", 1), ("new", 2), ("next line", 1)])


def test_new_files_with_their_own_headers(watch, save, tmp_path):
    save("key,x\na,1\n", "logs/1.csv")
    rows = hop.read_stream(tmp_path / "logs/*.csv", start="beginning")
    watcher = watch(rows.group_by("key").agg(x=hop.sum("x")))
    save('x;key\n2;a\n"open;a\n3\nmany;a\n0.5;b\n', "logs/2.csv")
    watcher.shows([("a", 3), ("b", 0.5)])
    assert watcher.latest.counters["hop.skipped_rows"] == 3


def test_bad_lines_are_counted_and_sampled(watch, save):
    log = save(events(1), "app.jsonl")
    watcher = watch(hop.read_stream(log, start="beginning").agg(n=hop.count()))
    append(log, "{broken\n" + "x" * 3 * LONGEST_LINE + "\n" + events(2))
    watcher.shows([(2,)])
    assert watcher.latest.counters["hop.skipped_rows"] == 2
    assert "{broken" in watcher.latest.notes[0]


@pytest.mark.parametrize(("length", "slide", "reducers"), [(10, 10, 1), (10, 5, 3), (10, 3, 2)])
def test_windows_agree_with_plain_python(watch, save, length, slide, reducers):
    draw = random.Random(0)
    rows = [(100 + n / 20 + draw.random(), draw.choice("abc")) for n in range(1000)]
    log = save("", "app.log")
    plan = windowed(log, length, slide, lateness=2).group_by("key").agg(n=hop.count())
    watcher = watch(plan, reducers=reducers)
    for first in range(0, 1000, 200):
        append(log, "".join(events(at, key=key) for at, key in rows[first : first + 200]))
        watcher.step()
    append(log, events(1000, 1000, 1000))
    starts = range(0, 200, slide)
    expected = Counter((s, key) for at, key in rows for s in starts if s <= at < s + length)
    watcher.until(lambda _: len(watcher.closed) >= len(expected))
    assert watcher.closed == sorted((*group, count) for group, count in expected.items())


def test_late_rows_and_an_event_from_the_future(watch, save):
    log = save(events(1, 2, 3), "app.log")
    watcher = watch(windowed(log, 10).group_by("key").agg(n=hop.count()))
    for times in ([86_400], [4], [5, 11]):
        append(log, events(*times))
        watcher.step()
    watcher.until(lambda _: watcher.closed)
    append(log, events(6))
    watcher.until(lambda _: watcher.latest.counters.get("hop.late_rows") == 1)
    assert watcher.closed == [(0, "a", 5)]


def test_silence_closes_windows_and_shows_as_zero(watch, save):
    plan = (
        windowed(save(events(0.1), "app.log"), 0.2, silence=0.4).group_by("key").agg(n=hop.count())
    )
    watcher = watch(plan)
    watcher.until(lambda _: len(watcher.closed) == 3)
    assert watcher.closed == [(0, "a", 1), (0.2, "a", 0), (0.4, "a", 0)]


@pytest.mark.parametrize(("gap", "is_restart"), [(3600, False), (1.4, True)])
def test_time_away_is_not_silence(gap, is_restart):
    window, mark = Window(10 * SECOND, 10 * SECOND, pl.col("at"), 0, 0), Watermark()
    mark.observe(window, 0, [9 * SECOND] * 3, [9 * SECOND], holds=False)
    mark.observe(window, SECOND, [], [], holds=False)
    mark.observe(window, int((1 + gap) * SECOND), [], [], holds=is_restart)
    assert mark.value == 9 * SECOND


def test_windows_by_arrival_raise_an_alert_on_silence(watch, save):
    hits = hop.read_stream(save("", "app.log")).window(0.1).agg(n=hop.count())
    watcher = watch(hits.filter(pl.col("closed") & (pl.col("n") == 0)))
    watcher.until(lambda _: len(watcher.closed) >= 2)
    assert watcher.closed[1][0] - watcher.closed[0][0] == pytest.approx(0.1, abs=1e-3)


def test_top_k_for_each_window_and_a_join(watch, save):
    log = save(events(1, 2, 11) + events(3, 12, 13, key="b") + events(30, 30, 30), "app.log")
    names = pl.DataFrame({"key": ["a", "b"], "name": ["Ay", "Bee"]})
    plan = windowed(log, 10).join(names, "key").group_by("name").agg(n=hop.count()).top(1, "n")
    watcher = watch(plan, reducers=2)
    watcher.until(lambda _: watcher.closed)
    assert watcher.closed == [(0, "Ay", 2), (10, "Bee", 2)]


def test_map_reduce_survives_its_workers(watch, save):
    def add(word, values):
        yield word, sum(values)

    log = save("", "app.log")
    plan = hop.read_stream(log).map_reduce(lambda line: [(w, 1) for w in line.split()], add, add)
    with hop.Session(workers=1) as session:
        watcher = watch(plan)
        for turn, role in enumerate(["reducer", "mapper", "reducer"], 1):
            append(log, "a b a\n")
            watcher.shows([("a", 2 * turn), ("b", turn)])
            (pid,) = (pid for name, pid in session.workers.items() if name.startswith(role))
            os.kill(pid, signal.SIGKILL)
        append(log, "b\n")
        watcher.shows([("a", 6), ("b", 4)])
        watcher.snapshots.close()


def test_a_burst_brings_workers_that_leave_again(watch, save, monkeypatch):
    monkeypatch.setattr("hop.streams.scaling._CALM_SECONDS", 0.3)
    log = save("", "app.log")
    slow = hop.read_stream(log).map_batches(lambda rows: time.sleep(0.4) or rows)
    with hop.Session(workers=1, max_workers=2) as session:
        watcher = watch(slow.agg(n=hop.count()))
        append(log, ("x" * 1023 + "\n") * 60_000)
        watcher.until(lambda _: len(session.workers) == 3)
        watcher.shows([(60_000,)])
        watcher.until(lambda _: len(session.workers) == 2)
        watcher.snapshots.close()


def address_of(tag):
    while tag not in endpoints():
        time.sleep(0.02)
    return endpoints()[tag]["address"]


def test_tcp_on_a_port_that_is_taken(watch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        watcher = watch(counts(hop.read_stream(f"tcp://:{port}?tag=in")))
    address = Address.parse(address_of("in"))
    assert (address.host, address.port > port) == ("127.0.0.1", True)
    with address.connect() as first, address.connect() as second:
        for peer, data in ((first, b"a"), (second, b"b\nb"), (first, b"a\n")):
            peer.sendall(data)
    watcher.shows([("aa", 1), ("b", 2)])


def test_http_posts(watch):
    watcher = watch(counts(hop.read_stream("http://:0?tag=in")))
    assert urllib.request.urlopen(address_of("in"), b"a\nb\na").status == 204
    for headers in (
        {"Origin": "http://page.example"},
        {"Host": "page.example"},
        {"Content-Length": "9" * 12},
    ):
        with pytest.raises(urllib.error.HTTPError, match=r"403|413"):
            urllib.request.urlopen(urllib.request.Request(address_of("in"), b"", headers))
    watcher.shows([("a", 2), ("b", 1)])


@contextlib.contextmanager
def running(shell, *arguments):
    with shell.start(*arguments) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_one_job_reads_another_by_its_tag(shell, save, watch):
    log = save("", "app.jsonl")
    query = "SELECT key, at * 2 AS twice FROM 'app.jsonl' WHERE at > 1"
    with running(shell, "sql", query, "--follow", "--every", 0.05, "-o", "tcp://:0?tag=doubled"):
        assert shell.hop("endpoints", "nothing").returncode == 1
        assert address_of("doubled").encode() == shell.hop("endpoints", "doubled").stdout.strip()
        watcher = watch(
            hop.read_stream("tag://doubled", schema={"twice": int}).agg(x=hop.max("twice"))
        )
        while watcher.latest.rows() != [(14,)]:
            append(log, events(1, 7))
            watcher.step()


def test_http_serves_the_latest_snapshot_and_events(shell, save):
    save("a b a\n", "app.log")
    with running(shell, "words", "app.log", "--follow", "-o", "http://:0?tag=out"):
        with urllib.request.urlopen(address_of("out") + "/events") as stream:
            pushed = (json.loads(line[5:])["rows"] for line in stream if line.strip())
            rows = next(filter(None, pushed))
        assert rows == [{"word": "a", "count": 2}, {"word": "b", "count": 1}]
        assert json.load(urllib.request.urlopen(address_of("out")))["rows"] == rows


def test_standard_input_ends_with_every_window_closed(shell):
    query = "SELECT key, count(*) AS n FROM '-' GROUP BY key"
    result = shell.hop(
        "sql", query, "-f", "--window", "10s", "--time", "at", stdin=events(1, 2, 15).encode()
    )
    table = pl.read_csv(result.stdout)
    assert (table.columns, table["n"].to_list()) == (
        ["window_start", "window_end", "key", "n"],
        [2, 1],
    )


@pytest.fixture
def kafka():
    producer = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = producer.list_topics("events", timeout=10).brokers.values()

    def send(text):
        for line in text.splitlines():
            producer.produce("events", line)
        producer.flush()

    return f"kafka://{broker.host}:{broker.port}", send


@pytest.mark.parametrize("source", ["file", "kafka"])
def test_kill_9_loses_and_doubles_nothing(shell, save, kafka, source):
    log, (brokers, produce) = save("", "app.jsonl"), kafka
    uri, send = (
        (f"{brokers}/events", produce) if source == "kafka" else (log, lambda t: append(log, t))
    )
    command = ["sql", f"SELECT key, count(*) AS n FROM '{uri}' GROUP BY key", "-f", "--every", 0.05]
    command += [
        "--window",
        10,
        "--time",
        "at",
        "--lateness",
        100,
        "--checkpoint",
        "saved",
        "-o",
        "out",
    ]

    def written():
        parts = sorted((shell.folder / "out").glob("part-*"))
        return [json.loads(line)["n"] for part in parts for line in part.read_text().splitlines()]

    for turn in range(3):
        send(events(*range(200 * turn, 200 * turn + 195)))
        with running(shell, *command) as process:
            while len(written()) < 20 * turn + 5:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
        send(events(*range(200 * turn + 195, 200 * turn + 200)))
        if source == "file":
            log.rename(log.with_suffix(f".{turn}"))
    send(events(9999, 9999, 9999, 9999) * 20)
    with running(shell, *command):
        while len(written()) < 60:
            time.sleep(0.02)
    assert written() == [10] * 60


def test_kafka_as_a_sink(save, watch, kafka):
    rows = hop.read_stream(save("a\nb\na\n", "app.log"), start="beginning")
    rows.write(f"{kafka[0]}/events", "text", until=hop.deadline(1))
    watch(counts(hop.read_stream(f"{kafka[0]}/events", start="beginning"))).shows(
        [("a", 2), ("b", 1)]
    )


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda rows: rows.run(), "no last answer"),
        (lambda rows: rows.run(hop.within(0.1)), "only stop rule"),
        (lambda rows: rows.window("soon"), "takes a duration"),
        (lambda rows: rows.window(1, 2), "slide must be"),
        (lambda rows: rows.window(1, time="line"), "must be a date"),
        (lambda rows: next(rows.window(1).snapshots()), "needs an agg"),
        (lambda rows: next(rows.sort().snapshots()), "one job"),
        (lambda rows: next(counts(rows).agg(n=hop.count()).snapshots()), "one job"),
        (lambda rows: hop.from_items([{"line": "a"}]).join(rows, "line").run(), "starts from"),
        (lambda rows: hop.read_stream("ftp://x"), "takes a path"),
        (lambda rows: hop.read_stream("tcp://:port"), "not an address"),
        (lambda rows: next(hop.read_stream("no/such/app.log").snapshots()), "no folder"),
    ],
)
def test_mistakes(save, run, message):
    with pytest.raises(hop.HopError, match=message):
        run(hop.read_stream(save("", "app.log")))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("log.csv", "Sales report\n\nkey,x\na,1\nb,2\n", "first line must be its whole header"),
        ("log.csv", "sep=,\nkey,x\na,1\nb,2\n", "starts with b'sep=,'"),
        ("log.jsonl", "[\n1,\n2\n]\n" * 2 * 5000, "can be read as jsonl"),
    ],
    ids=["title", "separator", "array"],
)
def test_a_stream_that_would_skip_every_line_is_refused(save, name, text, message):
    rows = hop.read_stream(save(text, name), start="beginning")
    with pytest.raises(hop.HopError, match=message):
        next(rows.agg(n=hop.count()).snapshots())
