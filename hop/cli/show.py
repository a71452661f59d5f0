"""Running a plan for the command line, and putting its result where the options say."""

import contextlib
import io
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hop.cli.terminal import printable
from hop.execution import Events, Request
from hop.formats import FORMATS, dicts, to_json
from hop.plan import Plan, parse_cadence
from hop.snapshot import Snapshot
from spill.errors import HopError
from tasktracker.scratch import Scratch

PREVIEW_ROWS = 200


class Presenter:
    def __init__(
        self, format: str | None, every: str, output: Path | None, overwrite: bool
    ) -> None:
        self._format, self._output, self._overwrite = format, output, overwrite
        self._cadence = parse_cadence(every)
        if format == "parquet" and not output:
            raise HopError("--format parquet writes files, so it needs -o DIR")
        if format == "table" and output:
            raise HopError(f"-o writes files, so --format must be one of {', '.join(FORMATS)}")

    def show(self, plan: Plan) -> None:
        request = Request()
        if self._output:
            file_format = self._format if self._format in FORMATS else None
            request = Request(
                destination=plan.destination(self._output, file_format, self._overwrite)
            )
        if self._format == "snapshots":
            preview_rows = PREVIEW_ROWS if self._output else None
            request = replace(request, cadence=self._cadence, preview_rows=preview_rows)
            for snapshot in _snapshots(plan.events(request, {})):
                _print(_as_json(snapshot))
        elif self._output:
            self._write(plan.events(request, {}))
        elif self._format == "table" or (self._format is None and sys.stdout.isatty()):
            from hop.cli.live import watch

            watch(plan.events(Request(self._cadence, preview_rows=PREVIEW_ROWS), {}))
        else:
            (exact,) = _snapshots(plan.events(request, {}))
            text = io.BytesIO()
            FORMATS[self._format or "csv"].write([exact.values], text)
            _print(text.getvalue())

    def show_lines(self, plan: Plan) -> None:
        """As `show`, but text is the default, and it need not fit in memory."""
        if self._output or self._format not in (None, "text"):
            self._format = self._format or "text"
            self.show(plan)
            return
        with contextlib.closing(Scratch()) as scratch:
            for path in plan.write(scratch.path / "lines", "text").table["path"]:
                with open(path, "rb") as part:
                    while lines := part.readlines(1 << 20):
                        _print(b"".join(lines))

    def _write(self, events: Events) -> None:
        if sys.stderr.isatty():
            from hop.cli.live import watch_writing

            watch_writing(events)
        else:
            list(_snapshots(events))


def _snapshots(events: Events) -> Iterator[Snapshot]:
    with contextlib.closing(events):
        yield from (event for event in events if isinstance(event, Snapshot))


def _as_json(snapshot: Snapshot) -> bytes:
    fields = {
        "progress": snapshot.progress,
        "kind": snapshot.kind,
        "elapsed": round(snapshot.elapsed, 3),
        "rows": dicts(snapshot.table),
        "notes": snapshot.notes,
        "counters": dict(snapshot.counters),
    }
    return f"{to_json(fields)}\n".encode()


def _print(data: bytes) -> None:
    if sys.stdout.isatty():
        data = printable(data.decode(errors="backslashreplace"), keep="\n\t").encode()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
