"""A plan in a few lines. Nothing is opened, and no password is shown."""

from collections.abc import Iterator

import polars as pl

from hop.explain import describe
from hop.expressions import spelt
from hop.recipe import Cache, Deferred, Ingredient, Iterate, Join, Recipe, Union
from hop.sources.dataset import Dataset, Input
from hop.views.wording import cell
from spill.errors import without_secrets


def outline(recipe: Recipe) -> list[str]:
    return [cell(line) for line in (_source(recipe.input), *map(_step, recipe.operations))]


def title(recipe: Recipe) -> str:
    """A query speaks for itself."""
    first, *steps = outline(recipe)
    is_query = bool(steps) and isinstance(recipe.operations[0], Deferred)
    return " → ".join(steps if is_query else [first, *steps])


def columns(schema: pl.Schema | None) -> str:
    if schema is None:
        return "known once it runs"
    return ", ".join(f"{cell(name)}: {cell(str(dtype))}" for name, dtype in schema.items())


def _source(source: Input) -> str:
    if isinstance(source, Dataset):
        return source.describe()
    verb = "follow" if getattr(source, "is_endless", False) else "read"
    if not source.paths:
        return f"{verb} {type(source).__name__.removesuffix('Input').lower()} source"
    first, *more = source.paths
    name = "standard input" if first == "-" else without_secrets(first)
    return f"{verb} {name}" + f" and {len(more):,} more" * bool(more)


def _step(step: Ingredient) -> str:
    match step:
        case Deferred():
            return without_secrets(" ".join(step.text.split()))
        case Join():
            keys = f" on {', '.join(map(spelt, step.left_on))}" if step.left_on else ""
            return f"{step.how} join{keys} with {''.join(_sides(step))}"
        case Union():
            return f"union with {', '.join(_sides(step))}"
        case Cache() | Iterate():
            return step.name
    return describe(step)


def _sides(step: Join | Union) -> Iterator[str]:
    return (f"({title(other)})" for other in step.others)
