"""The start and the end of a run on a stream."""

import contextlib
import math
import time
from dataclasses import replace

import polars as pl

from hop.chain import Yielding
from hop.checkpoint import checkpoint_folder, open_checkpoint
from hop.clock import Clock
from hop.engine import Engine
from hop.publish import check_apart
from hop.recipe import Recipe
from hop.request import Request
from hop.session import current_tracker, resolve
from hop.settings import Options, stream_defaults
from hop.snapshot import Snapshot
from hop.sources.files import STDIN
from hop.stopping import Deadline, Until
from hop.streams.input import StreamInput
from hop.streams.run import StreamRun
from hop.streams.saving import Saver
from hop.streams.sinks import Delivery
from spill.errors import HopError

_USUAL_PERIOD = 0.5


def execute_stream(
    recipe: Recipe, stream: StreamInput, request: Request, options: Options
) -> Yielding[None]:
    settings, tracking = resolve(options if current_tracker() else stream_defaults(options))
    deadline = _deadline(request, stream)
    if settings.mode == "blocking" or (request.cadence and request.cadence.share):
        raise HopError("a stream has no end, so it cannot be blocking, and every= must be seconds")
    checkpoint = checkpoint_folder(settings, recipe.paths, None)
    if request.target and request.target.folder:
        check_apart(request.target.folder, recipe.paths)
    period = (request.cadence and request.cadence.seconds) or _USUAL_PERIOD

    def events() -> Yielding[None]:
        clock, closed = Clock(time.monotonic()), list[pl.DataFrame]()
        with (
            tracking as tracker,
            request.witness.attending(tracker) if request.witness else contextlib.nullcontext(),
            tracker.pool.scratch.subfolder() as scratch,
            open_checkpoint(checkpoint, [stream, *recipe.operations], [], tracker.pool) as memo,
        ):
            saver = Saver((memo.folder or scratch) / "stream", is_durable=bool(checkpoint))
            target, resumes = request.target, saver.manifest.chunks > 0
            engine, timing = (
                Engine(tracker, settings, witness=request.witness),
                (clock, period, deadline),
            )
            run = StreamRun(engine, recipe, stream, saver, memo, scratch, *timing)
            with (
                target.open(resumes) if target else contextlib.nullcontext() as sink,
                contextlib.closing(run.deliveries()) as deliveries,
            ):
                for delivery in deliveries:
                    last = delivery.snapshot
                    if sink:
                        sink(delivery)
                    elif not request.cadence:
                        last = _with_earlier(closed, delivery)
                    if last.kind != "exact" and not last.stop_reason:
                        yield last
        yield last

    return events()


def _deadline(request: Request, stream: StreamInput) -> float:
    if request.until is None:
        if not (request.cadence or request.target or stream.uri == STDIN):
            raise HopError("a stream has no last answer. Use snapshots, write, or a deadline")
        return math.inf
    if not isinstance(request.until, Until) or request.until.find(Deadline) != [
        *request.until.rules
    ]:
        raise HopError("the only stop rule for a stream is deadline")
    return min(rule.seconds for rule in request.until.find(Deadline))


def _with_earlier(closed: list[pl.DataFrame], delivery: Delivery) -> Snapshot:
    """For a caller who sees only the last snapshot, that has the rows that closed before it too."""
    snapshot = delivery.snapshot
    if snapshot.kind == "exact" or snapshot.stop_reason:
        return replace(snapshot, table=pl.concat([*closed, snapshot.table], how="diagonal_relaxed"))
    if delivery.rows is not None and delivery.number is not None:
        closed.append(snapshot.table.head(delivery.rows.height))
    return snapshot
