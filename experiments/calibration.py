"""How often a 95% bar holds at every snapshot of a run.

Most cases are replayed: the engine's reader tallies each page once, and then for each seed the
engine's layout and estimator run on those tallies, with a snapshot after every task. The cases
that depend on whole files or on timing run in the engine itself.
"""

import gzip
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import hop
from experiments import data
from experiments.queries import Q1
from experiments.suite import study
from hop.aggregates.aggregation import Aggregation
from hop.binding import Binder
from hop.estimate.interval import Observed, Sample
from hop.estimate.moments import Moments
from hop.estimate.sampling import FEWEST_SEEN
from hop.pushdown import push_down
from hop.sources.layout import Grain, Layout
from hop.sources.paged_text import PagedText
from hop.sources.text import TextFiles
from hop.stages import last_stage
from hop.steps import Steps

ROWS = 1_000_000
EARLY = 0.1


@study("calibration", 200)
def main(seeds: int) -> None:
    print("| Data | Bars that always held | In file order | Error at 10% read | In file order |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, hop.Session():
        folder = Path(scratch)
        for name, table in synthetic_tables(ROWS).items():
            table.write_csv(path := folder / "table.csv")
            _print(name, *_replay(totals(hop.read_csv(path)), seeds, folder))
        for name, plan in engine_cases(folder, ROWS // 10).items():
            _print(name, in_engine(plan, seeds, "2%"), None)
        for name, plan in _real_cases():
            _print(name, *_replay(plan, seeds, folder))


def synthetic_tables(rows: int) -> dict[str, pl.DataFrame]:
    draw = np.random.default_rng(0)
    key = draw.choice(list("abcd"), rows, p=[0.6, 0.3, 0.09, 0.01])
    table = pl.DataFrame({"key": key, "x": draw.gamma(2, 10, rows).round(2)})
    bursts = draw.lognormal(0, 1, 500).repeat(rows // 500)
    return {
        "Shuffled": table,
        "Sorted by value": table.sort("x"),
        "Sorted by key": table.sort("key", maintain_order=True),
        "Clustered in 500 bursts": table.with_columns((pl.col("x") * bursts).round(2)),
        "Heavy-tailed (log-normal, sigma 2)": table.with_columns(
            x=draw.lognormal(0, 2, rows).round(3)
        ),
    }


def totals(table: hop.Plan) -> hop.Plan:
    return table.group_by("key").agg(count=hop.count(), sum=hop.sum("x"), mean=hop.mean("x"))


def engine_cases(folder: Path, rows: int) -> dict[str, hop.Plan]:
    draw, table = np.random.default_rng(1), synthetic_tables(rows)["Clustered in 500 bursts"]
    ends = draw.lognormal(0, 1, 80).cumsum()
    (folder / "files").mkdir()
    for number, piece in enumerate(
        np.split(np.arange(rows), (ends[:-1] / ends[-1] * rows).astype(int))
    ):
        (folder / f"files/{number}.csv.gz").write_bytes(
            gzip.compress(table[piece].write_csv().encode())
        )
    table.write_csv(folder / "timed.csv")
    usual = table["x"].mean()

    def dawdle(batch: pl.DataFrame) -> pl.DataFrame:
        time.sleep(0.005 * (batch["x"].mean() > usual))
        return batch

    timed = hop.read_csv(folder / "timed.csv").map_batches(dawdle, schema=table.schema)
    return {
        "80 gzip files of unequal size": totals(hop.read_csv(folder / "files")),
        "Tasks of high values run slowly": totals(timed),
    }


def in_engine(plan: hop.Plan, seeds: int, every: str, **settings: object) -> tuple[float, float]:
    """The share of (cell, run) pairs whose bars all held, and the median early error."""
    held, errors = [], []
    for seed in range(seeds):
        *early, exact = plan.snapshots(every, seed=seed, **settings)
        if not (estimates := [each for each in early if each.kind == "estimate"]):
            continue
        rows = pl.concat(each.table.with_columns(progress=each.progress) for each in estimates)
        rows = rows.join(exact.values, on="key", suffix="_true")
        first = rows.filter(pl.col("progress") == estimates[_nearest(estimates)].progress)
        for name in exact.estimable:
            truth = pl.col(f"{name}_true")
            holds = truth.is_between(f"{name}_low", f"{name}_high").alias("held")
            by_key = rows.select("key", holds).drop_nulls().group_by("key")
            held.extend(by_key.agg(pl.col("held").all())["held"])
            errors.extend(first.select((pl.col(name) / truth - 1).abs()).to_series())
    return float(np.mean(held)), float(np.median(errors))


def _nearest(snapshots: list[hop.Snapshot]) -> int:
    return int(np.argmin([abs(each.progress - EARLY) for each in snapshots]))


def _real_cases() -> Iterator[tuple[str, hop.Plan]]:
    words = hop.read_text(data.linux()).words()
    top = words.group_by("word").agg(count=hop.count()).top(100, by="count").run().table["word"]
    counts = (
        words.filter(pl.col("word").is_in(top.implode())).group_by("word").agg(count=hop.count())
    )
    yield "Top 100 words, Linux corpus", counts
    yield "TPC-H Q1, scale 1", hop.sql(Q1.format(data.lineitem("csv", 1)))
    yield "Q1 on lineitem sorted by price", hop.sql(Q1.format(data.lineitem_by_price()))


def _replay(plan: hop.Plan, seeds: int, scratch: Path) -> list[tuple[float, float]]:
    """The figures of `in_engine` for sampled runs, and then for a run in file order."""
    aggregation, layout, pages = _tally_pages(plan, scratch)
    one_task = replace(layout, tasks=1, strata=len(pages), seed=None)
    starts = {start: page for page, (start, _end) in enumerate(one_task.pages(0))}
    figures = []
    for run_seeds in (range(seeds), [None]):
        tasks = [
            [
                pages[[starts[start] for start, _end in each.pages(task)]].sum(0)
                for task in range(layout.tasks)
            ]
            for each in (replace(layout, seed=seed) for seed in run_seeds)
        ]
        figures.append(_watch(aggregation, np.array(tasks)))
    return figures


def _tally_pages(plan: hop.Plan, scratch: Path) -> tuple[Aggregation, Layout, np.ndarray]:
    """The last is indexed by page, key and part."""
    node = push_down(Binder(scratch).bind(plan.recipe))
    start, stage = last_stage(node.operations, returns_table=True)
    narrowed, steps = node.dataset, Steps(node.operations[:start])
    aggregation = stage.shuffle
    assert isinstance(aggregation, Aggregation) and isinstance(narrowed, TextFiles)
    layout = Layout.choose(narrowed.size, Grain(seed=0), row_bytes=1)
    one_page_each = replace(layout, tasks=layout.tasks * layout.strata, strata=1, seed=None)
    source = PagedText(narrowed.files, narrowed.reader, one_page_each)
    states = pl.concat(
        aggregation.tally(rows.lazy()).with_columns(page=page)
        for page in range(one_page_each.tasks)
        for batch in source.read(page, None).batches
        for rows in steps(batch)
    )
    keys = states.select(pl.struct(aggregation.key_names).rank("dense") - 1).to_series().to_numpy()
    pages = np.zeros((one_page_each.tasks, keys.max() + 1, len(aggregation.parts)))
    pages[states["page"], keys] = states[[part.name for part in aggregation.parts]].cast(pl.Float64)
    return aggregation, layout, pages


def _watch(aggregation: Aggregation, tasks: np.ndarray) -> tuple[float, float]:
    """`tasks` is indexed by run, task, key and part. Each run's keys are a block of rows."""
    names, population = [part.name for part in aggregation.parts], tasks.shape[1]
    moments = [Moments(*each) for each in aggregation.estimands.items()]

    def frame(states: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame(states.reshape(-1, len(names)), names, orient="row").with_row_index()

    sides = [(m.estimand.numerator, m.estimand.denominator) for m in moments]
    truth = (
        frame(tasks.sum(1))
        .select((y if x is None else y / x).alias(str(at)) for at, (y, x) in enumerate(sides))
        .to_numpy()
    )
    held, had_bar = np.ones(truth.shape, bool), np.zeros(truth.shape, bool)
    state, sample, error = [], Sample(population), np.nan
    for task in range(population - 1):
        added = frame(tasks[:, task]).with_columns(
            c for m in moments for c in m.of_units(pl.lit(1.0))
        )
        merges = [pl.col(names).sum(), *(column for m in moments for column in m.merged())]
        state = [pl.concat([*state, added]).group_by("index").agg(merges).sort("index")]
        sample.add(1.0)
        if sample.units < FEWEST_SEEN:
            continue
        intervals = (each.interval(sample, 0.95) for each in Observed.of(state[0], moments))
        estimate, low, high, honest = map(np.column_stack, zip(*intervals, strict=True))
        held &= ~honest | ((low <= truth) & (truth <= high))
        had_bar |= honest
        if sample.units == round(EARLY * population):
            error = np.median(np.nan_to_num(abs(estimate / truth - 1), nan=1))
    return float(held[had_bar].mean()), float(error)


def _print(name: str, sampled: tuple[float, float], in_order: tuple[float, float] | None) -> None:
    naive = (f"{in_order[0]:.0%}", f"{in_order[1]:.2%}") if in_order else ("", "")
    print(f"| {name} | {sampled[0]:.1%} | {naive[0]} | {sampled[1]:.2%} | {naive[1]} |", flush=True)
