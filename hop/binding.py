"""Checking a plan against the columns that its input turns out to have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from hop.operations import Operation
from hop.sources.dataset import Dataset
from hop.stages import schema_after
from spill.errors import HopError


@dataclass(frozen=True)
class Deferred:
    """Operations that cannot be chosen until the columns are known, as with SQL."""

    name: str
    text: str
    build: Callable[[pl.Schema | None], Sequence[Operation]] = field(compare=False)

    def schema_after(self, schema: pl.Schema | None) -> pl.Schema | None:
        return None if schema is None else schema_after(self.build(schema), schema)


def bind(
    plan: Sequence[Operation | Deferred], dataset: Dataset | None
) -> tuple[list[Operation], pl.Schema | None]:
    """The operations, and the schema of their result."""
    try:
        operations: list[Operation] = []
        schema = dataset.schema if dataset else None
        for item in plan:
            more = item.build(schema) if isinstance(item, Deferred) else [item]
            operations += more
            schema = schema_after(more, schema)
        return operations, schema
    except HopError as error:
        if dataset is None:
            raise
        if dataset.look_further():
            return bind(plan, dataset)
        raise HopError("\n".join([str(error), *dataset.hints(str(error))])) from error.__cause__
