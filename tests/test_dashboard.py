"""The dashboard's server and its bookkeeping."""

import datetime as dt
import json
import os
import random
import re
import socket
import sys
from decimal import Decimal
from urllib.parse import urlsplit

import polars as pl
import pytest
from reference import eventually
from test_cli import Terminal
from watching import ROWS, Watched, gated, slowed

import hop
from hop.dashboard.level import Level
from hop.dashboard.timeline import Outcome, Timeline
from hop.views.trail import MOST_POINTS, Trail
from spill.names import Attempt, Task


def frames(run):
    with run.ask("/events") as events:
        yield from (json.loads(line[5:]) for line in events if line.startswith(b"data:"))


def first_frame(run, condition):
    return next(filter(condition, frames(run)))


def reported(plan, tmp_path, **settings):
    snapshot = plan.run(report=tmp_path / "report.html", **settings)
    text = (tmp_path / "report.html").read_text()
    return snapshot, json.loads(re.search(r'application/json">(.*?)</script>', text)[1])


def is_listening(link):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(link).port)) == 0


def test_only_the_link_gets_in(capsys, tmp_path):
    run = Watched(capsys, gated(tmp_path / "gate")[0].run, task_rows=100)
    first_frame(run, lambda frame: "result" in frame)
    refused = [{"token": ""}, {"token": "%C3%A9"}, {"Host": "example.test"}]
    refused += [{"Host": "localhost.example.test"}, {"Origin": "http://127.0.0.1:1"}]
    for path, method in [
        ("/", "GET"),
        ("/events", "GET"),
        ("/answer.csv", "GET"),
        ("/stop", "POST"),
    ]:
        assert [run.ask(path, method, **how).status for how in refused] == [403] * len(refused)
    assert run.ask("/stop").status == 405
    assert run.ask(Host="localhost:9000", Origin="http://localhost:9000").status == 200
    assert first_frame(run, bool)["state"] == "running"
    assert run.stop().stop_reason == "dashboard"
    eventually(lambda: not is_listening(run.link))


def test_a_reader_that_takes_nothing_holds_nothing_up(capsys, tmp_path):
    keys = [f"{n}{'é' * 300}" for n in range(11)]
    plan, counts = gated(tmp_path / "gate", keys)
    plan = plan.with_columns(**{f"copy_{n}": pl.col("key") for n in range(50)})
    run = Watched(capsys, plan.run, task_rows=600)
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        stalled.connect(("127.0.0.1", urlsplit(run.link).port))
        stalled.sendall(
            f"GET /events?token={run.token} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        )
        for frame in frames(run):
            if "result" in frame:
                (tmp_path / "gate").unlink(missing_ok=True)
        assert frame["result"]["kind"] == "exact"
        assert dict(run.future.result(30).values["key", "n"].rows()) == counts


def test_stopping_keeps_every_row_and_not_just_those_shown(capsys, tmp_path):
    rows = slowed(tmp_path / "gate", pl.DataFrame({"n": range(ROWS)}))
    run = Watched(capsys, rows.run, task_rows=300)
    assert "first 200 of" in first_frame(run, lambda frame: "result" in frame)["result"]["caption"]
    assert len(run.ask("/answer.csv").readlines()) > 250
    assert 250 < run.stop().table.height < ROWS


@pytest.mark.parametrize("is_writing", [True, False])
def test_stopping_with_nothing_to_keep_is_an_error(capsys, tmp_path, is_writing):
    plan, out = gated(tmp_path / "gate")[0], tmp_path / "out"
    how = {"path": out} if is_writing else {"mode": "blocking"}
    run = Watched(capsys, plan.write if is_writing else plan.run, task_rows=100, **how)
    with pytest.raises(hop.HopError, match="cancelled from the dashboard"):
        run.stop()
    assert [path.name for path in tmp_path.iterdir()] == ["gate"]


def test_a_silent_stream_stops(capsys, save):
    plan = hop.read_stream(save("", "log.jsonl"), "jsonl").agg(n=hop.count())
    assert Watched(capsys, plan.run, hop.deadline(100)).stop().stop_reason == "dashboard"


def test_alerts_and_counters_arrive_before_any_snapshot(capsys, tmp_path, warm_workers):
    run = Watched(capsys, gated(tmp_path / "gate")[0].run, task_rows=600, mode="blocking")
    frame = first_frame(run, lambda frame: frame["counters"])
    phases = frame["jobs"][0]["phases"]
    assert 0 == phases["reduce"] < phases["shuffle"] <= phases["map"] < 1
    reducer = next(name for name in warm_workers.workers if name.startswith("reducer"))
    warm_workers.suspect(reducer)
    assert reducer in first_frame(run, lambda frame: frame["alerts"])["alerts"][0][1]
    (tmp_path / "gate").unlink()
    assert run.future.result(30).kind == "exact"


def test_the_report_agrees_with_the_profile_and_names_broadcasts(tmp_path):
    names = pl.DataFrame({"value": range(5), "name": list("abcde")})
    plan = hop.from_items([n % 5 for n in range(1000)]).join(names, "value").group_by("name")
    snapshot, frame = reported(plan.agg(n=hop.count()), tmp_path, task_rows=100)
    assert [job["reads"] for job in frame["jobs"]] == [[], [1]]
    steps = [
        (job["label"], s["name"], s.get("rows")) for job in frame["jobs"] for s in job["steps"]
    ]
    assert steps == snapshot.profile["job", "step", "rows"].rows()
    spans = [span for lane in frame["lanes"] for span in lane["spans"]]
    assert sum(span[3] == Outcome.DONE for span in spans) >= snapshot.counters["hop.tasks"]


def test_a_loop_is_one_run(capsys, tmp_path):
    def step(rows):
        return rows.select(pl.col("value") + 1)

    plan = hop.from_items([0]).iterate(step, converged=lambda _, new: new.run().rows() == [(4,)])
    _snapshot, frame = reported(plan, tmp_path, ui=True)
    assert max(job["rounds"] for job in frame["jobs"]) == 4
    assert capsys.readouterr().err.count("dashboard at") == 1


@pytest.mark.parametrize(
    "items",
    [
        [],
        [None],
        [{"key": None, "x": float("nan")}, {"key": "", "x": -float("inf")}],
        [{"key": b"\xff", "x": Decimal("1.5")}, {"key": b"\xff", "x": None}],
        [{"key": {1, 2}, "x": 1 << 100}, {"key": "\ud800", "x": -1}],
        [{"key": [1], "at": dt.date(2024, 1, 1), "lasts": dt.timedelta(1), "is": True}],
    ],
    ids=ascii,
)
def test_any_result_can_be_shown(tmp_path, items):
    snapshot, frame = reported(hop.from_items(items), tmp_path)
    json.dumps(frame, allow_nan=False)
    assert len(set(frame["result"]["labels"])) == len(items)
    assert len(frame["downloads"]["jsonl"][1].splitlines()) == len(items)
    assert snapshot._repr_html_().count("<tr>") == len(items) + 1


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ("data.csv", "ends in .html"),
        ("missing/report.html", "cannot write the report"),
        ("input/report.html", "overlaps the input"),
    ],
)
def test_a_bad_report_path_is_refused_before_the_run(tmp_path, save, report, message):
    plan = hop.read_text(save("a", "input/a.txt").parent)
    with pytest.raises(hop.HopError, match=message):
        plan.snapshots(report=tmp_path / report)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(hop.HopError, match=r"needs uvicorn.*\[ui\]"):
        hop.from_items([1]).run(ui=True)


