"""Handing a job to the JobTracker, and unpacking what its reducers send back."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from hop.batches import Batch
from hop.checkpoint import Memo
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


@dataclass(frozen=True)
class Job:
    split: Split
    steps: Sequence[Step]
    partitions: int
    shuffle: Shuffle
    reducer: Callable[[Output, int, Store], Reducer]
    output: Output
    cadence: Cadence | None = None
    emit: Callable[[Batch], Iterable[MapOutput]] | None = None
    """In place of the steps, for what takes batches just as the source gives them."""
    memo: Memo = field(default_factory=Memo)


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
        spec = self._spec(job)
        resumed = spec.checkpoint.prefix.progress if spec.checkpoint else 0
        notes = (f"resumed from the checkpoint, at {resumed:.0%}",) if resumed else ()
        with closing(self.tracker.run(spec)) as updates:
            for update in updates:
                if isinstance(update, Cut):
                    results = list(map(courier.unpack, update.results))
                    is_exact = update.final and sampling.last_unit is None
                    why_no_bars = sampling.why_no_bars(update.units)
                    yield Answer(update, results, is_exact, why_no_bars, notes)
                else:
                    yield update

    def _spec(self, job: Job) -> JobSpec:
        courier, sampling, settings = self.tracker.pool.courier, job.split.sampling, self.settings
        step, memory = job.emit or Steps(job.steps), settings.budget
        first_units = sampling.exact_units + FEWEST_SEEN
        units = sampling.units if sampling.last_unit is None else sampling.last_unit
        is_inline = settings.cluster == "inline"
        return JobSpec(
            courier.pack(
                MapProgram(job.split.source, step, job.shuffle, memory.buffer, memory.credit)
            ),
            courier.pack(partial(job.reducer, job.output)),
            units,
            job.partitions,
            blocking=settings.mode == "blocking",
            cadence=job.cadence and replace(job.cadence, first_units=first_units),
            unordered_units=sampling.exact_units,
            sampled=sampling.is_sample,
            shared_chains=any(step.calls_python for step in job.steps),
            retries=0 if is_inline else settings.retries,  # a debugger wants the first failure
            backups=job.split.may_repeat,
            checkpoint=(job.memo / f"{type(job.shuffle).__name__}-{units}").checkpoint(),
        )

    def finish(self, job: Job) -> Answer:
        *_, answer = self.run(job)
        assert isinstance(answer, Answer)
        return answer
