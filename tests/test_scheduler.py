"""The JobTracker's state machine, driven by scripts of events."""

from dataclasses import replace

import pytest

from jobtracker.cuts import ALLOWANCE
from jobtracker.events import (
    Alive,
    Cadence,
    Cancel,
    Cut,
    Evicted,
    Failure,
    Heard,
    JobSpec,
    Kill,
    Lost,
    Report,
    Resize,
    Send,
    Submit,
    Suspect,
    Tick,
)
from jobtracker.scheduler import Scheduler
from jobtracker.tasks import LOOK_AHEAD
from spill.names import Task
from tasktracker.messages import (
    Abandon,
    AttemptFailed,
    Commits,
    Continues,
    Delivered,
    EndJob,
    Extract,
    Extracted,
    Hello,
    Mapped,
    Ready,
    RunAttempt,
    StartJob,
)


class Cluster:
    """Two mappers and two reducers, which do as the test says."""

    def __init__(self, units, **spec):
        self.scheduler, self.units = Scheduler(mappers=2, reducers=2, timeout=100), units
        self.commands, self.now = [], 0.0
        for name in ("m0", "m1"):
            self.hear(name, Hello(maps=True, address=None))
        self.handle(Submit(0, JobSpec(b"", b"", units, partitions=2, **spec)))
        for name in ("r0", "r1"):
            self.hear(name, Hello(maps=False, address=name))
        assert not self.attempts()
        for name in ("r0", "r1"):
            self.hear(name, Ready(0, 0))

    def handle(self, event):
        self.commands += self.scheduler.handle(event, self.now)

    def hear(self, worker, message):
        self.handle(Heard(worker, message))

    def sent(self, kind):
        sends = (command for command in self.commands if isinstance(command, Send))
        return [(send.worker, send.message) for send in sends if isinstance(send.message, kind)]

    def attempts(self):
        return {run.attempt.task: (worker, run.attempt) for worker, run in self.sent(RunAttempt)}

    def finish(self, unit, link=0, resume=None, number=0):
        ((worker, attempt),) = (
            (worker, run.attempt)
            for worker, run in self.sent(RunAttempt)
            if (run.attempt.task, run.attempt.number) == (Task(unit, link), number)
        )
        self.hear(worker, Mapped(attempt))
        self.hear(worker, Delivered(attempt, 1 / self.units, resume, {"rows": 1}))

    def answer(self, cut, seconds=0.0):
        for partition in (0, 1):
            self.hear(f"r{partition}", Extracted(0, 0, cut, partition, b"", {}, seconds))

    def log(self):
        """What the reducers were told, which must be the same for both."""
        told = self.sent(Commits | Extract)
        logs = [[message for worker, message in told if worker == name] for name in ("r0", "r1")]
        assert logs[0] == logs[1]
        entries = (each for m in logs[0] for each in (m if isinstance(m, Commits) else [None]))
        return [each.attempt.task.unit if each else "cut" for each in entries]

    def reports(self, kind):
        reports = (command for command in self.commands if isinstance(command, Report))
        return [(each.job, each.update) for each in reports if isinstance(each.update, kind)]

    def cuts(self):
        return [cut for _job, cut in self.reports(Cut)]


def test_commits_are_in_task_order_and_cuts_fall_on_shares():
    cluster = Cluster(8, cadence=Cadence(share=0.25))
    for unit in (3, 1, 2):
        cluster.finish(unit)
    assert cluster.log() == []
    cluster.finish(0)
    assert cluster.log() == [0, 1, "cut", 2, 3, "cut"]
    cluster.answer(cut=1)
    assert [(cut.progress, cut.counters) for cut in cluster.cuts()] == [(0.25, {"rows": 2})]


def test_the_first_attempt_delivered_wins():
    cluster = Cluster(2)
    cluster.finish(0)
    cluster.now = 1.0
    cluster.handle(Tick())
    for number in (1, 0):
        cluster.finish(1, number=number)
    assert [commit.attempt.number for _worker, (commit,) in cluster.sent(Commits)[::2]] == [0, 1]
    assert [(worker, order.attempt.number) for worker, order in cluster.sent(Abandon)] == [
        ("m1", 0)
    ]


def test_a_suspect_gets_backups_and_no_more_work():
    cluster = Cluster(100)
    theirs = [task for task, (worker, _attempt) in cluster.attempts().items() if worker == "m1"]
    cluster.handle(Suspect("m1"))
    earlier = len(cluster.sent(RunAttempt))
    for unit in (0, 2, 1):
        cluster.finish(unit)
    later = [(worker, run.attempt.task) for worker, run in cluster.sent(RunAttempt)[earlier:]]
    assert later == [("m0", task) for task in theirs]


