"""The page, in headless Chromium."""

import csv
import json
import os
import re
import shutil
import signal

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from watching import AS_SHOWN, HOSTILE, Watched, gated

import hop

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = "background-networking component-update gpu quic sync"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in OFFLINE.split())]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    errors, asked = [], []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: asked.append(request.url))
        yield page
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "file:", "blob:")) for url in asked)


def rows_of(page, table):
    return page.eval_on_selector_all(
        f"#{table} tbody tr", "rows => rows.map(row => [...row.cells].map(c => c.textContent))"
    )


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.suggested_filename, download.value.path().read_text().splitlines()


def test_it_converges_to_the_exact_answer(page, capsys, tmp_path):
    plan, counts = gated(tmp_path / "gate")
    run = Watched(capsys, plan.run, task_rows=200)
    page.goto(run.link)
    expect(page.locator("#kind")).to_have_text("Estimate")
    expect(page.locator("#bars .whisker").first).to_be_visible()
    expect(page.locator("#footing")).not_to_have_text(page.inner_text("#footing"))
    expect(page.locator("#clock")).to_contain_text("left")

    page.click("#bars tbody tr:nth-child(2)")
    expect(page.locator("#chosen-label")).to_have_text("n of b")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#chosen-label")).to_have_text("n of c")
    page.hover("#trend .u-over")
    expect(page.locator("#trend .tip")).to_contain_text(re.compile(r"after .*\s+[\d,]+ to [\d,]+"))
    name, lines = downloaded(page, "#csv")
    assert re.fullmatch(r"hop-estimate-at-\d+-percent.csv", name)
    assert lines[0] == "key,n,n_low,n_high"

    (tmp_path / "gate").unlink()
    assert dict(run.future.result(30).rows()) == counts
    expect(page.locator("#kind")).to_have_text("Exact")
    expect(page.locator("#stop")).to_be_hidden()
    page.click("#as-table")
    assert rows_of(page, "table") == [[key, f"{counts[key]:,}"] for key in "abc"]
    assert downloaded(page, "#csv") == (
        "hop-exact.csv",
        ["key,n", *(f"{key},{counts[key]}" for key in "abc")],
    )


def test_stop_returns_what_is_shown_and_hostile_keys_stay_text(page, capsys, tmp_path):
    plan, _counts = gated(tmp_path / "gate", HOSTILE)
    plan = plan.select(pl.col("key").alias(HOSTILE[1]), pl.col("n").alias(HOSTILE[0]))
    run = Watched(capsys, plan.run, task_rows=100, report=tmp_path / "report.html")
    assert page.goto(run.origin).status == 403
    assert "token" in page.inner_text("body")
    page.goto(run.link)
    expect(page.locator("#kind")).to_have_text("Estimate")
    page.click("#stop")
    snapshot = run.future.result(30)
    assert (snapshot.kind, snapshot.stop_reason) == ("estimate", "dashboard")
    expect(page.locator("#clock")).to_contain_text("Stopped by dashboard")

    def check():
        assert {row[0] for row in rows_of(page, "bars")} == set(AS_SHOWN)
        page.click("#as-table")
        assert [row[1] for row in rows_of(page, "table")] == [f"{n:,}" for _, n in snapshot.rows()]
        assert page.locator("#table th").all_text_contents()[:2] == [HOSTILE[1], HOSTILE[0]]
        assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]
        assert list(map(json.loads, downloaded(page, "#jsonl")[1])) == snapshot.table.to_dicts()
        assert "'=1+1" in [row[0] for row in csv.reader(downloaded(page, "#csv")[1])]

    check()
    page.goto((tmp_path / "report.html").as_uri())
    check()


def test_windows_are_a_time_series(page, capsys, save):
    events = [{"at": at, "path": path} for at in range(35) for path in "aab"]
    log = save("".join(f"{json.dumps(event)}\n" for event in events), "log.jsonl")
    stream = hop.read_stream(log, "jsonl", start="beginning")
    plan = stream.window("10s", time="at", lateness="1h").group_by("path").agg(hits=hop.count())
    run = Watched(capsys, plan.run, hop.deadline(100))
    page.goto(run.link)
    expect(page.locator("#caption")).to_contain_text("00:00:30 to 00:00:40 UTC, still open")
    expect(page.locator("#series li")).to_have_text(["a", "b"])
    page.hover("#trend .u-over", position={"x": 2, "y": 20})
    expect(page.locator("#trend .tip")).to_have_text("1970-01-01 00:00:00 20 a 10 b")
    page.click("#stop")
    last = run.future.result(30)
    assert (last.stop_reason, last.table["hits"].sum()) == ("dashboard", len(events))


def test_a_report_shows_a_chain_and_its_faults(page, tmp_path):
    marker, report = tmp_path / "killed", tmp_path / "report.html"

    def key(n):
        hop.increment("<b>seen</b>")
        if n == 500 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"key": n % 7}

    sizes = hop.from_items(range(1000)).map(key, schema={"key": pl.Int64})
    sizes = sizes.group_by("key").agg(size=hop.count())
    sizes.group_by("size").agg(keys=hop.count()).run(report=report, task_rows=100)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(report.as_uri())
    assert [(row[0], row[2]) for row in rows_of(page, "bars")] == [("142", "1"), ("143", "6")]
    expect(page.locator(".job .name")).to_contain_text(["Job 1", "reads job 1"])
    expect(page.locator("#edges path")).to_have_count(1)
    expect(page.locator(".job").first.locator(".step").nth(1)).to_contain_text("map1K rows")
    expect(page.locator(".phase span:last-child")).to_have_text(["100%"] * 6)
    expect(page.locator("#counters div").first).to_have_text("<b>seen</b>1,000")
    expect(page.locator("#alerts")).to_contain_text("was ended by SIGKILL")
    expect(page.locator("#outcomes")).to_contain_text("failed")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_failure_is_shown(page, tmp_path):
    def fail(_record):
        raise ValueError(HOSTILE[0])

    with pytest.raises(hop.FunctionError):
        hop.from_items([1]).map(fail).run(report=tmp_path / "report.html", retries=0)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#kind")).to_have_text("Failed")
    expect(page.locator("#error")).to_contain_text(f"ValueError: {HOSTILE[0]}")
