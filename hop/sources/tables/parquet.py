"""Parquet files as a dataset. The unit is the row group."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import polars as pl

from hop.batches import Batch, Frame, Query
from hop.columns import OBJECT, common_schema
from hop.estimate.sampling import Sampling
from hop.expressions import gist
from hop.sources.dataset import Dataset, Needs, Split, sample_whole_units
from hop.sources.files import File, RawFile, are_objects
from hop.sources.items import Items
from hop.sources.layout import Grain
from hop.sources.prefetch import prefetched
from hop.sources.tables.options import TableOptions
from hop.sources.tables.path_columns import PathColumns
from hop.sources.tables.ranges import Range, may_pass
from hop.sources.tables.table_reader import ROW
from spill.errors import HopError
from spill.places import is_lent, is_url
from tasktracker.messages import Position
from tasktracker.protocols import Reading

_PYTHON_BATCH_ROWS = 1 << 14
_MOST_ROWS_HELD = 5 << 20


class _Rows(NamedTuple):
    """One row group, or several that are neighbours."""

    file: int
    start: int
    height: int


class ParquetTable(Dataset):
    def __init__(self, files: Sequence[File], options: TableOptions) -> None:
        self.files, self._declared = files, options.schema
        self._footers: dict[int, Any] = {}
        self._schemas: dict[int, pl.Schema] = {}
        self._unreadable: dict[int, HopError] = {}
        for number, found in enumerate(prefetched(_read_footer, files, 16 * are_objects(files))):
            if isinstance(found, HopError):
                self._unreadable[number] = found
            else:
                self._footers[number], self._schemas[number] = found
        if files and not self._footers:
            raise self._unreadable[0]
        inner = _united(self._schemas.values(), options.schema)
        self._paths = PathColumns(files, options, inner)
        self.schema = pl.Schema(inner | self._paths.schema) if inner else None
        self._groups = [rows for number in self._footers for rows in self._row_groups(number, ())]
        self.size = sum(file.size for file in files)

    def narrow(self, needs: Needs) -> Dataset:
        passing = set(self._paths.may_pass(self.files, needs.filters))
        numbers = [number for number, file in enumerate(self.files) if file in passing]
        for number in self._unreadable.keys() & numbers:
            raise self._unreadable[number]
        narrowed = copy.copy(self)
        narrowed.pushed_filters = needs.filters
        narrowed._groups = [
            rows for each in numbers for rows in self._row_groups(each, needs.filters)
        ]
        if self.schema and needs.columns is not None:
            kept = {name: dtype for name, dtype in self.schema.items() if name in needs.columns}
            narrowed.schema = pl.Schema(kept or {ROW: pl.Null()})
        return narrowed

    def split(self, grain: Grain) -> Split:
        total = sum(rows.height for rows in self._groups)
        if grain.task_rows and 0 < total <= _MOST_ROWS_HELD:
            # Tasks of a few rows from all over would each decode many row groups.
            whole = self._source([self._groups], grain).read(0, None).batches
            return Items(pl.concat(batch.frame() for batch in whole)).split(grain)
        if grain.seed is None:
            task_rows = 4 * grain.batch_bytes // max(1, len(self.schema or ()))
            units = list(_bundle(self._groups, min(task_rows, total // 16)))
            return Split(self._source(units, grain), Sampling.of(len(units), grain))
        oversized, usual = sample_whole_units(self._groups, lambda rows: rows.height, grain.seed)
        units = [[rows] for rows in (*oversized, *usual)]
        share = sum(rows.height for rows in usual) / max(1, total)
        return Split(self._source(units, grain), Sampling(len(units), len(oversized), share))

    def _source(self, units: Sequence[Sequence[_Rows]], grain: Grain) -> "_RowGroups":
        batch_rows = _PYTHON_BATCH_ROWS if grain.slow_rows else None
        return _RowGroups(
            self.files, units, self._schemas, self.schema or {}, self._paths, batch_rows
        )

    def _row_groups(self, number: int, filters: Sequence[pl.Expr]) -> Iterator[_Rows]:
        footer, start = self._footers[number], 0
        wanted = {name for each in filters for name in each.meta.root_names()} - set(self._declared)
        columns = {
            footer.schema.column(at).path: at
            for at in range(footer.num_columns if wanted else 0)
            if footer.schema.column(at).path in wanted
        }
        groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
        ranges = {
            name: [_range(group.column(at)) for group in groups] for name, at in columns.items()
        }
        passes = may_pass(filters, ranges, self._schemas[number], len(groups))
        for group, keep in zip(groups, passes, strict=True):
            if keep and group.num_rows:
                yield _Rows(number, start, group.num_rows)
            start += group.num_rows


def _scan(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.path, glob=False, hive_partitioning=False)


def _read_footer(file: File) -> tuple[Any, pl.Schema] | HopError:
    import pyarrow.parquet  # slow to import, and only the client needs it

    try:
        if not is_url(file.path):
            return pyarrow.parquet.read_metadata(file.path), _scan(file).collect_schema()
        with file.open() as opened:
            parquet = pyarrow.parquet.ParquetFile(RawFile(opened))
            return parquet.metadata, pl.DataFrame(parquet.schema_arrow.empty_table()).schema
    except (pyarrow.ArrowException, pl.exceptions.PolarsError, OSError) as error:
        return HopError(
            f"{file.name} is cut short or is not Parquet ({gist(error)}). Fetch it again, or "
            f"leave it out"
        )


def _fetch(file: File, rows: _Rows, columns: list[str]) -> pl.LazyFrame:
    """Through our own reads, which Polars cannot make. Only those columns' bytes are asked for."""
    import pyarrow.parquet

    with file.open() as opened:
        parquet = pyarrow.parquet.ParquetFile(RawFile(opened), pre_buffer=False)
        groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        starts = accumulate((group.num_rows for group in groups), initial=0)
        wanted = [
            at
            for at, start in enumerate(list(starts)[:-1])
            if 0 <= start - rows.start < rows.height
        ]
        opened.will_read([span for at in wanted for span in _spans(groups[at], columns)])
        table = parquet.read_row_groups(wanted, columns, use_threads=False)
    return (
        pl.DataFrame(table).lazy()
        if columns
        else pl.LazyFrame({ROW: pl.repeat(None, rows.height, eager=True)})
    )