def test_only_a_silent_worker_is_killed():
    cluster = Cluster(8)
    cluster.now = 99.0
    for name in ("m0", "r0", "r1"):
        cluster.handle(Alive(name))
    cluster.now = 101.0
    cluster.handle(Tick())
    assert [command for command in cluster.commands if isinstance(command, Kill)] == [Kill("m1")]


def test_a_straggler_bounds_the_look_ahead():
    cluster = Cluster(100, sampled=True)
    for unit in range(1, 2 * LOOK_AHEAD):
        cluster.finish(unit)
    assert len(cluster.attempts()) == 2 * LOOK_AHEAD
    cluster.finish(0)
    assert len(cluster.attempts()) > 2 * LOOK_AHEAD


def test_blocking_tells_reducers_nothing_until_every_map_is_done():
    cluster = Cluster(3, blocking=True, cadence=Cadence(share=0.1))
    cluster.finish(0)
    cluster.finish(1)
    assert cluster.log() == []
    cluster.finish(2)
    assert cluster.log() == [0, 1, 2, "cut"]
    cluster.answer(cut=1)
    assert cluster.cuts()[0].final
    assert len(cluster.sent(EndJob)) == 4


def test_a_costly_snapshot_stretches_the_interval():
    cluster = Cluster(8, cadence=Cadence(seconds=0.5))
    cluster.finish(0)
    cluster.answer(cut=1, seconds=1.0)
    cluster.finish(1)
    cluster.now = cluster.scheduler.deadline
    assert cluster.now == pytest.approx((1.0 - ALLOWANCE) / Cadence.effort)
    cluster.handle(Tick())
    assert cluster.log() == [0, "cut", 1, "cut"]


def test_a_chain_stays_with_its_reader_and_commits_link_by_link():
    cluster = Cluster(2, unordered_units=2)
    worker, attempt = cluster.attempts()[Task(1)]
    cluster.hear(worker, Continues(attempt, position=(99,)))
    assert cluster.sent(RunAttempt)[-1] == (
        worker,
        RunAttempt(replace(attempt, task=Task(1, 1)), (99,)),
    )
    cluster.finish(1, link=1)
    assert cluster.log() == []
    cluster.finish(1, link=0, resume=(99,))
    assert cluster.log() == [1, 1]


def chained(**spec):
    """Job 1 is submitted with job 0, and reads its two partitions."""
    cluster = Cluster(2, held=True)
    pins = {0: (0, 0), 1: (0, 1)}
    cluster.handle(Submit(1, JobSpec(b"", b"", 2, 2, upstream=(0,), pins=pins, **spec)))
    return cluster


def has_begun(cluster, job):
    return any(start.job == job for _worker, start in cluster.sent(StartJob))


def test_a_later_job_begins_behind_the_last_commit_and_before_the_last_cut_is_in():
    cluster = chained()
    cluster.finish(0)
    assert not has_begun(cluster, 1)
    cluster.finish(1)
    for name in ("r0", "r1"):
        cluster.hear(name, Ready(1, 0))
    told = [type(m) for name, m in cluster.sent(Commits | Extract | RunAttempt) if name == "r1"]
    assert (told, cluster.cuts()) == ([Commits, Commits, Extract, RunAttempt], [])


def test_a_preview_begins_at_once():
    assert has_begun(chained(is_preview=True), 1)


@pytest.mark.parametrize(("is_preview", "evicted"), [(False, []), (True, [1])])
def test_a_job_that_waits_outlives_a_rollback_of_the_one_before(is_preview, evicted):
    cluster = chained(is_preview=is_preview)
    cluster.handle(Lost("r0", "was killed"))
    assert [job for job, _update in cluster.reports(Evicted)] == evicted


def test_a_failure_passes_down_a_chain():
    cluster = chained()
    worker, attempt = cluster.attempts()[Task(0)]
    cluster.hear(worker, AttemptFailed(attempt, b"why", may_pass=False))
    assert cluster.reports(Failure) == [(0, Failure(b"why")), (1, Failure(b"why"))]


def test_held_jobs_lie_together_though_reducers_are_added():
    cluster = Cluster(2)
    cluster.handle(Submit(1, JobSpec(b"", b"", 2, partitions=3, held=True)))
    cluster.handle(Resize(2, 3))
    cluster.hear("r2", Hello(maps=False, address="r2"))
    for job, partitions in ((2, 3), (3, 4)):
        cluster.handle(Submit(job, JobSpec(b"", b"", 2, partitions, held=True)))
    places = {start.job: start.reducers for _worker, start in cluster.sent(StartJob)}
    assert (places[1], places[3]) == (places[2], ("r0", "r1", "r2", "r0"))


def test_cancelling_frees_the_workers_and_ignores_late_news():
    cluster = Cluster(8)
    cluster.handle(Cancel(0))
    before = list(cluster.commands)
    cluster.finish(0)
    assert (cluster.commands, len(cluster.sent(EndJob))) == (before, 4)
