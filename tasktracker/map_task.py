"""The task thread's half of a map task: read, apply the map step, fill buffers."""

import contextlib
from collections.abc import Iterator

from spill.blocks import weigh
from tasktracker.clues import Clue, watching
from tasktracker.context import READ, counting, timed
from tasktracker.job import Cancelled, Job
from tasktracker.messages import Continues, Delivered, Mapped, RunAttempt
from tasktracker.protocols import MapOutput, Reading
from tasktracker.spill_thread import SpillThread


def run_map_task(job: Job, run: RunAttempt, spill_thread: SpillThread, clue: Clue) -> None:
    if job.wants(run.attempt):
        with job.guarded(run.attempt), watching(run.watch, clue):
            _map(job, run, spill_thread)
    job.report(Mapped(run.attempt))


def _map(job: Job, run: RunAttempt, spill_thread: SpillThread) -> None:
    program, attempt = job.map_program, run.attempt
    reading = program.source.read(attempt.task.unit, run.position)
    if reading.resume is not None:
        job.report(Continues(attempt, reading.resume))

    buffer: list[MapOutput] = []
    size = 0
    with counting() as counters:
        for output in filter(len, _outputs(job, run, reading)):
            if size >= program.buffer_bytes:
                spill_thread.spill(job, attempt, buffer)
                buffer, size = [], 0
            buffer.append(output)
            size += len(output) if isinstance(output, bytes) else weigh(output)

    report = Delivered(attempt, reading.share, reading.resume, dict(counters))
    spill_thread.spill(job, attempt, buffer, then=report)


def _outputs(job: Job, run: RunAttempt, reading: Reading) -> Iterator[MapOutput]:
    batches = timed(READ, reading.batches)
    outputs = (output for batch in batches for output in job.map_program.step(batch))
    while True:
        if not job.wants(run.attempt):
            raise Cancelled
        with contextlib.nullcontext() if run.pinned else job.user_code(run.attempt):
            output = next(outputs, None)
        if output is None:
            return
        yield output
