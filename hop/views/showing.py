"""`Plan.show`: the view that suits where Python is running."""

import sys
from dataclasses import replace
from typing import Protocol

from hop.execution import Events
from hop.snapshot import Snapshot


class View(Protocol):
    @property
    def latest(self) -> Snapshot | None: ...

    def follow(self, events: Events) -> None: ...

    def leave(self, last: Snapshot) -> None: ...


def show(events: Events) -> Snapshot:
    view = _view()
    try:
        view.follow(events)
    except KeyboardInterrupt:
        if view.latest is None:
            raise
    last = view.latest
    assert last
    if not last.is_last:
        last = replace(last, stop_reason="interrupt")
    view.leave(last)
    return last


def _view() -> View:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        from hop.views.notebook import NotebookView

        return NotebookView()
    from hop.views.terminal import TerminalView

    return TerminalView()