def test_the_command_line_leaves_its_output_alone(shell):
    result = shell.hop("words", "--ui", "--report", "run.html", stdin=b"a b a")
    assert (result.stdout, result.returncode) == (b"word,count\na,2\nb,1\n", 0)
    assert re.fullmatch(rb"hop: dashboard at http://127.0.0.1:\d+/\?token=\S+\n", result.stderr)
    assert result.stderr.split(b"=")[1].strip() not in (shell.folder / "run.html").read_bytes()


def test_at_a_terminal_the_page_outlasts_the_run(shell, save):
    terminal = Terminal(shell, "words", save("a b a"), "--ui")
    link = re.search(r"http://[\w.:/?=-]+", terminal.read(until=b"press Enter"))[0]
    assert is_listening(link)
    os.write(terminal._screen, b"\n")
    terminal.read()
    assert terminal.process.wait() == 0


def test_a_long_run_takes_bounded_memory_and_loses_no_work():
    draw, timeline, now, busy = random.Random(0), Timeline(lambda _job: 1), 0.0, 0.0
    for unit in range(20_000):
        attempt, seconds = Attempt(0, 0, Task(unit), 0), draw.expovariate(50)
        timeline.dispatched("mapper-0", attempt, now := now + draw.random() / 100)
        timeline.mapped("mapper-0", attempt, now := now + seconds)
        timeline.ended(attempt, Outcome.DONE, now)
        busy += seconds
    (lane,) = timeline.lanes(now, is_over=True)
    assert 100 <= len(lane["spans"]) <= 400
    assert sum(span[5] for span in lane["spans"]) == 20_000
    assert sum(span[4] for span in lane["spans"]) == pytest.approx(busy, rel=1e-4)


def test_a_level_keeps_its_mean_as_its_slots_grow():
    level = Level()
    for second in range(4096):
        level.set(3, second)
        level.set(0, second + 0.5)
    times, means = level.series(4096)
    assert len(times) <= 160 and times[-1] > 4000
    assert means == pytest.approx([1.5] * len(means), abs=0.05)


def test_a_trail_keeps_its_ends_and_thins_evenly():
    trail = Trail(10)
    for second in range(1000):
        trail = trail.after(
            hop.Snapshot(pl.DataFrame({"n": [second]}), 0, "so_far", (), second, {})
        )
    times = [time for time, _mark in trail.course("all rows", "n")]
    assert (len(times), times[0], times[-1]) == (MOST_POINTS, 0, 999)
    assert pl.Series(times).diff().max() < 3 * 1000 / MOST_POINTS
