"""The commands and their options.

Each opens its Session before it imports Polars, so that workers start while it does.
"""

import contextlib
import functools
import gc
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
    Option(["--every"], default="0.5", metavar="S|N%", help="Seconds or input between snapshots."),
]
_SETTINGS = [
    Option(["--seed"], type=int, help="Picks the order in which the input is sampled."),
    Option(["--confidence"], type=float, help="How sure the error bars are. By default 0.95."),
    Option(["--workers"], type=int, help="Map workers. By default one for each core."),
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
        output, settings = (
            {str(option.name): given.pop(str(option.name)) for option in options}
            for options in (_OUTPUT, _SETTINGS)
        )
        with Session(**settings):
            from hop.cli.show import Presenter

            gc.freeze()
            gc.enable()
            function(Presenter(**output), **given)

    command = app.command()(callback)
    command.params += [*_OUTPUT, *_SETTINGS]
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
@click.argument("script", type=Path, metavar="JOB.py")
@click.argument("arguments", nargs=-1, metavar="[ARG]...")
def run(presenter: "Presenter", script: Path, arguments: Sequence[str]) -> None:
    """Run the plan that a Python file names `job`. The file finds each ARG in sys.argv."""
    presenter.show(_load_job(script, arguments))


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
