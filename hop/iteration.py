"""`iterate`: each round is a plan of its own, on state that the reducers hold."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from hop.binding import Binder
from hop.chain import Place, Yielding
from hop.engine import Job
from hop.errors import USER_FAULTS, FunctionError, brief
from hop.estimate.sampling import Sampling
from hop.flow import Flow
from hop.joins.buckets import Updater
from hop.output import Gauge, Holding, Output
from hop.pushdown import push_down
from hop.recipe import Branching, Cache, Ingredient, Iterate, Join, Recipe, Union
from hop.runner import Runner
from hop.session import lent
from hop.sources.dataset import Joined, Split
from hop.sources.held import NO_SAMPLE, Held
from hop.steps import Select
from spill.errors import HopError

ROUNDS = "hop.rounds"


@dataclass
class Loop:
    binder: Binder
    after_round: Callable[[float], Yielding[None]]
    """Gets the share of the rounds that is done."""

    def __call__(
        self, runner: Runner, flow: Flow, iterate: Iterate, place: Place
    ) -> Yielding[Held]:
        state, _table = yield from runner.settle(flow, place)
        if iterate.key:
            state = yield from _keyed(runner, Flow.of(state), iterate, state.schema)
        changes, invariants = state, _Invariants()
        first_label = next(runner.labels)
        for number in itertools.count(1):
            state.is_lasting = changes.is_lasting = True
            if state.schema is None or changes.rows == 0:
                break
            previous, given = state, [state, changes] if iterate.key else [state]
            recipe = invariants.cached(_next_round(runner, iterate, given))
            with runner.in_round(place, first_label) as branch:
                flow = yield from runner.flow(push_down(self.binder.bind(recipe)), branch)
                if iterate.key:
                    changes = yield from _keyed(runner, flow, iterate, state.schema)
                    state = yield from _updated(runner, state, changes)
                else:
                    state, _table = yield from runner.settle(flow, branch)
            runner.accounts.counters[ROUNDS] += 1
            runner.known[place] = Flow.of(state)
            if number == iterate.rounds or _has_converged(runner, iterate, previous, state):
                break
            yield from self.after_round(number / (iterate.rounds or number + 10))
        return state


def _next_round(runner: Runner, iterate: Iterate, states: list[Held]) -> Recipe:
    recipe = _call(runner, "step", iterate.step, *map(Recipe, states))
    if not isinstance(recipe, Recipe):
        raise HopError(f"iterate's step must return a plan, not {brief(recipe)}")
    return recipe


def _has_converged(runner: Runner, iterate: Iterate, previous: Held, state: Held) -> bool:
    states = Recipe(previous), Recipe(state)
    return bool(iterate.converged and _call(runner, "converged", iterate.converged, *states))


def _call(runner: Runner, role: str, function: Callable[..., Any], *states: Recipe) -> Any:
    """A plan that the function runs gets the workers that hold the state."""
    settings = replace(runner.engine.settings, checkpoint=None, ui=False, report=None)
    try:
        with lent(runner.engine.tracker, settings):
            return function(*states)
    except HopError:
        raise
    except USER_FAULTS as error:
        raise FunctionError.of(f"the {role} function", error) from error


def _keyed(
    runner: Runner, flow: Flow, iterate: Iterate, schema: pl.Schema | None
) -> Yielding[Held]:
    """The rows hashed by the key, under the state's schema."""
    if flow.schema is None:
        held, _table = yield from runner.settle(flow, ())
        if schema is None or not held.rows:
            return held
        flow = Flow.of(held)
    assert schema is not None and flow.schema is not None and iterate.key
    if {*flow.schema} != {*schema} or not {*iterate.key} <= {*schema}:
        raise HopError(
            f"with key={list(iterate.key)}, the state needs those columns and step must return the "
            f"state's, which are {schema.names()}. It returned {flow.schema.names()}"
        )
    for name, dtype in schema.items():
        if dtype.is_integer() and flow.schema[name].is_float():
            raise HopError(f"step makes {name!r} a float. Start it as one: the state has {dtype}")
    if flow.schema != schema:
        flow = flow.then(Select([pl.col(name).cast(dtype) for name, dtype in schema.items()]))
    held = yield from runner.hash(flow, iterate.key, (), Gauge())
    yield from runner.complete([held])
    return held


def _updated(runner: Runner, state: Held, changes: Held) -> Yielding[Held]:
    if not changes.rows:
        return state
    assert state.hashed_by and state.ticket and changes.ticket
    hashing = runner.hashing(state.hashed_by)
    split = Split(Joined([]), Sampling.none(0, NO_SAMPLE), upstream=(state.ticket, changes.ticket))
    reducer = partial(Updater, state.job, changes.job, hashing)
    job = Job(split, [], hashing.partitions, hashing, reducer, Output(sink=Holding()))
    held = runner.start(replace(job, label=next(runner.labels)), Flow.of(state), state.schema)
    yield from runner.complete([held])
    held.hashed_by, held.size = state.hashed_by, state.size
    return held


@dataclass
class _Invariants:
    """Caches the sides of joins and unions that are the same in every round."""

    _caches: dict[tuple[int, ...], tuple[Recipe, Cache]] = field(default_factory=dict)

    def cached(self, recipe: Recipe) -> Recipe:
        earlier, self._caches = self._caches, {}
        return self._within(recipe, earlier)

    def _within(
        self, recipe: Recipe, earlier: dict[tuple[int, ...], tuple[Recipe, Cache]]
    ) -> Recipe:
        def side(each: Recipe) -> Recipe:
            if _varies(each):
                return self._within(each, earlier)
            if each.operations and isinstance(each.operations[-1], Cache):
                return each
            name = tuple(map(id, (each.input, *each.operations)))
            self._caches.setdefault(name, earlier.get(name, (each, Cache())))
            return each.then(self._caches[name][1])

        done = Recipe(recipe.input)
        for operation in recipe.operations:
            replacement: Ingredient = operation
            if isinstance(operation, Branching) and _varies(done.then(operation)):
                if isinstance(operation, Join | Union):
                    replacement = replace(operation, others=tuple(map(side, operation.others)))
                done = done if _varies(done) else side(done)
            done = done.then(replacement)
        return done


def _varies(recipe: Recipe) -> bool:
    return any(isinstance(each, Held) for each in recipe.inputs)
