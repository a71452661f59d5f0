"""A plan of piped jobs, whose `write` follows Hadoop's rules."""

import contextlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby

from hop.execution import Events
from hop.hadoop.part_folder import PartRules
from hop.plan import Plan
from hop.request import Request
from hop.runnable import PathLike
from hop.settings import Options
from hop.snapshot import Snapshot
from hop.stopping import Until
from hop.views.escaping import printable
from jobtracker.events import Cadence
from spill.errors import HopError
from spill.places import locate

_SHOWN_ROWS = 200


@dataclass(frozen=True, repr=False, eq=False)
class PipedPlan(Plan):
    rules: PartRules = field(default_factory=PartRules)
    cadence: Cadence | None = None
    """Of the snapshots to keep in the output folder."""
    retries: int | None = None

    def writing(
        self, path: PathLike, format: str | None, overwrite: bool, until: Until | None
    ) -> Request:
        if format not in (None, "text"):
            raise HopError(f"this job writes its own lines, so it cannot write {format}")
        folder = self.rules.folder(locate(path), overwrite, keeps_snapshots=bool(self.cadence))
        return Request(self.cadence, until, folder, _SHOWN_ROWS)

    def events(self, request: Request, settings: Options) -> Events:
        defaults: Options = {"retries": self.retries}
        return _with_counters(super().events(request, defaults | settings))


def _with_counters(events: Events) -> Events:
    """They are printed in Hadoop's layout, which people's tools read."""
    with contextlib.closing(events):
        for event in events:
            if isinstance(event, Snapshot) and (event.kind == "exact" or event.stop_reason):
                sys.stderr.write(_layout(event.counters))
            yield event


def _layout(counters: Mapping[str, int]) -> str:
    rows = sorted((*name.split(","), n) for name, n in counters.items() if name.count(",") == 1)
    lines = [f"Counters: {len(rows)}"] if rows else []
    for group, members in groupby(rows, lambda row: row[0]):
        lines.append(f"\t{printable(str(group))}")
        lines += (f"\t\t{printable(str(name))}={amount}" for _group, name, amount in members)
    return "".join(f"{line}\n" for line in lines)
