"""Plans: lazy, immutable descriptions of a result."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from hop.aggregates import Count
from hop.columns import reveal_objects
from hop.errors import brief, check_callable, check_count
from hop.execution import Events, Request, execute
from hop.expressions import Columns, planning, row_expressions
from hop.operations import Aggregation, MapReduce, Operation, Sort, Top
from hop.publish import Destination
from hop.settings import Options
from hop.snapshot import Snapshot, bar_columns
from hop.sources.dataset import Input
from hop.sources.items import Items
from hop.sources.lines import BYTES, LINE, TextFormat
from hop.sources.streams import COMPRESSIONS
from hop.sources.text import TextInput
from hop.steps import Filter, FlatMap, Map, MapBatches, Select, WithColumns
from hop.words import Words
from jobtracker.events import Cadence
from spill.errors import HopError

PathLike = str | os.PathLike[str]
Function = Callable[..., Any]
Schema = Mapping[str, Any]


def read_text(
    paths: PathLike | Iterable[PathLike],
    *more: PathLike,
    encoding: str | None = None,
    compression: str | None = None,
    file_column: str | None = None,
) -> Plan:
    """The lines of files, folders and patterns, in a column `line`. "-" is standard input.

    Text is UTF-8 unless `encoding` says otherwise, and bytes that are not become escapes such as
    `\\xe9`. With `encoding="bytes"` lines stay bytes. A file's suffix tells its compression, unless
    `compression` does. `file_column` names a column for each line's file.
    """
    given = [paths] if isinstance(paths, str) or not isinstance(paths, Iterable) else list(paths)
    given += more
    if not given or not all(isinstance(path, str | os.PathLike) and path for path in given):
        raise HopError(f"read_text takes one or more paths, not {brief(paths)}")
    try:
        "".encode("utf-8" if encoding in (None, BYTES) else str(encoding))
    except LookupError:
        raise HopError(
            f"there is no encoding {encoding!r}. Try latin-1, cp1252 or utf-16"
        ) from None
    if compression not in (None, *COMPRESSIONS):
        raise HopError(f"compression must be one of {', '.join(COMPRESSIONS)}, not {compression!r}")
    if file_column == LINE:
        raise HopError(f"file_column needs a name other than {LINE!r}")
    names = [os.path.expanduser(path) for path in given]
    return Plan.of(TextInput(names, TextFormat(encoding, compression, file_column)))


def from_items(items: Iterable[Any] | pl.DataFrame) -> Plan:
    """Rows from memory. Dicts give their keys as columns, and other items a column `value`."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise HopError(f"from_items takes a list of items or a DataFrame, not {brief(items)}")
    return Plan.of(Items(items if isinstance(items, pl.DataFrame) else list(items)))


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """Each method that adds a step returns a new plan. Nothing is read until it runs."""

    _input: Input
    _operations: tuple[Operation, ...]
    _schema: pl.Schema | None

    @classmethod
    def of(cls, source: Input) -> Plan:
        return cls(source, (), source.schema)

    # Row steps

    def filter(self, *predicates: Columns) -> Plan:
        """Keep the rows for which every expression is true."""
        return self._then(Filter(row_expressions("filter", predicates)))

    def select(self, *columns: Columns, **named: Any) -> Plan:
        return self._then(Select(row_expressions("select", columns, named)))

    def with_columns(self, *columns: Columns, **named: Any) -> Plan:
        return self._then(WithColumns(row_expressions("with_columns", columns, named)))

    def map(
        self, function: Function, *, setup: Function | None = None, schema: Schema | None = None
    ) -> Plan:
        """Replace each record with `function(record)`. A dict is a row, else a column `value`.

        `setup()` runs once in each worker, and its result is the function's second argument.
        `schema` fixes the columns and their types, which otherwise follow from the values.
        """
        return self._then(Map(*_python(function, setup, schema)))

    def flat_map(
        self, function: Function, *, setup: Function | None = None, schema: Schema | None = None
    ) -> Plan:
        """As `map`, for a function that yields or returns any number of records."""
        return self._then(FlatMap(*_python(function, setup, schema)))

    def map_batches(
        self, function: Function, *, setup: Function | None = None, schema: Schema | None = None
    ) -> Plan:
        """As `map`, from DataFrame to DataFrame. Which rows come together is not defined."""
        return self._then(MapBatches(*_python(function, setup, schema)))

    def words(
        self,
        column: str | None = None,
        *,
        lower: bool = False,
        pattern: str | None = None,
        stop_words: Iterable[str] = (),
    ) -> Plan:
        """Split a column into rows of `word`: at ASCII whitespace, or the matches of `pattern`."""
        if isinstance(stop_words, str):
            raise HopError(f"stop_words takes a list of words, such as [{stop_words!r}]")
        if pattern is not None:
            with planning("words"):
                pl.Series([""]).str.extract_all(pattern)
        stop_words = [word.lower() if lower else word for word in stop_words]
        return self._then(Words(column, lower, pattern, stop_words))

    # Shuffles

    def group_by(self, *keys: Columns, **named: Any) -> GroupBy:
        return GroupBy(self, row_expressions("group_by", keys, named))

    def agg(self, **aggregates: Count) -> Plan:
        """One row of aggregates over all rows."""
        return GroupBy(self, ()).agg(**aggregates)

    def sort(self, *by: Columns, descending: bool | Sequence[bool] = False) -> Plan:
        """Order rows by columns or expressions, or by all columns. Nulls go last; ties stay put."""
        return self._then(self._sort("sort", by, descending))

    def top(
        self, k: int, by: Columns | None = None, *, descending: bool | Sequence[bool] = True
    ) -> Plan:
        """The k largest rows, largest first. Ties go by the other columns, ascending."""
        check_count("k", k, least=0)
        if by is None and (self._schema is None or len(self._schema) > 1):
            raise HopError('top needs the column to rank by, as in top(10, by="count")')
        return self._then(Top(k, self._sort("top", [] if by is None else [by], descending)))

    def map_reduce(
        self,
        mapper: Function,
        reducer: Function,
        combiner: Function | None = None,
        *,
        partition_by: Function | None = None,
        sort_by: Function | None = None,
        group_by: Function | None = None,
    ) -> Plan:
        """Classic MapReduce, giving columns `key` and `value`.

        `mapper(record)`, `combiner(key, values)` and `reducer(key, values)` yield pairs, and
        `values` is an iterator. The combiner may run any number of times, including none.
        The other three take a key. `partition_by` picks its reducer and `sort_by` its turn there.
        With `group_by`, the reducer gets a group and an iterator of its pairs, in order.
        """
        job = MapReduce(mapper, reducer, combiner, partition_by, sort_by, group_by)
        check_callable(required=True, mapper=mapper, reducer=reducer)
        check_callable(required=False, **vars(job))
        return self._then(job)

    # Running

    def run(self, **settings: Unpack[Options]) -> Snapshot:
        """The exact answer."""
        return _last(self.events(Request(), settings))

    def snapshots(
        self, every: float | str = 0.5, **settings: Unpack[Options]
    ) -> Generator[Snapshot, None, None]:
        """Early answers and then the exact one, `every` so many seconds or a share such as "5%".

        A slow consumer skips to the newest. Leaving the loop cancels the job.
        """
        return _snapshots(self.events(Request(parse_cadence(every)), settings))

    def write(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        overwrite: bool = False,
        **settings: Unpack[Options],
    ) -> Snapshot:
        """Publish the result as a folder of part files. The snapshot's table lists them.

        `format` is "text", "csv", "jsonl" or "parquet". Without one, the path's suffix decides,
        or else lines are text and anything else is CSV.
        """
        destination = self.destination(path, format, overwrite)
        return _last(self.events(Request(destination=destination), settings))

    def head(self, n: int = 5, **settings: Unpack[Options]) -> pl.DataFrame:
        """The first rows of the result. A plan of row steps alone stops once it has them."""
        check_count("n", n)
        streams = not any(
            isinstance(op, Aggregation | MapReduce | Sort | Top) for op in self._operations
        )
        request = Request(Cadence(seconds=0.01) if streams else None, None, n, n)
        with contextlib.closing(_snapshots(self.events(request, settings))) as snapshots:
            enough = (s for s in snapshots if s.table.height >= n or s.kind == "exact")
            return next(enough).values.head(n)

    @property
    def schema(self) -> pl.Schema:
        """The result's columns, bars aside. After a Python function, finding them takes a run."""
        if self._schema is None:
            return self.head(1000).schema
        return reveal_objects(pl.DataFrame(schema=self._schema)).schema

    def events(self, request: Request, settings: Options) -> Events:
        """Snapshots with progress reports in between, for live views."""
        return execute(self._input, self._operations, request, settings)

    def destination(self, path: PathLike, format: str | None, overwrite: bool) -> Destination:
        is_lines = self._schema is not None and self._schema.names() == [LINE]
        default = "text" if is_lines else "csv"
        return Destination.choose(Path(path).expanduser(), format, default, overwrite)

    def __repr__(self) -> str:
        names = [type(each).__name__ for each in (self._input, *self._operations)]
        return f"<hop.Plan: {' > '.join(names)}>"

    def _then(self, operation: Operation) -> Plan:
        schema = operation.schema_after(self._schema)
        return Plan(self._input, (*self._operations, operation), schema)

    def _sort(self, step: str, by: Sequence[Columns], descending: bool | Sequence[bool]) -> Sort:
        keys = row_expressions(step, by or (self._schema.names() if self._schema else ()))
        if not keys or any(key.meta.has_multiple_outputs() for key in keys):
            raise HopError(f"{step} cannot tell which columns to order by. Name each one")
        directions = [descending] * len(keys) if isinstance(descending, bool) else list(descending)
        if len(directions) != len(keys):
            raise HopError(f"{step} has {len(keys)} keys, so descending needs as many values")
        return Sort(keys, directions)


