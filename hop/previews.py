"""Early answers of a chain: the rest of the plan, run on what the first jobs hold so far."""

from dataclasses import replace

from hop.chain import Place, Yielding
from hop.checkpoint import Memo
from hop.flow import Flow
from hop.output import Sink
from hop.planner import Planner
from hop.recipe import Cache, Iterate
from hop.runner import Runner
from hop.sources.held import Held
from hop.stages import Stage


class NoPreview(Exception):
    """The plan needs an input that no job has begun to read, or its exact answer is at hand."""


class Preview(Runner):
    """It never waits for the real jobs, and keeps nothing."""

    def __init__(self, real: Runner) -> None:
        # A second try would see a later snapshot than the other partitions did.
        engine = replace(
            real.engine,
            settings=real.engine.settings.but(retries=0),
            watch=None,
            witness=None,
            previews=True,
        )
        super().__init__(engine, Memo(), False, self._give_way, _no_loop)
        self._real, self._was_reading = real, real.is_reading
        self.known = {at: flow for at, flow in real.known.items() if real.has_snapshots(flow)}
        self.join_partitions = real.join_partitions

    def planner(self, flow: Flow, stage: Stage, place: Place, sink: Sink) -> Yielding[Planner]:
        if not flow.dataset.is_result:
            raise NoPreview
        yield from self.complete(flow.dataset.reads)
        return (yield from super().planner(flow, stage, place, sink))

    def cache(self, flow: Flow, cache: Cache, place: Place) -> Yielding[Held]:
        held, _table = yield from self.settle(flow, place)
        return held

    def _give_way(self) -> Yielding[None]:
        self._real.poll()
        if self._was_reading and not self._real.is_reading:
            raise NoPreview
        yield from ()


def _no_loop(runner: Runner, flow: Flow, iterate: Iterate, place: Place) -> Yielding[Held]:
    raise NoPreview
