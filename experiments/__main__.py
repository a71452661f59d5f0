import click

from experiments import calibration, tables, text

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
    )
}


@click.command()
@click.argument(
    "names", nargs=-1, required=True, type=click.Choice([*BENCHMARKS, "all", "calibration"])
)
@click.option("--rounds", default=3, help="Runs of each program. The median is reported.")
@click.option("--seeds", default=200, help="For calibration, which runs alone.")
def main(names: tuple[str, ...], rounds: int, seeds: int) -> None:
    """Run benchmarks, and print a Markdown table."""
    if names == ("calibration",):
        calibration.main(seeds)
        return
    print("| Work | HOP | Peer | Peer / HOP |\n|---|---|---|---|")
    for name in BENCHMARKS if "all" in names else names:
        BENCHMARKS[name](rounds)


main()
