"""Handing a job to the JobTracker, and unpacking what its reducers send back."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from hop.batches import Batch
from hop.columns import concat
from hop.estimate.sampling import FEWEST_SEEN
from hop.output import Output
from hop.settings import Settings
from hop.sources.dataset import Split
from hop.steps import Step, Steps
from jobtracker.events import Cadence, Cut, JobSpec, Progress
from jobtracker.tracker import JobTracker
from spill.store import Store
from tasktracker.protocols import MapOutput, MapProgram, Reducer, Shuffle

BUFFER_BYTES = 32 << 20


@dataclass(frozen=True)
class Job:
    split: Split
    steps: Sequence[Step]
    partitions: int
    shuffle: Shuffle
    reducer: Callable[[Output, int, Store], Reducer]
    output: Output
    cadence: Cadence | None = None
    emit: Callable[[Batch], MapOutput | None] | None = None
    """In place of the steps, for what takes batches just as the source gives them."""


@dataclass(frozen=True)
class Answer:
    """What the reducers made of one cut."""

    cut: Cut
    results: list[Any]
    is_exact: bool
    why_no_bars: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def table(self) -> pl.DataFrame | None:
        tables = [table for table in self.results if table is not None]
        return concat(tables) if tables else None


Updates = Generator[Answer | Progress, None, None]


@dataclass(frozen=True)
class Engine:
    tracker: JobTracker
    settings: Settings

    def run(self, job: Job) -> Updates:
        courier, sampling = self.tracker.pool.courier, job.split.sampling
        step, first_units = job.emit or Steps(job.steps), sampling.exact_units + FEWEST_SEEN
        spec = JobSpec(
            courier.pack(MapProgram(job.split.source, step, job.shuffle, BUFFER_BYTES)),
            courier.pack(partial(job.reducer, job.output)),
            sampling.units if sampling.last_unit is None else sampling.last_unit,
            job.partitions,
            blocking=self.settings.mode == "blocking",
            cadence=job.cadence and replace(job.cadence, first_units=first_units),
            unordered_units=sampling.exact_units,
            sampled=sampling.is_sample,
            shared_chains=any(step.calls_python for step in job.steps),
        )
        with closing(self.tracker.run(spec)) as updates:
            for update in updates:
                if isinstance(update, Cut):
                    results = list(map(courier.unpack, update.results))
                    is_exact = update.final and sampling.last_unit is None
                    yield Answer(update, results, is_exact, sampling.why_no_bars(update.units))
                else:
                    yield update

    def finish(self, job: Job) -> Answer:
        *_, answer = self.run(job)
        assert isinstance(answer, Answer)
        return answer
