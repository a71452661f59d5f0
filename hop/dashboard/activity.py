"""Following the engine from the JobTracker's thread, where each event must cost next to nothing."""

import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from hop.dashboard.graph import Graph, Trace
from hop.dashboard.level import Level
from hop.dashboard.timeline import Outcome, Timeline
from hop.engine import Running
from hop.profile import Measure
from hop.snapshot import NOTE
from jobtracker.events import (
    Cancel,
    Command,
    Cut,
    Event,
    Feed,
    Heard,
    Lost,
    Progress,
    Replace,
    Report,
    Send,
    Submit,
    Suspect,
)
from jobtracker.tracker import JobTracker
from spill.wire import Message
from tasktracker.messages import (
    Abandon,
    AttemptFailed,
    Delivered,
    EndJob,
    Extract,
    Extracted,
    Mapped,
    RunAttempt,
    StartJob,
)

_MOST_ALERTS = 50


class Activity:
    """A `Witness`."""

    def __init__(self) -> None:
        self.is_stopped = False
        self._began = time.monotonic()
        self._lasted: float | None = None
        self._lock = threading.Lock()
        self._graph = Graph()
        self._timeline = Timeline(self._graph.label_of)
        self._alerts: deque[tuple[float, str]] = deque(maxlen=_MOST_ALERTS)
        self._backlog, self._fed, self._read = Level(), 0, 0

    @property
    def elapsed(self) -> float:
        return self._lasted or time.monotonic() - self._began

    @property
    def has_begun(self) -> bool:
        return bool(self._graph.nodes)

    def begin(self) -> None:
        self._began = time.monotonic()

    def end(self) -> None:
        with self._lock:
            self._lasted = self.elapsed

    def attending(self, tracker: JobTracker) -> AbstractContextManager[None]:
        return tracker.observed_by(self._observe)

    def started(self, running: Running) -> None:
        with self._lock:
            self._graph.add(running.ticket.number, running.job)
            if running.job.fed_from is not None:
                self._read = running.job.fed_from

    def counters(self) -> Counter[str]:
        totals = Counter[str]()
        with self._lock:
            for node in self._graph.nodes.values():
                totals.update(node.totals)
        return totals

    def view(self, final: Sequence[Measure]) -> dict[str, Any]:
        with self._lock:
            timeline, now = self._timeline, self.elapsed
            waiting = Counter(self._graph.label_of(attempt.job) for attempt in timeline.waiting)
            times, pressure = timeline.pressure.series(now)
            return {
                "jobs": list(self._graph.jobs(waiting, final)),
                "lanes": list(timeline.lanes(now, is_over=bool(self._lasted))),
                "pressure": [times, pressure, self._backlog.series(now)[1]],
                "alerts": list(self._alerts),
            }

    def _observe(self, event: Event, commands: list[Command], _tracker_time: float) -> None:
        with self._lock:
            now = self.elapsed
            self._note(event, commands, now)
            for command in commands:
                match command:
                    case Send(worker, message):
                        self._sent(worker, message, now)
                    case Report(job, Progress() | Cut() as update):
                        self._reported(self._trace(job), update, now)

    def _note(self, event: Event, commands: list[Command], now: float) -> None:
        match event:
            case Heard(worker, message):
                self._heard(worker, message, now)
            case Submit(job):
                self._graph.traces.setdefault(job, Trace())
            case Cancel(job):
                self._graph.traces.pop(job, None)
            case Feed(job, units) if self._graph.label_of(job):
                self._fed = units
                self._backlog.set(max(0, self._fed - self._read), now)
            case Suspect(worker, counters):
                notes = [each.removeprefix(NOTE) for each in counters if each.startswith(NOTE)]
                for note in notes or [f"{worker} is suspected"]:
                    self._alerts.append((now, note.removeprefix("alert: ")))
            case Lost(worker, how):
                self._timeline.lost(worker, now)
                if Replace(worker) in commands:  # else it was no longer needed
                    self._alerts.append((now, f"{worker} {how}, and is replaced"))

    def _heard(self, worker: str, message: Message, now: float) -> None:
        match message:
            case Mapped(attempt):
                self._timeline.mapped(worker, attempt, now)
            case Delivered(attempt) if self._timeline.ended(attempt, Outcome.DONE, now):
                self._trace(attempt.job).hear(message)
            case AttemptFailed(attempt) if self._timeline.ended(attempt, Outcome.FAILED, now):
                self._alerts.append(
                    (now, f"an attempt of task {attempt.task.unit} failed on {worker}")
                )
            case Extracted(job):
                self._timeline.reported(worker, job, message.seconds, now)
                self._trace(job).hear(message)

    def _sent(self, worker: str, message: Message, now: float) -> None:
        match message:
            case RunAttempt(attempt):
                self._timeline.dispatched(worker, attempt, now)
            case Abandon(attempt):
                self._timeline.ended(attempt, Outcome.ABANDONED, now)
            case EndJob(job):
                self._timeline.left(worker, job, now)
            case StartJob(job, epoch):
                self._trace(job).start(epoch)
            case Extract(job):
                self._trace(job).hear(message)

    def _reported(self, trace: Trace, update: Progress | Cut, now: float) -> None:
        if isinstance(update, Cut):
            trace.hear(update)
        elif trace.is_endless:
            self._read = update.units
            self._backlog.set(max(0, self._fed - self._read), now)
        else:
            trace.committed = update.share

    def _trace(self, job: int) -> Trace:
        """A job from before the run gets one that is thrown away."""
        return self._graph.traces.get(job) or Trace()
