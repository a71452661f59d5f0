"""The commands and their options.

Each opens its Session before it imports Polars, so that workers start while it does.
"""

import contextlib
import functools
import gc
import operator
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
from click import Choice, Option

import hop
from hop.errors import FunctionError
from hop.session import Session
from hop.settings import Cluster, Mode
from spill.errors import HopError

if TYPE_CHECKING:
    from hop.cli.show import Presenter

_OUTPUT = [
    Option(["-o", "--output"], type=Path, metavar="DIR", help="Write part files to a new folder."),
    Option(["--overwrite"], is_flag=True, help="Replace the output if it exists."),
    Option(
        ["--format"],
        type=Choice(["table", "csv", "jsonl", "text", "parquet", "snapshots"]),
        help="By default a live table on a terminal and CSV otherwise, or text for sort.",
    ),
    Option(
        ["--explain"], is_flag=True, help="Show the jobs, and run nothing. --format jsonl is JSON."
    ),
    Option(
        ["--profile"], is_flag=True, help="Afterwards, show rows, bytes and time for each step."
    ),
    Option(["--every"], metavar="S|N%", help="Seconds or input between snapshots: 0.5."),
]
_STOPPING = [
    Option(["--within"], type=float, metavar="0.01", help="Stop when every bar is this tight."),
    Option(
        ["--min-share"],
        type=float,
        metavar="0.05",
        help="Smaller groups do not hold --within back.",
    ),
    Option(["--settled"], is_flag=True, help="Stop when the top k are told apart from the rest."),
    Option(["--deadline"], type=float, metavar="S", help="Stop after this many seconds."),
    Option(["--budget"], type=int, metavar="ROWS", help="Read at most this many rows."),
]
_SETTINGS = [
    Option(["--seed"], type=int, help="Picks the order in which the input is sampled."),
    Option(["--confidence"], type=float, help="How sure the error bars are. By default 0.95."),
    Option(["--workers"], type=int, help="Map workers. By default one for each core."),
    Option(["--memory"], metavar="512MB", help="For all workers. By default a quarter of RAM."),
    Option(["--checkpoint"], metavar="DIR", help="Save progress here, and resume from it."),
    Option(["--retries"], type=int, help="Further tries of a task that fails. By default 3."),
    Option(["--worker-timeout"], type=float, metavar="S", help="Silence that means hung: 10."),
    Option(["--reducers"], type=int, help="Partitions of the shuffle."),
    Option(["--mode"], type=Choice(get_args(Mode)), help="Blocking reduces only after all maps."),
    Option(["--cluster"], type=Choice(get_args(Cluster)), help="Inline runs in this process."),
]
_paths = click.argument("paths", nargs=-1, metavar="[PATH]...")
_encoding = click.option("--encoding", help="The text's encoding, if it is not UTF-8.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="hop-mapreduce", message="%(prog)s %(version)s")
def app() -> None:
    """Pipelined MapReduce: an answer with error bars at once, and the exact one soon after."""


def _job_command(function: Callable[..., None]) -> click.Command:
    """A command with the shared options, whose function runs in a Session and gets a Presenter."""

    @functools.wraps(function)
    def callback(**given: Any) -> None:
        output, stopping, settings = (
            {str(option.name): given.pop(str(option.name)) for option in options}
            for options in (_OUTPUT, _STOPPING, _SETTINGS)
        )
        with Session(**settings):
            from hop.cli.show import Presenter

            gc.freeze()
            gc.enable()
            function(Presenter(**output, until=_stop_rule(**stopping)), **given)

    command = app.command()(callback)
    command.params += [*_OUTPUT, *_STOPPING, *_SETTINGS]
    return command


@_job_command
@_paths
@click.option("-k", default=100, help="How many words. By default 100.")
@click.option("--lower", is_flag=True, help="Count in lower case.")
@click.option("--pattern", metavar="REGEX", help="What a word is, in place of splitting.")
@click.option("--stop-word", "stop_words", multiple=True, help="A word to leave out. Repeatable.")
@_encoding
def words(
    presenter: "Presenter", paths: Sequence[str], k: int, encoding: str | None, **how: Any
) -> None:
    """Show the commonest words.

    A PATH is a file, a folder or a pattern. With none, or -, read standard input.
    """
    split = hop.read_text(_inputs(paths), encoding=encoding).words(**how)
    presenter.show(split.group_by("word").agg(count=hop.count()).top(k, by="count"))


@_job_command
@_paths
@click.option("-r", "--reverse", is_flag=True, help="Largest first.")
@_encoding
def sort(presenter: "Presenter", paths: Sequence[str], reverse: bool, encoding: str | None) -> None:
    """Sort lines in byte order, across the part files of -o or to standard output.

    A PATH is a file, a folder or a pattern. With none, or -, read standard input.
    """
    text = hop.read_text(_inputs(paths), encoding=encoding or "bytes")
    presenter.show_lines(text.sort("line", descending=reverse))


@_job_command
@click.argument("query")
@_encoding
@click.option("--separator", help="Between a CSV file's fields.")
@click.option("--quote", help="Around a CSV file's fields, or '' for none.")
@click.option("--header/--no-header", default=None, help="Whether the first row is names.")
@click.option("--skip-rows", type=int, help="Lines above the header.")
@click.option("--footer-rows", type=int, help="Lines below the table.")
@click.option("--decimal", type=Choice([".", ","]), help="The decimal mark.")
@click.option("--date-format", metavar="%d/%m/%Y", help="How dates are written.")
@click.option(
    "--null-value", "null_values", multiple=True, help="Text that means null. Repeatable."
)
@click.option("--type", "types", multiple=True, metavar="NAME=TYPE", help="A column's SQL type.")
@click.option("--on-error", type=Choice(["raise", "skip"]), help="What to do with a bad row.")
def sql(presenter: "Presenter", query: str, types: Sequence[str], **options: Any) -> None:
    """Run a SELECT on CSV, JSON-lines or Parquet files.

    As in: hop sql "SELECT borough, avg(fare) FROM 'trips/*.csv' GROUP BY borough"
    """
    from hop.query import sql_plan
    from hop.query.tables import parse_type

    schema = {name: parse_type(kind) for name, _, kind in (each.rpartition("=") for each in types)}
    options |= {"schema": schema or None, "null_values": options["null_values"] or None}
    presenter.show(sql_plan(query, {}, options))


@_job_command
@click.argument("script", type=Path, metavar="JOB.py")
@click.argument("arguments", nargs=-1, metavar="[ARG]...")
def run(presenter: "Presenter", script: Path, arguments: Sequence[str]) -> None:
    """Run the plan that a Python file names `job`. The file finds each ARG in sys.argv."""
    presenter.show(_load_job(script, arguments))


def _stop_rule(
    within: float | None,
    min_share: float | None,
    settled: bool,
    deadline: float | None,
    budget: int | None,
) -> "hop.Until | None":
    if min_share is not None and within is None:
        raise HopError("--min-share goes with --within")
    rules = [
        *([] if within is None else [hop.within(within, min_share=min_share or 0)]),
        *([hop.settled()] if settled else []),
        *([] if deadline is None else [hop.deadline(deadline)]),
        *([] if budget is None else [hop.budget(budget)]),
    ]
    return functools.reduce(operator.or_, rules) if rules else None


def _inputs(paths: Sequence[str]) -> Sequence[str]:
    if not paths and sys.stdin.isatty():
        raise HopError("name a file, a folder or a pattern to read, or pipe text in")
    return paths or ["-"]


def _load_job(script: Path, arguments: Sequence[str]) -> "hop.Plan":
    if not script.is_file():
        raise HopError(f"{script} is not a file. Name a Python file that sets `job` to a plan")
    sys.path.insert(0, os.path.dirname(script.resolve()))
    sys.argv = [str(script), *arguments]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            job = runpy.run_path(str(script), run_name="__hop_job__").get("job")
    except HopError:
        raise
    except Exception as error:
        raise FunctionError.of(str(script), error) from None
    if not isinstance(job, hop.Plan):
        raise HopError(
            f"{script} must set `job` to a plan that has not been run, "
            'as in: job = hop.read_text("books/").words()'
        )
    return job