def _spans(group: Any, columns: list[str]) -> Iterator[tuple[int, int]]:
    for chunk in map(group.column, range(group.num_columns)):
        if any(f"{chunk.path_in_schema}.".startswith(f"{name}.") for name in columns):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            yield start, start + chunk.total_compressed_size


def _range(column: Any) -> Range:
    statistics = column.statistics
    return (
        (statistics.min, statistics.max) if statistics and statistics.has_min_max else (None, None)
    )


def _united(schemas: Any, declared: pl.Schema) -> dict[str, pl.DataType]:
    distinct = {tuple(schema.items()): schema for schema in schemas}.values()
    united = dict(common_schema(pl.DataFrame(schema=schema) for schema in distinct))
    united |= {name: dtype for name, dtype in declared.items() if name in united}
    for name, dtype in united.items():
        if dtype == OBJECT:
            types = " and ".join({str(schema[name]) for schema in distinct if name in schema})
            raise HopError(f"column {name!r} is {types} in different files. Choose with schema=")
    return united


def _bundle(groups: Sequence[_Rows], size: int) -> Iterator[list[_Rows]]:
    unit: list[_Rows] = []
    for rows in groups:
        if unit and (unit[-1].file, unit[-1].start + unit[-1].height) == rows[:2]:
            unit[-1] = unit[-1]._replace(height=unit[-1].height + rows.height)
        else:
            unit.append(rows)
        if sum(each.height for each in unit) >= size:
            yield unit
            unit = []
    if unit:
        yield unit


@dataclass
class _RowGroups:
    files: Sequence[File]
    units: Sequence[Sequence[_Rows]]
    schemas: Mapping[int, pl.Schema]
    schema: Mapping[str, pl.DataType]
    paths: PathColumns
    batch_rows: int | None

    @cached_property
    def _total(self) -> int:
        return sum(rows.height for unit in self.units for rows in unit)

    def read(self, unit: int, position: Position) -> Reading:
        share = sum(rows.height for rows in self.units[unit]) / self._total
        return Reading(self._batches(self.units[unit]), share)

    def _batches(self, unit: Sequence[_Rows]) -> Iterator[Batch]:
        for rows in unit:
            file = self.files[rows.file]
            if is_url(file.path) or is_lent(file.path):
                columns = [name for name in self.schema if name in self.schemas[rows.file]]
                query = self._conformed(_fetch(file, rows, columns), rows.file)
            else:
                with file.open():  # which checks that it is still the same file
                    query = self._query(rows.file).slice(rows.start, rows.height)
            place = f"{file.name}, rows {rows.start + 1:,} to {rows.start + rows.height:,}"
            if self.batch_rows:
                pieces = Query(query, place).read().frame().iter_slices(self.batch_rows)
                yield from (Frame(piece, place) for piece in pieces)
            else:
                yield Query(query, place)

    _last: tuple[int, pl.LazyFrame] | None = None

    def _query(self, number: int) -> pl.LazyFrame:
        """Kept while it is the same file, as Polars then reads the footer only once."""
        if not self._last or self._last[0] != number:
            (scan := _scan(self.files[number])).collect_schema()
            self._last = number, self._conformed(scan, number)
        return self._last[1]

    def _conformed(self, rows: pl.LazyFrame, number: int) -> pl.LazyFrame:
        own, from_path = self.schemas[number], self.paths.of([self.files[number]], self.schema)

        def column(name: str) -> pl.Expr:
            if name in own:
                return pl.col(name)
            return pl.lit(from_path[name].item() if name in from_path else None)

        columns = (column(name).cast(dtype).alias(name) for name, dtype in self.schema.items())
        return rows.with_columns(columns).select(list(self.schema))
