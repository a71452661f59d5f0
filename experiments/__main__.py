import click

from experiments import text

BENCHMARKS = {
    each.__name__.replace("_", "-"): each
    for each in (text.words, text.other_words, text.python_words, text.sort, text.small)
}


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice([*BENCHMARKS, "all"]))
@click.option("--rounds", default=3, help="Runs of each program. The median is reported.")
def main(names: tuple[str, ...], rounds: int) -> None:
    """Run benchmarks, and print a Markdown table."""
    print("| Work | HOP | Peer | Peer / HOP |\n|---|---|---|---|")
    for name in BENCHMARKS if "all" in names else names:
        BENCHMARKS[name](rounds)


main()
