"""From the reducers' answers to the snapshots that a user sees, and to the decision to stop."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from hop.aggregates.aggregation import Aggregation
from hop.columns import reveal_objects
from hop.engine import Answer
from hop.estimate.sampling import FEWEST_SEEN
from hop.operations import Sort, Top
from hop.profile import Measure
from hop.snapshot import HIDDEN, NOTE, Kind, Snapshot, bar_columns
from hop.stages import Stage
from hop.stopping import Budget, Evidence, Until

_LARGEST_TIDIED = 100_000
_MOST_NOTES = 5


def table_of(stage: Stage, answer: Answer) -> pl.DataFrame | None:
    if (table := answer.table) is None:
        return None
    if not (stage.top and stage.top.sort) and table.height <= _LARGEST_TIDIED:
        # Groups come in no order. A table small enough to read should not jump about.
        keys = [key for key in stage.key_names if key in table and not table[key].dtype.is_nested()]
        if keys:
            table = Sort(list(map(pl.col, keys)), [False] * len(keys)).apply(table)
    return stage.finish(table)


@dataclass
class Accounts:
    """What the jobs of a run have added up to."""

    counters: Counter[str] = field(default_factory=Counter)
    notes: dict[str, None] = field(default_factory=dict)
    measures: list[Measure] = field(default_factory=list)
    bytes_read: dict[int, float] = field(default_factory=dict)
    """Of the plan's own inputs, by job."""

    def add(self, answer: Answer) -> None:
        self.counters.update(answer.cut.counters)
        self.notes |= dict.fromkeys(answer.notes)
        self.measures += answer.measures


@dataclass(frozen=True)
class Answers:
    """For the last stage of a plan."""

    stage: Stage
    blank: pl.DataFrame
    until: Until | None
    earlier: Accounts
    start: float = 0.0
    """The progress of the whole plan when this stage began."""

    def overall(self, share: float) -> float:
        return self.start + share * (1 - self.start)

    def snapshot(self, answer: Answer, elapsed: float) -> Snapshot:
        stage = self.stage
        table = table_of(stage, answer)
        why = answer.why_no_bars if stage.estimable else stage.why_not_estimable
        kind: Kind = "exact" if answer.is_exact else "so_far" if why else "estimate"
        table = _with_bars(self.blank if table is None else table, stage.estimable, kind)
        snapshot = self.stamped(answer, table, kind, elapsed)
        notes = list(snapshot.notes)
        if kind == "so_far":
            notes.append(f"no error bars: {why}. These are the values seen so far")
        elif kind == "estimate":
            notes += self._caveats(table)
        snapshot = replace(snapshot, notes=tuple(notes), estimable=stage.estimable)
        if self.until and kind != "exact":
            snapshot = _judged(self.until, Evidence(snapshot, stage, answer.table), answer)
        return replace(snapshot, table=reveal_objects(table.drop(HIDDEN, strict=False)))

    def stamped(self, answer: Answer, table: pl.DataFrame, kind: Kind, elapsed: float) -> Snapshot:
        counters = self.earlier.counters.copy()
        counters.update(answer.cut.counters)
        notes = [name for name in sorted(counters) if name.startswith(NOTE)]
        for note in notes:
            del counters[note]
        progress = 1.0 if answer.is_exact else self.overall(answer.cut.progress)
        shown = tuple(note.removeprefix(NOTE) for note in notes[:_MOST_NOTES])
        shown += tuple(self.earlier.notes | dict.fromkeys(answer.notes))
        measures = (*self.earlier.measures, *answer.measures)
        snapshot = Snapshot(table, progress, kind, shown, elapsed, dict(counters))
        stage, keys = self.stage, tuple(self.stage.key_names)
        is_ordered = not keys or any(isinstance(op, Sort | Top) for op in stage.operations)
        return replace(snapshot, measures=measures, keys=keys, is_ordered=is_ordered)

    def _caveats(self, table: pl.DataFrame) -> list[str]:
        stage, notes = self.stage, []
        if any(table[bar_columns(name)[0]].has_nulls() for name in stage.estimable):
            notes.append(
                f"a cell has no bar until its key is in {FEWEST_SEEN} tasks, with values that vary"
            )
        assert isinstance(stage.shuffle, Aggregation)
        formulas = stage.shuffle.formulas
        if unscaled := [
            n for n, each in formulas.items() if each.parts and not each.estimand and n in table
        ]:
            notes.append(f"values seen so far, not estimates: {', '.join(unscaled)}")
        return notes


def _judged(until: Until, evidence: Evidence, answer: Answer) -> Snapshot:
    obstacles = [(rule.name, rule.obstacle(evidence)) for rule in until.rules]
    fired = [name for name, obstacle in obstacles if obstacle is None]
    fired += [Budget.name] * answer.cut.final  # nothing else ends a job short of the exact answer
    notes = (*evidence.snapshot.notes, *(obstacle for _name, obstacle in obstacles if obstacle))
    return replace(evidence.snapshot, notes=notes, stop_reason=next(iter(fired), None))


def _with_bars(table: pl.DataFrame, estimable: Sequence[str], kind: Kind) -> pl.DataFrame:
    """Each estimable column followed by its bar, which is null if the reducers gave none."""
    bars = {name for column in estimable for name in bar_columns(column)}
    columns = []
    for column in table:
        columns += [column] * (column.name not in bars)
        if column.name in estimable:
            missing = column if kind == "exact" else column.clear(table.height)
            columns += (
                table.get_column(name, default=missing).alias(name)
                for name in bar_columns(column.name)
            )
    return pl.DataFrame(columns)
