"""The task thread's half of a map task: read, apply the map step, fill buffers."""

from spill.blocks import weigh
from tasktracker.context import counting
from tasktracker.job import Job
from tasktracker.messages import Commit, Continues, Delivered, Mapped, RunAttempt
from tasktracker.protocols import MapOutput
from tasktracker.spill_thread import SpillThread


def run_map_task(job: Job, run: RunAttempt, spill_thread: SpillThread) -> None:
    program, attempt = job.map_program, run.attempt
    reading = program.source.read(attempt.task.unit, run.position)
    if reading.resume is not None:
        job.report(Continues(attempt, reading.resume))

    buffer: list[MapOutput] = []
    size = 0
    with counting() as counters:
        for batch in reading.batches:
            if size >= program.buffer_bytes:
                spill_thread.spill(job, attempt, buffer)
                buffer, size = [], 0
            with job.user_code():
                output = program.step(batch)
            if output is not None and len(output):
                buffer.append(output)
                size += len(output) if isinstance(output, bytes) else weigh(output)

    commit = Commit(attempt, reading.share, ends_unit=reading.resume is None)
    spill_thread.spill(job, attempt, buffer, then=Delivered(commit, dict(counters)))
    job.report(Mapped(attempt))
