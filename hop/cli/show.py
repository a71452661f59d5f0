"""Running a plan for the command line, and putting its result where the options say."""

import contextlib
import io
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from hop.execution import Events
from hop.formats import FORMATS, snapshot_json
from hop.plan import Plan
from hop.request import WATCHING, Request
from hop.runnable import last_snapshot, only_snapshots, parse_cadence
from hop.session import current_tracker, resolve
from hop.snapshot import Snapshot
from hop.stopping import Until
from hop.views.escaping import printable
from hop.views.wording import caveats
from spill.errors import HopError

PREVIEW_ROWS = 200


@dataclass(frozen=True)
class Presenter:
    format: str | None
    every: str | None
    output: str | None
    overwrite: bool
    until: Until | None
    explain: bool
    profile: bool

    def __post_init__(self) -> None:
        if self.format == "parquet" and not self.output:
            raise HopError("--format parquet writes files, so it needs -o DIR")
        if self.format == "table" and self.output:
            raise HopError(f"-o writes files, so --format must be one of {', '.join(FORMATS)}")

    def show(self, plan: Plan) -> None:
        if self.explain:
            _print(f"{plan.explain('json' if self.format == 'jsonl' else 'text')}\n".encode())
            return
        with _dashboard_kept() as afterwards:
            result = self._run(plan, afterwards)
            if self.profile:
                with pl.Config(
                    tbl_rows=-1, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True
                ):
                    print(result.profile, file=sys.stderr)

    def _run(self, plan: Plan, afterwards: contextlib.ExitStack) -> Snapshot:
        file_format = self.format if self.format in FORMATS else None
        quiet = Request(None, self.until)
        is_live = self.format == "table" or (self.format is None and sys.stdout.isatty())
        if plan.is_stream and not (self.output or is_live or self.format == "snapshots"):
            quiet = plan.writing("-", file_format or "csv", False, self.until)
        elif self.output:
            quiet = plan.writing(self.output, file_format, self.overwrite, self.until)
        quiet = replace(quiet, afterwards=afterwards)
        destination = quiet.destination
        is_eager = self.until and not (self.every or plan.is_stream)
        cadence = None if is_eager else parse_cadence(self.every or "0.5")
        if is_live and not (self.every or self.until):
            cadence = WATCHING
        watched = replace(quiet, cadence=cadence, preview_rows=PREVIEW_ROWS)
        if self.every and ((settings := resolve({})[0]).ui or settings.report):
            quiet = watched
        if self.format == "snapshots":
            request = watched if destination else replace(watched, preview_rows=None)
            for result in only_snapshots(plan.events(request, {})):
                _print(f"{snapshot_json(result)}\n".encode())
        elif quiet.target:
            _warn(result := last_snapshot(plan.events(watched, {})))
        elif destination:
            _warn(result := _write(plan.events(quiet, {})))
        elif is_live:
            from hop.views.terminal import watch

            result = watch(plan.events(watched, {}))
        else:
            result, text = last_snapshot(plan.events(quiet, {})), io.BytesIO()
            FORMATS[self.format or "csv"].write(
                [result.table if self.until else result.values], text
            )
            _print(text.getvalue())
            _warn(result)
        return result

    def show_lines(self, plan: Plan) -> None:
        """As `show`, but text is the default, and it need not fit in memory."""
        if (
            self.output
            or self.until
            or self.explain
            or self.profile
            or self.format not in (None, "text")
        ):
            replace(self, format=self.format or "text").show(plan)
            return
        tracker = current_tracker()
        assert tracker
        with _dashboard_kept() as afterwards, tracker.pool.scratch.subfolder() as folder:
            request = plan.writing(folder / "lines", "text", False, None)
            parts = last_snapshot(plan.events(replace(request, afterwards=afterwards), {}))
            for path in parts.table["path"]:
                with open(path, "rb") as part:
                    while lines := part.readlines(1 << 20):
                        _print(b"".join(lines))


@contextlib.contextmanager
def _dashboard_kept() -> Iterator[contextlib.ExitStack]:
    """A short run is over before its link is opened, so at a terminal the page stays up."""
    with contextlib.ExitStack() as afterwards:
        yield afterwards
        if resolve({})[0].ui and all(each.isatty() for each in (sys.stdin, sys.stdout)):
            print("hop: the dashboard stays up until you press Enter", file=sys.stderr)
            with contextlib.suppress(KeyboardInterrupt):
                sys.stdin.readline()


def _write(events: Events) -> Snapshot:
    if sys.stderr.isatty():
        from hop.views.terminal import watch_writing

        return watch_writing(events)
    return last_snapshot(events)


def _warn(result: Snapshot) -> None:
    """Say on standard error what the rows alone would hide."""
    for line in (*result.notes, *caveats(result)):
        print(f"hop: {printable(line)}", file=sys.stderr)


def _print(data: bytes) -> None:
    if sys.stdout.isatty():
        data = printable(data.decode(errors="backslashreplace"), keep="\n\t").encode()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
