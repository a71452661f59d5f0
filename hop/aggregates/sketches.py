"""Aggregates of fixed size, from Apache DataSketches. Their states are its serialised sketches."""

import math
from typing import Any

import polars as pl

from hop.aggregates.custom import Aggregate
from hop.columns import key_bytes
from hop.errors import check_share
from hop.expressions import Column
from spill.errors import HopError

_KLL_SIZES = [round(8 * 1.25**step) for step in range(41)]


def _library() -> Any:
    import datasketches  # few jobs need it

    return datasketches


class DistinctSketch(Aggregate[bytes]):
    """HyperLogLog, whose relative standard error is 1.04 over the root of its size."""

    dtype = pl.Int64

    def __init__(self, column: Column, error: float) -> None:
        super().__init__(column)
        check_share("error", error, 0.0015, 0.5)
        self._bits = max(7, math.ceil(2 * math.log2(1.96 * 1.04 / error)))

    def create(self) -> bytes:
        return bytes(_library().hll_sketch(self._bits).serialize_compact())

    def add(self, state: bytes, values: pl.Series) -> bytes:
        sketch = _library().hll_sketch.deserialize(state)
        for value in _hashes(values).to_list():
            sketch.update(value)
        return bytes(sketch.serialize_compact())

    def merge(self, state: bytes, other: bytes) -> bytes:
        union = _library().hll_union(self._bits)
        for each in (state, other):
            union.update(_library().hll_sketch.deserialize(each))
        return bytes(union.get_result().serialize_compact())

    def extract(self, state: bytes) -> int:
        return round(float(_library().hll_sketch.deserialize(state).get_estimate()))


def _hashes(values: pl.Series) -> pl.Series:
    """Distinct, and the same for a whole number whether its batch held it as a float or not."""
    if values.dtype == pl.Object:
        values = key_bytes(values)
    elif values.dtype == pl.Categorical:
        values = values.cast(pl.String)
    elif values.dtype.is_float():
        whole = (values == values.floor()) & (values.abs() < 2.0**63)
        fractions = values.filter(~whole).cast(pl.Float64).hash().reinterpret(signed=True)
        return pl.concat([values.filter(whole).cast(pl.Int64), fractions]).unique()
    elif values.dtype.is_integer() and (
        whole := values.cast(pl.Int64, strict=False)
    ).count() == len(values):
        return whole.unique()
    return values.hash().reinterpret(signed=True).unique()


class QuantileSketch(Aggregate[bytes]):
    """KLL, whose rank error holds 99% of the time."""

    dtype = pl.Float64

    def __init__(self, column: Column, q: float, error: float) -> None:
        super().__init__(column)
        check_share("error", error, 0.0001, 0.25)
        rank_error = _library().kll_doubles_sketch.get_normalized_rank_error
        self._q, self._size = q, next(k for k in _KLL_SIZES if rank_error(k, False) <= error)

    def check(self, dtype: pl.DataType) -> None:
        if not (dtype.is_numeric() or dtype == pl.Null):
            raise HopError(f"quantile takes numbers, but {self.column} is {dtype}")

    def create(self) -> bytes:
        return bytes(_library().kll_doubles_sketch(self._size).serialize())

    def add(self, state: bytes, values: pl.Series) -> bytes:
        sketch = _library().kll_doubles_sketch.deserialize(state)
        sketch.update(values.cast(pl.Float64).to_numpy(writable=True))
        return bytes(sketch.serialize())

    def merge(self, state: bytes, other: bytes) -> bytes:
        sketch, more = map(_library().kll_doubles_sketch.deserialize, (state, other))
        sketch.merge(more)
        return bytes(sketch.serialize())

    def extract(self, state: bytes) -> float | None:
        sketch = _library().kll_doubles_sketch.deserialize(state)
        return None if sketch.is_empty() else float(sketch.get_quantile(self._q))
