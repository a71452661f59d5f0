"""A job's result where its reducers hold it, as the input of later jobs.

Each partition is a unit that runs on its reducer's worker, so rows go from the reducer straight
into the next job's maps. Until the job is sealed, they are its result so far.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from hop.batches import Batch, Frame
from hop.columns import concat, conform
from hop.estimate.sampling import Sampling
from hop.sources.dataset import Dataset, Split
from hop.sources.layout import Grain
from jobtracker.tickets import Ticket
from spill.blocks import gather, slices
from spill.errors import HopError
from tasktracker.context import held
from tasktracker.messages import Position
from tasktracker.protocols import Reading, Source

NO_SAMPLE = "this job reads another job's output, which is no sample"


class Resident(Dataset):
    """Read by the reducers alone."""

    is_result = True
    partitions: int


class Held(Resident):
    """Its job lasts for as long as something refers to this."""

    paths: Sequence[str] = ()

    def __init__(
        self,
        ticket: Ticket | None,
        label: int,
        partitions: int,
        schema: pl.Schema | None,
        size: int,
    ) -> None:
        """`label` is the job's number in its plan. There is no ticket if it is only explained."""
        self.ticket, self.label = ticket, label
        self.partitions, self.schema, self.size = partitions, schema, size
        self.sealed = False
        self.rows: int | None = None
        self.is_lasting = False
        """Whether it is read again and again, so that copies hashed for joins are kept."""
        self.hashed: dict[tuple[str, ...], Held] = {}
        self.hashed_by: tuple[str, ...] | None = None

    @property
    def reads(self) -> Sequence[Self]:  # type: ignore[override]
        return (self,)

    @property
    def job(self) -> int:
        assert self.ticket
        return self.ticket.number

    def is_on(self, tracker: object) -> bool:
        return bool(self.ticket and self.ticket.tracker is tracker and self.ticket.is_alive)

    def describe(self) -> str:
        return f"job {self.label}" if self.label else "cached rows"

    def open(self, scratch: Path) -> Self:
        return self

    def split(self, grain: Grain) -> Split:
        return pinned_split(_Partitions(self.job, self.partitions, self.schema, grain), [self])


def pinned_split(source: Source, reads: Sequence[Held]) -> Split:
    first = reads[0]
    return Split(
        source,
        Sampling.none(first.partitions, NO_SAMPLE),
        upstream=tuple(each.ticket for each in reads if each.ticket),
        pins={partition: (first.job, partition) for partition in range(first.partitions)},
    )


def in_batches(frames: Iterable[pl.DataFrame], grain: Grain) -> Iterator[Batch]:
    """Polars is quickest on large batches, and Python objects need small ones."""
    size = grain.batch_bytes if grain.slow_rows else 8 * grain.largest_batch
    for group in gather(filter(len, frames), size // 16):
        yield from map(Frame, slices(concat(group), size))


@dataclass(frozen=True)
class _Partitions:
    job: int
    partitions: int
    schema: pl.Schema | None
    grain: Grain

    def read(self, unit: int, position: Position) -> Reading:
        frames = map(self._conformed, held.get()(self.job, unit).rows())
        return Reading(in_batches(frames, self.grain), 1 / self.partitions)

    def _conformed(self, frame: pl.DataFrame) -> pl.DataFrame:
        schema = self.schema
        if schema is None or frame.schema == schema:
            return frame
        for name, dtype in frame.schema.items():
            if dtype == pl.Int128 and schema.get(name) == pl.Int64:
                raise HopError(
                    f"the sum {name!r} passes 64 bits, and a later job reads it. "
                    "Cast what is summed to pl.Float64 or to a pl.Decimal"
                )
        return conform(frame, schema)
