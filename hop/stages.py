"""A stage is the operations that one MapReduce job runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from hop.aggregates.aggregation import Aggregation
from hop.batches import Frame
from hop.columns import concat
from hop.estimate.table import Ranking
from hop.expressions import planning
from hop.operations import KEY_AND_VALUE, MapReduce, Operation, Piped, Shuffling, Sort, Top
from hop.steps import Filter, Step, Steps


@dataclass
class Stage:
    before: list[Step] = field(default_factory=list)
    """Run by the mappers."""
    shuffle: Shuffling | None = None
    after: list[Step] = field(default_factory=list)
    """Run by the reducers."""
    top: Top | None = None
    """Taken by each reducer, and again by the client."""
    tail: list[Step | Sort | Top] = field(default_factory=list)
    """Run by the client, on a result that it holds anyway."""
    _origins: dict[str, str] = field(default_factory=dict)
    """Each column of the result that has bars, and its name in the aggregation."""
    _ranking: Ranking | None = None

    @property
    def ends_in_client(self) -> bool:
        return bool(self.top or self.tail)

    @property
    def estimable(self) -> tuple[str, ...]:
        return tuple(self._origins)

    @property
    def ranking(self) -> Ranking | None:
        """The estimate that the top k goes by, if it goes by one."""
        return self._ranking if self._origins else None

    @property
    def key_names(self) -> list[str]:
        return self.shuffle.key_names if isinstance(self.shuffle, Aggregation) else []

    @property
    def why_not_estimable(self) -> str:
        if isinstance(self.shuffle, Aggregation) and self.shuffle.estimands:
            return "a step after agg reads or drops the estimates. Write ratios inside agg"
        return "only counts, sums, means and their ratios can be estimated"

    @property
    def operations(self) -> list[Operation]:
        everything = [*self.before, self.shuffle, *self.after, self.top, *self.tail]
        return [operation for operation in everything if operation is not None]

    def set_shuffle(self, shuffle: Shuffling) -> None:
        self.shuffle = shuffle
        if isinstance(shuffle, Aggregation):
            self._origins = {name: name for name in shuffle.estimands}

    def add_step(self, step: Step) -> None:
        if self._origins:
            step, renamed = step.carrying(list(self._origins))
            self._origins = {new: self._origins[old] for new, old in renamed.items()}
        (self.tail if self.ends_in_client else self.after if self.shuffle else self.before).append(
            step
        )

    def set_top(self, top: Top) -> None:
        self.top = top
        if top.sort and top.k and top.sort.by[0].meta.is_column():
            origin = self._origins.get(top.sort.by[0].meta.output_name())
            self._ranking = Ranking(origin, top.sort.descending[0]) if origin else None

    def finish(self, table: pl.DataFrame) -> pl.DataFrame | None:
        """The client's part. None if no rows are left."""
        for operation in [self.top, *self.tail] if self.top else self.tail:
            if isinstance(operation, Top):
                table = operation.apply(table)[operation.skip :]
            elif isinstance(operation, Sort):
                with planning("sort", operation.by):
                    table = operation.apply(table)
            elif stepped := list(Steps([operation])(Frame(table))):
                table = concat(stepped)
            else:
                return None
        return table


def schema_after(operations: Sequence[Operation], schema: pl.Schema | None) -> pl.Schema | None:
    for operation in operations:
        schema = operation.schema_after(schema)
    return schema


def blank_table(operations: Sequence[Operation], schema: pl.Schema | None) -> pl.DataFrame:
    """An empty result, with as much of its `schema` as can be known."""
    if schema is not None:
        return pl.DataFrame(schema=schema)
    for operation in reversed(operations):
        match operation:
            case Aggregation(formulas=formulas):
                return pl.DataFrame(
                    schema=dict.fromkeys([*operation.key_names, *formulas], pl.Null)
                )
            case MapReduce():
                return pl.DataFrame(schema=dict.fromkeys(KEY_AND_VALUE, pl.Null))
            case Step() if not isinstance(operation, Filter):
                break
    return pl.DataFrame()


def last_stage(operations: Sequence[object], returns_table: bool) -> tuple[int, Stage]:
    """The stage that ends a plan, and how many operations come before it."""
    start, stage = 0, Stage()
    for at, operation in enumerate(operations):
        match operation:
            case Step():
                stage.add_step(operation)
            case Sort() | Top() if stage.ends_in_client:
                stage.tail.append(operation)
            case Top():
                stage.set_top(operation)
            case Sort() if stage.shuffle and returns_table:
                stage.tail.append(operation)
            case Aggregation() | MapReduce() | Piped() | Sort():
                start, stage = at, Stage()
                stage.set_shuffle(operation)
            case _:
                start, stage = at + 1, Stage()
    return start, stage
