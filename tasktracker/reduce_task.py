"""The partitions of one job that a worker reduces. These methods run on its task thread."""

import time
from collections.abc import Mapping

from spill.errors import Damaged, HopError
from spill.files import SpillFile
from spill.places import locate
from spill.store import Store
from tasktracker.archive import Archive
from tasktracker.clues import Clue, watching
from tasktracker.context import FOLD, PROFILE, counting
from tasktracker.job import Job
from tasktracker.messages import Commit, Extract, Extracted, Reduce, Saved
from tasktracker.protocols import ReduceProgram, Reducer


class ReduceTask:
    def __init__(self, job: Job, orders: Reduce, store: Store, clue: Clue) -> None:
        self._job, self._orders, self._store, self._clue = job, orders, store, clue
        self.reducers: dict[int, Reducer] = {}
        self._archives: dict[int, Archive] = {}
        self._folding_ns = 0

    def open(self) -> None:
        """Make the reducers, and bring them to the checkpoint."""
        orders = self._orders
        program: ReduceProgram = self._job.courier.unpack(orders.program)
        for partition, segments in orders.partitions.items():
            self.reducers[partition] = reducer = program(partition, self._store)
            if orders.checkpoint_folder:
                archive = Archive(
                    locate(orders.checkpoint_folder), partition, segments, self._store.folder
                )
                self._archives[partition] = archive
                for commit, spills in archive.replay(self._store):
                    reducer.fold(commit, spills)

    def fold(self, commit: Commit, spills: Mapping[int, list[SpillFile]]) -> None:
        for partition, archive in self._archives.items():
            archive.append(commit, spills.get(partition, ()))
        began = time.perf_counter_ns()
        for partition, reducer in self.reducers.items():
            reducer.fold(commit, spills.get(partition, ()))
        self._folding_ns += time.perf_counter_ns() - began

    def save(self) -> None:
        start = self._job.start
        for partition, archive in self._archives.items():
            self._job.report(Saved(start.job, start.epoch, partition, archive.save()))

    def extract(self, request: Extract) -> None:
        start, began = self._job.start, time.monotonic()
        folding = {f"{PROFILE}{FOLD} ns": self._folding_ns // len(self.reducers)}
        for partition, reducer in self.reducers.items():
            result, counters = self._extract(reducer, request.final, self._orders.retries)
            counters |= folding
            seconds = time.monotonic() - began
            self._job.report(
                Extracted(start.job, start.epoch, request.cut, partition, result, counters, seconds)
            )

    def _extract(self, reducer: Reducer, final: bool, retries: int) -> tuple[bytes, dict[str, int]]:
        try:
            with (
                counting() as counters,
                watching(self._orders.watch, self._clue),
                self._job.user_code(),
            ):
                return self._job.courier.pack(reducer.extract(final)), dict(counters)
        except HopError as error:
            if not (retries and error.may_pass) or isinstance(error, Damaged):
                raise
        return self._extract(reducer, final, retries - 1)
