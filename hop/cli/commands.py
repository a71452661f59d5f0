"""The commands and their options.

Each opens its Session before it imports Polars, so that workers start while it does.
"""

import contextlib
import enum
import os
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import hop
from hop.errors import FunctionError
from hop.session import Session
from spill.errors import HopError

if TYPE_CHECKING:
    from hop.cli.show import Presenter

app = typer.Typer(
    help="Pipelined MapReduce: an answer with error bars at once, and the exact one soon after.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Format = enum.StrEnum("Format", ["table", "csv", "jsonl", "text", "parquet", "snapshots"])
Mode = enum.StrEnum("Mode", ["pipelined", "blocking"])
Cluster = enum.StrEnum("Cluster", ["local", "inline"])

Paths = Annotated[
    list[str] | None,
    Argument(metavar="PATH...", help="Files, folders or patterns. - or none is standard input."),
]
Encoding = Annotated[str | None, Option(help="The text's encoding, if it is not UTF-8.")]
Out = Annotated[
    Path | None, Option("--output", "-o", metavar="DIR", help="Write part files to a new folder.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
FormatOption = Annotated[
    Format | None,
    Option("--format", help="By default a live table on a terminal, and CSV otherwise."),
]
Every = Annotated[
    str, Option(metavar="S|N%", help="Seconds, or share of input, between snapshots.")
]
Seed = Annotated[int | None, Option(help="Picks the order in which the input is sampled.")]
Confidence = Annotated[float | None, Option(help="How sure the error bars are.  [default: 0.95]")]
Workers = Annotated[int | None, Option(help="Map workers.  [default: one for each core]")]
Reducers = Annotated[int | None, Option(help="Partitions of the shuffle.")]
ModeOption = Annotated[Mode, Option(help="Blocking reduces only after every map has finished.")]
ClusterOption = Annotated[Cluster, Option(help="Inline runs in this process, for debugging.")]
_SETTINGS = ("seed", "confidence", "workers", "reducers", "mode", "cluster")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("hop", version("hop-mapreduce"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def words(
    paths: Paths = None,
    k: Annotated[int, Option("-k", help="How many words.")] = 100,
    lower: Annotated[bool, Option("--lower", help="Count in lower case.")] = False,
    pattern: Annotated[
        str | None, Option(help="A regular expression for a word, in place of splitting.")
    ] = None,
    stop_word: Annotated[list[str] | None, Option(help="A word to leave out. Repeatable.")] = None,
    encoding: Encoding = None,
    output: Out = None,
    overwrite: Overwrite = False,
    format: FormatOption = None,
    every: Every = "0.5",
    seed: Seed = None,
    confidence: Confidence = None,
    workers: Workers = None,
    reducers: Reducers = None,
    mode: ModeOption = Mode.pipelined,
    cluster: ClusterOption = Cluster.local,
) -> None:
    """Show the commonest words."""
    with _presenter(locals()) as presenter:
        text = hop.read_text(_inputs(paths), encoding=encoding)
        split = text.words(lower=lower, pattern=pattern, stop_words=stop_word or ())
        presenter.show(split.group_by("word").agg(count=hop.count()).top(k, by="count"))


@app.command()
def sort(
    paths: Paths = None,
    reverse: Annotated[bool, Option("--reverse", "-r", help="Largest first.")] = False,
    encoding: Encoding = None,
    output: Out = None,
    overwrite: Overwrite = False,
    format: Annotated[Format | None, Option("--format", help="By default, text.")] = None,
    every: Every = "0.5",
    seed: Seed = None,
    workers: Workers = None,
    reducers: Reducers = None,
    mode: ModeOption = Mode.pipelined,
    cluster: ClusterOption = Cluster.local,
) -> None:
    """Sort lines in byte order, across the part files or to standard output."""
    with _presenter(locals()) as presenter:
        as_text = format in (None, Format.text, Format.snapshots)
        text = hop.read_text(_inputs(paths), encoding=encoding or ("bytes" if as_text else None))
        presenter.show_lines(text.sort("line", descending=reverse))


@app.command(context_settings={"allow_extra_args": True})
def run(
    context: typer.Context,
    script: Annotated[Path, Argument(metavar="JOB.py [-- ARG...]", help="Sets `job` to a plan.")],
    output: Out = None,
    overwrite: Overwrite = False,
    format: FormatOption = None,
    every: Every = "0.5",
    seed: Seed = None,
    confidence: Confidence = None,
    workers: Workers = None,
    reducers: Reducers = None,
    mode: ModeOption = Mode.pipelined,
    cluster: ClusterOption = Cluster.local,
) -> None:
    """Run the plan that a Python file names `job`. The file gets any ARG in sys.argv."""
    with _presenter(locals()) as presenter:
        presenter.show(_load_job(script, context.args))


@contextlib.contextmanager
def _presenter(given: dict[str, Any]) -> Iterator["Presenter"]:
    with Session(**{name: given.get(name) for name in _SETTINGS}):
        from hop.cli.show import Presenter

        yield Presenter(given["format"], given["every"], given["output"], given["overwrite"])


def _inputs(paths: list[str] | None) -> list[str]:
    if not paths and sys.stdin.isatty():
        raise HopError("name a file, a folder or a pattern to read, or pipe text in")
    return paths or ["-"]


def _load_job(script: Path, arguments: list[str]) -> "hop.Plan":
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
