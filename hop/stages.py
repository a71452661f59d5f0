"""Grouping a plan's operations into stages, each of which is one MapReduce job."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from hop.batches import Frame
from hop.expressions import planning
from hop.operations import KEY_AND_VALUE, Aggregation, MapReduce, Operation, Sort, Top
from hop.steps import Filter, Step, Steps


@dataclass
class Stage:
    before: list[Step] = field(default_factory=list)
    """Run by the mappers."""
    shuffle: Aggregation | MapReduce | Sort | None = None
    after: list[Step] = field(default_factory=list)
    """Run by the reducers."""
    top: Top | None = None
    """Taken by each reducer, and again by the client."""
    tail: list[Step | Sort | Top] = field(default_factory=list)
    """Run by the client, on a result that it holds anyway."""

    @property
    def ends_in_client(self) -> bool:
        return bool(self.top or self.tail)

    @property
    def estimable(self) -> tuple[str, ...]:
        """The result's columns that can have bars."""
        if not isinstance(self.shuffle, Aggregation):
            return ()
        totals = tuple(self.shuffle.totals)
        steps = [step for step in (*self.after, *self.tail) if isinstance(step, Step)]
        return totals if all(step.keeps(totals) for step in steps) else ()

    @property
    def operations(self) -> list[Operation]:
        everything = [*self.before, self.shuffle, *self.after, self.top, *self.tail]
        return [operation for operation in everything if operation is not None]

    def finish(self, table: pl.DataFrame) -> pl.DataFrame | None:
        """The client's part. None if no rows are left."""
        for operation in [self.top, *self.tail] if self.top else self.tail:
            if not isinstance(operation, Step):
                with planning("sort"):
                    table = operation.apply(table)
            elif (stepped := Steps([operation])(Frame(table))) is not None:
                table = stepped
            else:
                return None
        return table


def schema_after(operations: Sequence[Operation], schema: pl.Schema | None) -> pl.Schema | None:
    for operation in operations:
        schema = operation.schema_after(schema)
    return schema


def blank_table(operations: Sequence[Operation], schema: pl.Schema | None) -> pl.DataFrame:
    """An empty result, with as much of its schema as can be known."""
    if (known := schema_after(operations, schema)) is not None:
        return pl.DataFrame(schema=known)
    for operation in reversed(operations):
        match operation:
            case Aggregation(totals=totals):
                keys = dict.fromkeys(operation.key_names, pl.Null)
                return pl.DataFrame(schema=keys | dict.fromkeys(totals, pl.Int64))
            case MapReduce():
                return pl.DataFrame(schema=dict.fromkeys(KEY_AND_VALUE, pl.Null))
            case Step() if not isinstance(operation, Filter):
                break
    return pl.DataFrame()


def to_stages(operations: Sequence[Operation], returns_table: bool) -> list[Stage]:
    stages = [stage := Stage()]
    for at, operation in enumerate(operations):
        regrouped = any(isinstance(later, Aggregation | MapReduce) for later in operations[at:])
        match operation:
            case Step() | Sort() | Top() if stage.ends_in_client:
                stage.tail.append(operation)
            case Step():
                (stage.after if stage.shuffle else stage.before).append(operation)
            case Top():
                stage.top = operation
            case Sort() if stage.shuffle and returns_table and not regrouped:
                stage.tail.append(operation)
            case _:
                # Ranges need one type of key, which only all of a function's output can settle.
                unsettled = isinstance(operation, Sort) and any(
                    step.calls_python and step.schema_after(None) is None for step in stage.before
                )
                if stage.shuffle or stage.ends_in_client or unsettled:
                    stages.append(stage := Stage())
                stage.shuffle = operation
    return stages
