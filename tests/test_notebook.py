"""`show`, reprs and plots."""

import asyncio
import html
import json
import sys
from pathlib import Path

import matplotlib
import nbformat
import polars as pl
import pytest
from nbclient import NotebookClient
from watching import AS_SHOWN, HOSTILE

import hop
from hop.views.wording import margin, rounded

matplotlib.use("agg")

SETUP = f"""
import pathlib, sys
sys.path[:0] = {[str(Path(__file__).parent), str(Path(hop.__file__).parents[1])]!r}
import hop, watching
session = hop.Session(workers=2).__enter__()
gate = pathlib.Path("gate")
plan, counts = watching.gated(gate, watching.HOSTILE)
plan
"""
CELLS = [
    SETUP,
    "early = plan.show(task_rows=100)",
    "print(early.kind, early.stop_reason, early.progress < 1)",
    "%matplotlib inline\nearly.plot();",
    "gate.unlink()\nplan.show()",
    "import asyncio\nawait asyncio.sleep(0)\nprint(dict(plan.run(ui=True).rows()) == counts)",
    "session.__exit__()",
]


class Impatient(NotebookClient):
    """Interrupts the second cell once it has shown two estimates."""

    def process_message(self, message, cell, cell_index):
        shown = message["content"].get("data", {}).get("text/html", "")
        if cell_index == 1 and "interrupt to keep" in shown and "Estimate" in shown:
            self.estimates.add(shown.partition("·")[0])
            if len(self.estimates) == 2 and not self.interrupt:
                self.interrupt = asyncio.ensure_future(self.km.interrupt_kernel())
        return super().process_message(message, cell, cell_index)


def test_a_notebook_in_a_real_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    client = Impatient(notebook, timeout=60, resources={"metadata": {"path": tmp_path}})
    client.estimates, client.interrupt = set(), None
    client.execute()
    plan, early, facts, picture, exact, awaited, _end = (cell.outputs for cell in notebook.cells)

    assert "aggregate n by key" in plan[0].data["text/html"]
    (view,) = (output.data["text/html"] for output in early)
    assert all(text in view for text in ("stopped by interrupt", "±", "<polygon", "mathjax_ignore"))
    assert all(html.escape(key) in view for key in AS_SHOWN)
    assert not any(text in view for text in ("<script", "<img", "\x1b"))
    assert facts[0].text == "estimate interrupt True\n"
    assert "image/png" in picture[0].data
    assert sum("Exact" in output.data.get("text/html", "") for output in exact) == 1
    assert "True\n" in [output.text for output in awaited]


def test_show_outside_a_notebook_prints_the_result(capsys):
    snapshot = hop.from_items(["[bold]x"] * 3).group_by("value").agg(n=hop.count()).show()
    assert snapshot.rows() == [("[bold]x", 3)]
    assert "[bold]x" in capsys.readouterr().out


def test_a_plan_says_what_it_does_and_opens_nothing():
    zones = hop.read_csv("s3://me:hunter2@bucket/zones.csv")
    plan = hop.read_csv("missing/", "more/").filter(pl.col("fare") > 0).join(zones, "zone")
    assert repr(plan.group_by("borough").agg(fare=hop.mean("fare"))).splitlines() == [
        "Plan:",
        "  read missing/ and 1 more",
        "  filter [fare > 0]",
        "  inner join on zone with (read s3://bucket/zones.csv)",
        "  aggregate fare by borough",
        "columns: known once it runs",
    ]
    assert "<b>x" not in hop.from_items([{"<b>x": 1}]).select("<b>x")._repr_html_()


def estimate():
    bars = {"n_low": [8, 5, None, 1, 1, 1], "n_high": [13, 6, None, 1, 1, 1]}
    table = pl.DataFrame({"key": HOSTILE, "n": [10, 5, 3, 1, 1, 1], **bars})
    return hop.Snapshot(table, 0.2599, "estimate", ("\x1b[2J",), 1.0, {}, ("n",))


def test_a_snapshots_repr_cannot_act_on_a_terminal():
    assert repr(estimate()).startswith("Snapshot: estimate at 25%, after 1.00 s")
    assert "\x1b" not in repr(estimate())


def test_plot_draws_bars_with_intervals_and_keys_as_text():
    axes = estimate().plot()
    axes.figure.canvas.draw()
    assert [label.get_text()[:20] for label in axes.get_yticklabels()] == [k[:20] for k in AS_SHOWN]
    assert [bar.get_width() for bar in axes.patches] == [10, 5, 3, 1, 1, 1]
    ends = [segment[:, 0].tolist() for segment in axes.collections[0].get_segments()]
    assert ends == [[8, 13], [5, 6], [1, 1], [1, 1], [1, 1]]
    assert axes.get_title("left") == "Estimate, from 25.9% of the input"


def test_plot_draws_a_line_for_each_key_of_windows(save):
    keys = ["_first", "_first", HOSTILE[4]]
    lines = (json.dumps({"at": at, "key": key}) for at in range(25) for key in keys)
    stream = hop.read_stream(save("\n".join([*lines, ""]), "a.jsonl"), "jsonl", start="beginning")
    plan = stream.window("10s", time="at", lateness="1h").group_by("key").agg(n=hop.count())
    axes = next(each for each in plan.snapshots(0.05) if each.table.height).plot()
    axes.figure.canvas.draw()
    assert [list(line.get_ydata()) for line in axes.lines] == [[20, 20, 10], [10, 10, 5]]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [
        *keys[1:],
        "(still open)",
    ]


def test_of_many_groups_the_largest_are_shown_unless_they_were_sorted():
    sums = hop.from_items(range(50)).group_by("value").agg(total=hop.sum("value"))
    for plan, labels in [(sums, ["49", "48"]), (sums.sort("total"), ["0", "1"])]:
        assert [label.get_text() for label in plan.run().plot(rows=2).get_yticklabels()] == labels


def test_plot_says_what_it_lacks(monkeypatch):
    with pytest.raises(hop.HopError, match="column must be 'n'"):
        estimate().plot("key")
    with pytest.raises(hop.HopError, match="needs a column of numbers"):
        hop.from_items(["a"]).run().plot()
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(hop.HopError, match=r"\[plot\]"):
        estimate().plot()


@pytest.mark.parametrize(
    ("ends", "shown"),
    [
        ((166_111_161_283.81, 165.5e9, 166.7e9), ("166,110,000,000", "0.37%")),
        ((25.49871, 25.41, 25.58), ("25.499", "0.35%")),
        ((1234, 1232, 1236), ("1,234", "0.16%")),
        ((3, -140, 150), ("0", "150")),
        ((1234, None, None), ("1,234", "?")),
    ],
)
def test_an_estimate_has_only_the_digits_that_its_bar_allows(ends, shown):
    assert (rounded(*ends), margin(*ends)) == shown
