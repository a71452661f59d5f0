"""Several datasets, each after its own steps, as one. Columns are matched by name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from hop.batches import Batch, Frame
from hop.columns import common_schema, conform
from hop.estimate.sampling import Sampling
from hop.flow import Flow
from hop.sources.dataset import Dataset, Joined, Part, Split
from hop.sources.held import NO_SAMPLE
from hop.sources.layout import Grain
from hop.steps import Steps
from tasktracker.messages import Position
from tasktracker.protocols import Reading, Source


def united(schemas: Sequence[pl.Schema | None]) -> pl.Schema | None:
    if any(schema is None for schema in schemas):
        return None
    return common_schema(pl.DataFrame(schema=schema) for schema in schemas)


class United(Dataset):
    def __init__(self, flows: Sequence[Flow]) -> None:
        self._flows = flows
        self.schema = united([flow.schema for flow in flows])
        self.reads = [held for flow in flows for held in flow.dataset.reads]
        self.is_result = all(flow.dataset.is_result for flow in flows)
        self.files = [file for flow in flows for file in flow.dataset.files]
        self.calls_python = any(
            flow.dataset.calls_python or Steps(flow.steps).calls_python for flow in flows
        )

    @property
    def size(self) -> int:  # type: ignore[override]
        return sum(flow.dataset.size for flow in self._flows)

    @property
    def interpretation(self) -> object:
        return [flow.dataset.interpretation for flow in self._flows]

    def describe(self) -> str:
        chains = (
            [f.dataset.describe(), *(step.describe() for step in f.steps)] for f in self._flows
        )
        return "the union of " + " and ".join(f"({', then '.join(each)})" for each in chains)

    def split(self, grain: Grain) -> Split:
        """The largest is sampled, after the others have been read."""
        flows = list(self._flows)
        if grain.seed is not None:
            flows.sort(key=lambda flow: (not flow.dataset.reads, flow.dataset.size))
        in_order = replace(grain, seed=None)
        splits = [flow.dataset.split(in_order) for flow in flows[:-1]]
        splits.append(flows[-1].dataset.split(grain))
        parts, pins = list[Part](), dict[int, tuple[int, int]]()
        for flow, split in zip(flows, splits, strict=True):
            first = sum(part.units for part in parts)
            pins |= {first + unit: place for unit, place in split.pins.items()}
            source = _Stepped(split.source, Steps(flow.steps), self.schema)
            parts.append(Part(source, split.units, max(1, flow.dataset.size) * bool(split.units)))
        joined, last = Joined(parts), splits[-1].sampling
        sampling = Sampling.none(joined.units, last.obstacle or NO_SAMPLE)
        if grain.seed is not None and not last.obstacle:
            share = last.sampled_share * parts[-1].size / max(1, joined.size)
            sampling = Sampling(joined.units, joined.units - last.population, share)
        upstream = tuple(job for split in splits for job in split.upstream)
        return Split(joined, sampling, upstream=upstream, pins=pins)


@dataclass(frozen=True)
class _Stepped:
    source: Source
    steps: Steps
    schema: pl.Schema | None

    def read(self, unit: int, position: Position) -> Reading:
        reading = self.source.read(unit, position)
        return replace(reading, batches=self._batches(reading))

    def _batches(self, reading: Reading) -> Iterator[Batch]:
        for batch in reading.batches:
            for rows in self.steps(batch):
                yield Frame(conform(rows, self.schema) if self.schema else rows)
