"""What a plan would run, worked out as a run does but with no job started."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby

import polars as pl

from hop.aggregates.aggregation import Aggregation
from hop.binding import Node
from hop.chain import Chain, Place, Yielding, drained
from hop.expressions import spelt
from hop.flow import Flow
from hop.joins.broadcast import Lookup
from hop.memory import Memory
from hop.operations import Operation, Piped, Shuffling, Sort, Top
from hop.recipe import Cache, Iterate, Join
from hop.sources.dataset import Dataset
from hop.sources.held import NO_SAMPLE, Held
from hop.sources.items import Items
from hop.sources.layout import Grain
from hop.stages import Stage, last_stage
from hop.steps import Step


@dataclass(frozen=True)
class _Job:
    job: int
    read: str
    columns: list[str] | None
    """That are read. Others are skipped."""
    pushed_filters: list[str]
    """That skip whole files or row groups."""
    map: list[str]
    shuffle: str | None
    reduce: list[str]
    output: str


def explain(node: Node, memory: Memory, as_json: bool) -> str:
    explainer = _Explainer(memory)
    no_bars = drained(explainer.explain(node))
    if as_json:
        jobs = list(map(asdict, explainer.jobs))
        return json.dumps({"jobs": jobs, "bars": no_bars is None, "why_no_bars": no_bars}, indent=2)
    lines = []
    for job in explainer.jobs:
        columns = [", ".join(job.columns)] if job.columns else []
        rows = {
            "read": [job.read],
            "columns": columns,
            "pushed": job.pushed_filters,
            "map": job.map,
        }
        rows |= {"shuffle": [job.shuffle or "none"], "reduce": job.reduce, "output": [job.output]}
        lines += [f"job {job.job}", *(f"  {k:<8} {v}" for k, some in rows.items() for v in some)]
    return "\n".join([*lines, f"no error bars: {no_bars}" if no_bars else "error bars: yes"])


class _Explainer(Chain):
    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self.jobs: list[_Job] = []

    def explain(self, node: Node) -> Yielding[str | None]:
        """Why there would be no error bars, if there would not."""
        flow, stage = yield from self.stage(node, *last_stage(node.operations, returns_table=True))
        later: list[Operation | None] = [stage.top, *stage.tail]
        output = ", then ".join(["the client", *(describe(each) for each in later if each)])
        self._add(flow, describe(stage.shuffle) if stage.shuffle else None, output, None, stage)
        if not stage.estimable:
            return stage.why_not_estimable
        if flow.dataset.is_result:
            return NO_SAMPLE
        if flow.dataset.reads or flow.dataset.calls_python:
            return None
        sampling = flow.dataset.split(
            Grain(seed=0, slow_rows=any(s.calls_python for s in flow.steps))
        ).sampling
        return sampling.why_no_bars(sampling.units)

    def hold(self, flow: Flow, shuffle: Shuffling, place: Place) -> Yielding[Held]:
        yield from ()
        return self._add(flow, describe(shuffle), "held", shuffle.schema_after(flow.schema))

    def hash(self, flow: Flow, keys: Sequence[str], place: Place) -> Yielding[Held]:
        yield from ()
        return self._add(flow, "by the hash of the join's key", "held", flow.schema)

    def settle(
        self, flow: Flow, place: Place, few_bytes: int = 0
    ) -> Yielding[tuple[Held, pl.DataFrame | None]]:
        yield from ()
        if not few_bytes:
            return self._add(flow, None, "held", flow.schema), None
        output = f"broadcast if under {few_bytes >> 20}MB, or else the join is partitioned"
        return self._add(flow, None, output, flow.schema), pl.DataFrame(schema=flow.schema)

    def top(self, flow: Flow, top: Top, place: Place) -> Yielding[Items]:
        yield from ()
        self._add(flow, None, f"the client, then {describe(top)}", flow.schema)
        return Items(pl.DataFrame(schema=flow.schema), is_result=True)

    def cache(self, flow: Flow, cache: Cache, place: Place) -> Yielding[Held]:
        yield from ()
        return self._add(flow, None, "cached", flow.schema)

    def iterate(self, flow: Flow, iterate: Iterate, place: Place) -> Yielding[Held]:
        yield from ()
        kind = f"delta rounds by {', '.join(iterate.key)}" if iterate.key else "bulk rounds"
        limit = f", at most {iterate.rounds}" if iterate.rounds else ""
        return self._add(flow, None, f"the state of {kind}{limit}, each planned in its turn", None)

    def estimated_bytes(self, flow: Flow) -> int | None:
        has_join = any(isinstance(step, Lookup) for step in flow.steps)  # whose table is not made
        return None if has_join else flow.estimated_bytes()

    def join_untyped(self, left: Flow, right: Flow, join: Join, place: Place) -> Yielding[Flow]:
        yield from ()
        read = f"{left.dataset.describe()} and {right.dataset.describe()}"
        note = f"{join.how} join of {read}, whose strategy is chosen once their columns are known"
        return Flow.of(_Noted(note))

    def _add(
        self,
        flow: Flow,
        shuffle: str | None,
        output: str,
        schema: pl.Schema | None,
        stage: Stage | None = None,
    ) -> Held:
        dataset: Dataset = flow.dataset
        columns = dataset.schema.names() if dataset.schema and dataset.files else None
        steps = [text for text, _same in groupby(step.describe() for step in flow.steps)]
        after = [step.describe() for step in stage.after] if stage else []
        number, filters = len(self.jobs) + 1, list(map(spelt, dataset.pushed_filters))
        self.jobs.append(
            _Job(number, dataset.describe(), columns, filters, steps, shuffle, after, output)
        )
        return Held(None, number, 1, schema, 0)


class _Noted(Held):
    def __init__(self, note: str) -> None:
        super().__init__(None, 0, 1, None, 0)
        self._note = note

    def describe(self) -> str:
        return self._note


def describe(operation: Operation) -> str:
    match operation:
        case Step() | Piped():
            return operation.describe()
        case Aggregation():
            keys = f" by {', '.join(operation.key_names)}" if operation.keys else ""
            return f"aggregate {', '.join(operation.formulas) or 'distinct rows'}{keys}"
        case Sort():
            return f"sort by {', '.join(map(spelt, operation.by))}"
        case Top(k, sort):
            return f"top {k} of a {describe(sort)}" if sort else f"first {k}"
    return "map_reduce" + " with a combiner" * bool(operation.combiner)
