"""The real JobTracker, with its channels and its encoding, before a thousand simulated workers.

Time is simulated, and only the JobTracker's CPU is real. Its socket's own cost is measured apart.
"""

import heapq
import itertools
import random
import time
import tracemalloc
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from experiments.results import report
from experiments.suite import experiment, sized
from hop.planner import MOST_TASKS
from hop.sources.layout import BATCH_BYTES, Grain, Layout
from jobtracker import events
from jobtracker.pools import MOST_REMOTE_REDUCERS
from jobtracker.scheduler import Scheduler
from jobtracker.switchboard import Switchboard
from spill import curve, wire
from spill.channel import Channel, Packet
from tasktracker import messages

INPUT_BYTES = 10**13
BYTES_A_SECOND = 100e6
"""That one worker maps."""

_LATENCY = 0.0005


@experiment
def scale(rounds: int) -> None:
    """A sampled job on 10 TB, with a snapshot every half second."""
    per_message = _socket_seconds()
    report("The JobTracker's socket, for each message", 1e6 * per_message, unit="µs")
    for workers in sized((1000, 4000, 16_000), (40,)):
        (job := Job(workers, sized(INPUT_BYTES, 10**9))).run()
        traffic, work = job.traffic, f"{workers:,} workers, {job.tasks:,} tasks"
        busy = (job.cpu + per_message * traffic["all"]) / job.now
        report(f"{work}: the job", job.now, "perfect", job.least_seconds)
        report(f"{work}: the JobTracker is busy", 100 * busy, unit="%")
        report(f"{work}: CPU for each task", 1e3 * busy * job.now / job.tasks, unit="ms")
        for kind in ("heartbeats", "others"):
            report(f"{work}: {kind} for each task", traffic[kind] / job.tasks, unit="messages")
    report("1,000 workers: the JobTracker's memory", _peak_bytes() / 1e6, unit="MB")


class Job:
    def __init__(self, workers: int, size: int) -> None:
        grain = Grain(seed=0, largest_task=max(BATCH_BYTES, size // MOST_TASKS))
        self.tasks = Layout.choose(size, grain, 1).tasks
        self.least_seconds = size / BYTES_A_SECOND / workers
        self.task_seconds, self.draw = size / self.tasks / BYTES_A_SECOND, random.Random(0)
        self.now = self.cpu = 0.0
        self.traffic, self.commits = Counter[str](), Counter[str]()
        self._agenda: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._numbers, self._is_done = itertools.count(), False
        reducers = min(workers, MOST_REMOTE_REDUCERS)
        self._board = Switchboard(Scheduler(workers, reducers, timeout=10))
        names = [f"mapper-{n}" for n in range(workers)] + [f"reducer-{n}" for n in range(reducers)]
        self._workers = {name: _Worker(self, name) for name in names}
        cadence = events.Cadence(seconds=0.5)
        spec = events.JobSpec(
            b"map", b"reduce", self.tasks, reducers, cadence=cadence, sampled=True
        )
        self._step(lambda: self._board.handle(events.Submit(0, spec), self.now))

    def run(self, until: float = float("inf")) -> None:
        while not self._is_done and self.now < until:
            self.now, _number, action, arguments = heapq.heappop(self._agenda)
            action(*arguments)
        assert not self._is_done or self.commits["reducer-0"] == self.tasks

    def after(self, seconds: float, action: Callable[..., None], *arguments: Any) -> None:
        heapq.heappush(self._agenda, (self.now + seconds, next(self._numbers), action, arguments))

    def hear(self, name: str, packet: Packet) -> None:
        self._count(packet)
        data = wire.encode(packet)
        self._step(lambda: self._board.receive(name, wire.decode(data), self.now))

    def _step(self, decide: Callable[[], list[events.Command]]) -> None:
        began = time.perf_counter()
        commands = decide()
        for command in commands:
            if isinstance(command, events.Send):
                wire.encode(command.message)
        self.cpu += time.perf_counter() - began
        for command in commands:
            match command:
                case events.Send(name, packet):
                    self._count(packet)
                    self.after(_LATENCY, self._workers[name].receive, packet)
                case events.Report(_, events.Cut(final=True)):
                    self._is_done = True

    def _count(self, packet: Any) -> None:
        self.traffic["all"] += 1
        self.traffic["others" if hasattr(packet, "message") else "heartbeats"] += 1


class _Worker:
    def __init__(self, job: Job, name: str) -> None:
        self._job, self._name, self._channel = job, name, Channel()
        self._queue: deque[messages.RunAttempt] = deque()
        self._partitions: list[int] = []
        maps = name.startswith("mapper")
        self._report(messages.Hello(maps, None if maps else f"tcp://10.0.0.1:{name}"))
        job.after(job.draw.uniform(0, messages.HEARTBEAT_SECONDS), self._beat)

    def receive(self, packet: Packet) -> None:
        for order in self._channel.receive(packet)[0]:
            match order:
                case messages.StartJob(reduce=messages.Reduce(partitions=partitions)):
                    self._partitions = list(partitions)
                    self._report(messages.Ready(0, 0))
                case messages.RunAttempt():
                    self._queue.append(order)
                    if len(self._queue) == 1:
                        self._begin()
                case messages.Commits() if self._name == "reducer-0":
                    self._job.commits[self._name] += len(list(order))
                case messages.Extract(_, cut):
                    for partition in self._partitions:
                        self._report(
                            messages.Extracted(0, 0, cut, partition, bytes(2000), {}, 0.01)
                        )

    def _begin(self) -> None:
        self._job.after(self._job.task_seconds * self._job.draw.uniform(0.8, 1.2), self._finish)

    def _finish(self) -> None:
        attempt, counters = self._queue.popleft().attempt, {f"counter {n}": n for n in range(12)}
        self._report(messages.Mapped(attempt))
        self._report(messages.Delivered(attempt, 1 / self._job.tasks, None, counters))
        if self._queue:
            self._begin()

    def _beat(self) -> None:
        self._job.hear(self._name, self._channel.beat())
        self._job.after(messages.HEARTBEAT_SECONDS, self._beat)

    def _report(self, message: wire.Message) -> None:
        self._job.after(_LATENCY, self._job.hear, self._name, self._channel.send(message))


def _peak_bytes() -> int:
    """With the simulated workers, once two rounds of tasks are in. It is level from then on."""
    tracemalloc.start()
    (job := Job(sized(1000, 40), sized(INPUT_BYTES, 10**9))).run(until=2.5 * job.task_seconds)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _socket_seconds(count: int = 5000) -> float:
    """On the JobTracker's thread. ZeroMQ's own thread does the encrypting."""
    network = curve.CurveNetwork(curve.Terms(curve.new_secret(), (21000, 21999), 10))
    listener, address = network.listen("tcp://127.0.0.1")
    with listener, network.connect(address) as worker:
        for _ in range(count):
            worker.send(bytes(60))
        listener.poll()
        began = time.thread_time()
        for _ in range(count):
            listener.send_multipart(listener.recv_multipart())
        seconds = time.thread_time() - began
    network.close()
    return seconds / count / 2
