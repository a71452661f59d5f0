"""The web view of a run: served while it goes on, and saved as a report when it ends."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import replace

from hop.aggregates.aggregation import Aggregation
from hop.chain import Yielding
from hop.dashboard.board import MOST_ROWS, Board
from hop.dashboard.page import report_path, save_report
from hop.dashboard.serving import serving
from hop.execution import Events
from hop.recipe import Deferred
from hop.request import WATCHING, Request
from hop.runnable import Runnable
from hop.settings import Settings
from hop.snapshot import Snapshot
from hop.views.extras import check_extra
from hop.views.outline import title
from spill.errors import HopError

STOPPED = "dashboard"


def watched(
    execute: Callable[[Request], Events], plan: Runnable, request: Request, settings: Settings
) -> Events:
    """As `execute(request)`, which also checks what it can before the first event is asked for."""
    if settings.ui:
        check_extra("ui", "the dashboard", "starlette", "uvicorn")
    report = report_path(settings.report, plan.recipe.paths) if settings.report else None
    board = Board(title(plan.recipe), settings.confidence, plan.is_stream, request)
    events = execute(replace(_with_snapshots(request, plan), witness=board.activity))

    def followed() -> Events:
        with contextlib.ExitStack() as stack:
            if settings.ui:
                link = (request.afterwards or stack).enter_context(serving(board))
                print(f"hop: dashboard at {link}", file=sys.stderr, flush=True)
            if report:
                stack.callback(save_report, board, report)
            with board.running(), contextlib.closing(events):
                last = yield from _until_last(events, board)
        yield last

    return followed()


def _with_snapshots(request: Request, plan: Runnable) -> Request:
    if plan.is_stream or request.until:  # which have their own
        return request
    if request.destination is None:  # they are whole, as stopping returns one
        return replace(request, cadence=request.cadence or WATCHING, preview_rows=None)
    # Rows on their way to files are worth a look only if they converge.
    converges = any(isinstance(each, Aggregation | Deferred) for each in plan.recipe.operations)
    if converges and not request.cadence:
        return replace(request, cadence=WATCHING, preview_rows=MOST_ROWS)
    return request


def _until_last(events: Events, board: Board) -> Yielding[Snapshot]:
    for event in events:
        is_stopped = board.activity.is_stopped
        if isinstance(event, Snapshot) and event.is_last:
            if is_stopped and board.is_stream and event.stop_reason:
                event = replace(event, stop_reason=STOPPED, is_stream=True)
            board.show(event)
            return event
        board.show(event)
        if is_stopped and not board.is_stream:  # which ends by itself, with a last cut
            board.show(last := _kept(board))
            return last
        yield event
    raise AssertionError("a run ends with its last snapshot or with an error")


def _kept(board: Board) -> Snapshot:
    if board.is_writing:
        raise HopError("the run was cancelled from the dashboard, so nothing was written")
    if board.trail.latest is None:
        raise HopError("the run was cancelled from the dashboard, before its first answer")
    return replace(board.trail.latest, stop_reason=STOPPED)
