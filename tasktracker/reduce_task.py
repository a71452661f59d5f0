"""The partitions of one job that a worker reduces. These methods run on its task thread."""

import functools
import time
from collections.abc import Mapping

from spill.files import SpillFile
from spill.store import Store
from tasktracker.context import counting
from tasktracker.job import Job
from tasktracker.messages import Commit, Extract, Extracted
from tasktracker.protocols import ReduceProgram, Reducer


class ReduceTask:
    def __init__(self, job: Job, store: Store) -> None:
        self._job, self._store = job, store

    @functools.cached_property
    def _reducers(self) -> dict[int, Reducer]:
        start = self._job.start
        assert start.reduce_program
        program: ReduceProgram = self._job.courier.unpack(start.reduce_program)
        return {partition: program(partition, self._store) for partition in start.partitions}

    def fold(self, commit: Commit, spills: Mapping[int, list[SpillFile]]) -> None:
        for partition, reducer in self._reducers.items():
            reducer.fold(commit, spills.get(partition, ()))

    def extract(self, request: Extract) -> None:
        began = time.monotonic()
        for partition, reducer in self._reducers.items():
            with counting() as counters, self._job.user_code():
                result = self._job.courier.pack(reducer.extract(request.final))
            seconds = time.monotonic() - began
            self._job.report(
                Extracted(request.job, request.cut, partition, result, dict(counters), seconds)
            )
