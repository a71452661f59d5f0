"""A run's jobs: which reads which, how far each is, and what its steps have done."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hop.engine import Job
from hop.joins.broadcast import Lookup
from hop.output import Gauge, ToClient
from hop.profile import Measure, measures
from jobtracker.events import Cut
from tasktracker.messages import Delivered, Extract, Extracted


def highest(one: Mapping[str, int], other: Mapping[str, int]) -> dict[str, int]:
    return {**one, **{name: max(count, one.get(name, count)) for name, count in other.items()}}


@dataclass
class Trace:
    """Of one job. It keeps no part of it, as a job lasts while something refers to its ticket."""

    label: int | None = None
    """None for a trial, a preview or another run's job."""
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    size: int = 0
    partitions: int = 1
    reads: set[int] = field(default_factory=set)
    reads_held: bool = False
    goes_to_client: bool = False
    is_endless: bool = False
    epoch: int = 0
    delivered: float = 0.0
    committed: float = 0.0
    reduced: float = 0.0
    is_done: bool = False
    last_cut: int | None = None
    partitions_done: int = 0
    counters: Counter[str] = field(default_factory=Counter)
    cut_counters: dict[str, int] = field(default_factory=dict)

    def start(self, epoch: int) -> None:
        if epoch != self.epoch:
            self.epoch, self.counters, self.last_cut = epoch, Counter(), None
            self.delivered = self.committed = self.partitions_done = 0

    def hear(self, news: Delivered | Extract | Extracted | Cut) -> None:
        match news:
            case Delivered():
                self.delivered += news.share
                self.counters.update(news.counters)
            case Extract(final=True):
                self.last_cut = news.cut
            case Extracted() if news.cut == self.last_cut:
                self.partitions_done += 1
            case Cut():
                self.reduced, self.is_done = news.progress, news.final
                self.cut_counters = news.counters

    @property
    def totals(self) -> dict[str, int]:
        """A cut lags, but has the reducers' counters and those from before a restart."""
        return highest(self.cut_counters, self.counters)

    def phases(self, waiting: int) -> dict[str, float]:
        """`waiting` tasks are mapped but not delivered."""
        shuffled = max(self.delivered, self.committed)
        mapped = shuffled + waiting * self.delivered / max(1, self.counters["hop.tasks"])
        reduced = max(self.reduced, self.partitions_done / self.partitions)
        shares = {"map": mapped, "shuffle": shuffled, "reduce": reduced}
        return {name: 1.0 if self.is_done else min(1.0, share) for name, share in shares.items()}


class Graph:
    def __init__(self) -> None:
        self.traces: dict[int, Trace] = {}
        """Of the jobs that the JobTracker has, by their numbers there."""
        self.nodes: dict[int, Trace] = {}
        """By label. A loop's round or a second pass takes the place of the one before."""

    def label_of(self, number: int) -> int | None:
        return self.traces[number].label if number in self.traces else None

    def add(self, number: int, job: Job) -> None:
        trace = self.traces.setdefault(number, Trace())
        trace.is_endless = job.fed_from is not None
        finite = [label for label, node in self.nodes.items() if not node.is_endless]
        if not (label := max(finite, default=0) + 1 if trace.is_endless else job.label):
            return
        trace.label, trace.size, trace.partitions = label, job.size, job.partitions
        trace.before = [step.name for step in job.steps]
        is_measured = job.output.steps.side == "reduce"
        trace.after = [step.name for step in job.output.steps.steps if is_measured]
        trace.reads_held, sink = bool(job.split.upstream), job.output.sink
        trace.goes_to_client = isinstance(sink, ToClient) or (
            isinstance(sink, Gauge) and sink.few_bytes > 0
        )
        trace.reads = self.nodes[label].reads if label in self.nodes else self._sources(job, label)
        self.nodes[label] = trace

    def jobs(
        self, waiting: Counter[int | None], final: Sequence[Measure]
    ) -> Iterator[dict[str, Any]]:
        """The `final` measures, once there are some, have every round of a loop."""
        for label, node in sorted(self.nodes.items()):
            phases, totals = node.phases(waiting[label]), node.totals
            size = None if node.reads_held else round(node.size * phases["shuffle"])
            done = [measure for measure in final if measure.job == label]
            steps = _steps(done or measures(label, node.before, node.after, size, totals))
            yield {
                "label": label,
                "reads": sorted(node.reads),
                "done": node.is_done,
                "tasks": totals.get("hop.tasks", 0),
                "rounds": sum(measure.position == 0 for measure in done),
                "phases": None if node.is_endless else phases,
                "steps": list(_fused(steps)),
            }

    def _sources(self, job: Job, label: int) -> set[int]:
        """A table that comes through the client names no job, but is the last one left unread."""
        held = {self.label_of(ticket.number) for ticket in job.split.upstream}
        read = held.union(*(node.reads for node in self.nodes.values()))
        unread = [at for at, node in self.nodes.items() if node.goes_to_client and at not in read]
        tables = sum(isinstance(step, Lookup) for step in job.steps)
        tops = [at for at in unread[-1:] if self.nodes[at].before[-1:] == ["top"]]
        return {at for at in (*held, *tops, *unread[::-1][:tables]) if at and at < label}


def _steps(all_measures: Sequence[Measure]) -> list[dict[str, Any]]:
    steps: dict[int, dict[str, Any]] = {}
    for measure in all_measures:
        step = steps.setdefault(measure.position, {"name": measure.step})
        for unit in ("rows", "bytes", "seconds"):
            if (amount := getattr(measure, unit)) is not None:
                step[unit] = step.get(unit, 0) + amount
    return list(steps.values())


def _fused(steps: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Steps that ran as one query have only the last one's figures, so are shown as one."""
    unmeasured: list[dict[str, Any]] = []
    for step in steps:
        if len(step) == 1:
            unmeasured.append(step)
        elif "rows" in step:
            names = dict.fromkeys(each["name"] for each in (*unmeasured, step))
            yield step | {"name": " + ".join(names)}
            unmeasured = []
        else:
            yield from (*unmeasured, step)
            unmeasured = []
    yield from unmeasured