@dataclass(frozen=True, eq=False)
class GroupBy:
    _plan: Plan
    _keys: Sequence[pl.Expr]

    def agg(self, **aggregates: Count) -> Plan:
        """A row for each group, with a column for each keyword: `agg(count=hop.count())`."""
        if not aggregates or not all(isinstance(each, Count) for each in aggregates.values()):
            raise HopError("agg takes HOP's aggregates by name, as in agg(count=hop.count())")
        aggregation = Aggregation(self._keys, aggregates)
        with planning("group_by"):
            names = [*aggregation.key_names, *aggregates]
        names += [bar for name in aggregates for bar in bar_columns(name)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise HopError(f"agg would give two columns named {twice[0]!r}. Rename one")
        return self._plan._then(aggregation)


def parse_cadence(every: float | str) -> Cadence:
    text = str(every).strip()
    with contextlib.suppress(ValueError):
        if 0 < (number := float(text.removesuffix("%").removesuffix("s"))) < math.inf:
            return Cadence(share=number / 100) if text.endswith("%") else Cadence(seconds=number)
    raise HopError(f'every takes seconds, such as 0.5, or a share, such as "5%", not {every!r}')


def _python(
    function: Function, setup: Function | None, schema: Schema | None
) -> tuple[Function, Function | None, pl.Schema | None]:
    check_callable(required=True, function=function)
    check_callable(required=False, setup=setup)
    try:
        return function, setup, None if schema is None else pl.Schema(schema)
    except (TypeError, ValueError) as error:
        raise HopError(
            f'schema takes names and Polars types, as in {{"n": pl.Int64}}: {error}'
        ) from None


def _snapshots(events: Events) -> Generator[Snapshot, None, None]:
    with contextlib.closing(events):
        yield from (event for event in events if isinstance(event, Snapshot))


def _last(events: Events) -> Snapshot:
    (exact,) = _snapshots(events)
    return exact
