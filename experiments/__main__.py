import click

from experiments import calibration, chains, faults, limits, simulation, streams, tables, text

BENCHMARKS = {
    each.__name__.replace("_", "-"): each
    for each in (
        text.words,
        text.other_words,
        text.python_words,
        text.sort,
        text.small,
        tables.group_by,
        tables.early,
        tables.slow_function,
        chains.chain,
        chains.joins,
        chains.pagerank,
        chains.loops,
        streams.windows,
        streams.latency,
        streams.idle,
        streams.straggler,
        limits.recovery,
        limits.memory,
        limits.scaling,
    )
}
STUDIES = {
    "calibration": (calibration.main, 200),
    "simulation": (simulation.main, 100_000),
    "faults": (faults.main, 200),
    "soak": (streams.soak, 600),
    "false-alerts": (streams.false_alerts, 600),
}


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice([*BENCHMARKS, "all", *STUDIES]))
@click.option("--rounds", default=3, help="Runs of each program. The median is reported.")
@click.option("--size", type=int, help="A study's seeds, faults or seconds, if not the usual.")
def main(names: tuple[str, ...], rounds: int, size: int | None) -> None:
    """Run benchmarks or studies, and print Markdown tables. `all` is the benchmarks."""
    benchmarks = [name for name in BENCHMARKS if name in names or "all" in names]
    if benchmarks:
        print("| Work | HOP | Peer | Peer / HOP |\n|---|---|---|---|")
    for name in benchmarks:
        BENCHMARKS[name](rounds)
    for name, (study, usual) in STUDIES.items():
        if name in names:
            study(size or usual)


main()
