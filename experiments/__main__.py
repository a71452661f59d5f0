from pathlib import Path
from typing import Any

import click

from experiments import data, results
from experiments.suite import (
    EXPERIMENTS,
    STUDIES,
    Function,
    LeftOut,
    discover,
    options,
    sized,
)

discover()
_NAMES = click.Choice([*sorted(EXPERIMENTS), "all", *sorted(STUDIES)])
_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("names", nargs=-1, required=True, type=_NAMES)
@click.option(
    "--quick", is_flag=True, help="Check answers on small made-up data. Times mean little."
)
@click.option("--text", type=_FILE, help="A UTF-8 file of your own, in place of the Linux corpus.")
@click.option("--sql", help="A query on files of your own, for the experiment `query`.")
@click.option("--only", default="", help="Run only the cases whose names hold this text.")
@click.option("--without", multiple=True, help="Leave out the peer with this module name.")
@click.option(
    "--rounds", type=click.IntRange(1), help="Runs of each program, of which the median counts."
)
@click.option(
    "--size", type=click.IntRange(1), help="A study's seeds, faults or seconds, if not the usual."
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the JSON and the figures go.",
)
def main(
    names: tuple[str, ...], rounds: int | None, size: int | None, out: Path | None, **chosen: Any
) -> None:
    """Run experiments or studies, and print Markdown tables. `all` is the experiments."""
    vars(options).update(chosen)
    out = out or data.folder() / "results"
    if wanted := [name for name in EXPERIMENTS if name in names or "all" in names]:
        print(results.HEADER)
    for name in wanted:
        _run(EXPERIMENTS[name], rounds or sized(3, 1), out / name)
    for name, (function, usual) in STUDIES.items():
        if name in names:
            _run(function, size or sized(usual, max(2, usual // 100)), out / name)
    click.echo(f"The results are in {out}", err=True)


def _run(function: Function, size: int, stem: Path) -> None:
    with results.recording(stem):
        try:
            function(size)
        except LeftOut as why:
            results.leave_out(stem.name, str(why))


main()
