"""Workers on a Ray cluster. Ray finds them CPUs and says when one is gone; spills never pass it.

Each CPU is a slot, with one mapper. Reducers mostly wait, so they are spread over the slots. A slot
that Ray cannot place yet stays asked for, which is what an autoscaler goes by.
"""

import contextlib
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray

from jobtracker.events import Broken, Event, Lost, Resize
from jobtracker.names import MAPPER, REDUCER, Names, is_mapper
from jobtracker.pools import MOST_REMOTE_REDUCERS, Pool, ray_client
from jobtracker.pools.launch import understand
from jobtracker.pools.slot import News, Slot, versions
from spill.curve import CurveNetwork, Terms, new_secret
from spill.errors import HopError
from spill.lending import Lender
from tasktracker.homes import ShippedHome
from tasktracker.scratch import Scratch
from tasktracker.setup import Remote, Setup
from tasktracker.shipping import ByPickle
from tasktracker.vitals import Vitals

_CALLS_A_SECOND = 400
_GRACE, _LONGEST_WAIT, _CLOSING = 5.0, 600.0, 3.0

_NO_CPU = (
    "Ray has no worker for this run. Look for a free CPU in `ray status`, and check that HOP is "
    "installed on every machine"
)

_Actor = ray.remote(num_cpus=1, max_concurrency=4, scheduling_strategy="SPREAD")(Slot)


@dataclass(eq=False)
class _Slot:
    actor: Any
    host: str | None = None
    """None until it is open."""
    workers: set[str] = field(default_factory=set)
    last_heard: float = field(default_factory=time.monotonic)

    @property
    def has_mapper(self) -> bool:
        return any(map(is_mapper, self.workers))


class RayPool(Pool):
    is_remote = True

    def __init__(
        self,
        workers: int | None,
        preload: tuple[str, ...],
        store_bytes: int,
        spare_bytes: int,
        timeout: float,
    ) -> None:
        """With no number of `workers`, it takes each CPU that is free or comes free."""
        self._terms = Terms(new_secret(), ray_client.ports(), patience=timeout + 2)
        ray_client.connect()
        self._grows, self._timeout = workers is None, timeout
        self._room = max(1, ray_client.free_cpus_soon())
        self.mappers = workers or self._room
        self.reducers = min(self.mappers, MOST_REMOTE_REDUCERS)
        self.place = f"tcp://{ray.util.get_node_ip_address()}"
        self.network, self.scratch, self.pids = CurveNetwork(self._terms), Scratch(), {}
        self.courier = ByPickle(self.network, ShippedHome.here)
        self._lender = Lender(self.network, self.place, self.scratch.path)
        self._preload, self._bytes, self._versions = preload, (store_bytes, spare_bytes), versions()
        self._slots: list[_Slot] = []
        self._unfit: list[_Slot] = []
        """They keep their CPUs, or Ray would offer those again."""
        self._calls: dict[Any, _Slot] = {}
        self._names, self._unplaced = Names(), list[str]()
        self._vitals: dict[str, Vitals] | None = None
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, name="hop-pool", daemon=True)

    def start(self, jobtracker: str, notify: Callable[[Event], None]) -> None:
        remote = Remote(self._terms, self._lender.address, str(self.scratch.path))
        self._setup = Setup(os.getpid(), "", jobtracker, "", self._bytes[0], self._preload, remote)
        self._notify = notify
        self._open_first(min(self.mappers, self._room))
        roles = [MAPPER] * self.mappers + [REDUCER] * self.reducers
        with self._lock:
            self._unplaced += map(self._names.like, roles)
            self._place()
        self._thread.start()

    def kill(self, worker: str) -> None:
        with self._lock:
            for slot in (each for each in self._slots if worker in each.workers):
                slot.actor.kill.remote(worker)

    def replace(self, worker: str) -> None:
        with self._lock:
            self._unplaced.append(self._names.like(worker))
            self._place()

    def check_everywhere(self, check: Callable[[], object]) -> None:
        with self._lock:
            one_each = {slot.host: slot for slot in self._open}
        calls = {host: slot.actor.call.remote(check) for host, slot in one_each.items()}
        ray.wait(list(calls.values()), num_returns=len(calls), timeout=self._timeout)
        for host, call in calls.items():
            with (
                contextlib.suppress(ray.exceptions.RayError),  # a machine that is being lost
                ray_client.own_errors(f"for the workers on {host}, "),
            ):
                ray.get(call, timeout=0)

    def vitals(self) -> dict[str, Vitals]:
        with self._lock:
            self._vitals = {
                name: each for name, each in (self._vitals or {}).items() if name in self.pids
            }
            return dict(self._vitals)

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()
        if ray.is_initialized():  # or else its actors are gone, and their launchers clean up
            closing = [slot.actor.close.remote() for slot in self._open]
            ray.wait(closing, num_returns=len(closing), timeout=_CLOSING)
            for slot in (*self._slots, *self._unfit):
                ray.kill(slot.actor)
        self._lender.close()
        super().close()

    @property
    def _open(self) -> list[_Slot]:
        return [slot for slot in self._slots if slot.host]

    def _open_first(self, count: int) -> None:
        """Wait for the slots that have room, so that reducers spread and faults show now."""
        self._ask_for(self.mappers)
        began, opened, has_said = time.monotonic(), 0, False
        deadline = began + _LONGEST_WAIT
        while self._calls and opened < count and (now := time.monotonic()) < deadline:
            for call in self._answered():
                self._hear(call)
            if len(self._open) > opened:
                opened, deadline = len(self._open), now + _GRACE
            elif not (opened or has_said) and now > began + 2 * _GRACE:
                print("hop: waiting for the Ray cluster to have a free CPU", file=sys.stderr)
                has_said = True
        if not self._open:
            raise HopError(_NO_CPU)

    def _watch(self) -> None:
        try:
            next_review = last_had_slots = time.monotonic()
            while not self._closed.is_set() and ray.is_initialized():
                calls = self._answered()
                with self._lock:
                    for call in calls:
                        self._hear_or_shun(call)
                    self._place()
                if time.monotonic() >= next_review:
                    self._review(ray_client.free_cpus() if self._grows else 0)
                    next_review = time.monotonic() + 1
                    last_had_slots = next_review if self._open else last_had_slots
                    if next_review > last_had_slots + _LONGEST_WAIT:
                        self._notify(Broken(_NO_CPU))
        except Exception:
            self._notify(Broken(f"the Ray cluster failed:\n{traceback.format_exc()}"))

    def _answered(self) -> list[Any]:
        calls = list(self._calls)
        if not (calls and ray.wait(calls, timeout=0.1)[0]):
            self._closed.wait(0 if calls else 0.1)
            return []
        return list(ray.wait(calls, num_returns=len(calls), timeout=0)[0])

    def _hear_or_shun(self, call: Any) -> None:
        """A machine that joins unfit is no reason to fail a job."""
        slot = self._calls[call]
        try:
            self._hear(call)
        except HopError as error:
            print(f"hop: a machine is left out: {error}", file=sys.stderr)
            self._forget(slot, "could not be used")
            self._unfit.append(slot)

    def _hear(self, call: Any) -> None:
        slot = self._calls.pop(call)
        try:
            with ray_client.own_errors():
                answer = ray.get(call)
        except ray.exceptions.RayError:
            self._drop(slot, f"was lost with its machine or its Ray actor, on {slot.host}")
            return
        slot.last_heard = time.monotonic()
        if not isinstance(answer, News):
            slot.host = answer
            self._grow()
        elif not self._pass_on(slot, answer):
            return
        usual = 1.0 if self._vitals is None else 0.25
        seconds = min(max(usual, len(self._slots) / _CALLS_A_SECOND), self._timeout / 3)
        self._calls[slot.actor.news.remote(seconds, self._vitals is not None)] = slot

    def _pass_on(self, slot: _Slot, news: News) -> bool:
        """False if there will be no more."""
        for line in news.lines:
            if isinstance(event := understand(line, self.pids), Lost):
                slot.workers.remove(event.worker)
            self._notify(event)
        if self._vitals is not None:
            self._vitals |= news.vitals
        if news.has_ended:
            self._drop(slot, "ended with the process that had started it")
        return not news.has_ended

    def _grow(self) -> None:
        if self._grows and len(self._open) > self.mappers:
            self.mappers = len(self._open)
            reducers = min(self.mappers, MOST_REMOTE_REDUCERS)
            self._notify(Resize(self.mappers, reducers))
            self.reducers = reducers

    def _review(self, free_cpus: int) -> None:
        with self._lock:
            wanted = sum(slot.has_mapper for slot in self._slots)
            wanted += sum(map(is_mapper, self._unplaced))
            for slot in list(self._slots):
                is_silent = time.monotonic() > slot.last_heard + self._timeout
                is_spare = len(self._slots) > wanted and not slot.workers
                if is_silent and slot.host:
                    self._drop(slot, f"was on {slot.host}, which stopped answering")
                elif is_spare and (is_silent or not self._grows):
                    self._drop(slot, "")  # another job got its CPU, or a stream's burst has passed
            is_settled = len(self._open) == len(self._slots)
            self._ask_for(max(wanted - len(self._slots), free_cpus * is_settled))

    def _ask_for(self, count: int) -> None:
        for _ in range(count):
            self._slots.append(slot := _Slot(_Actor.remote()))
            self._calls[slot.actor.open.remote(self._setup, self._bytes[1], self._versions)] = slot

    def _place(self) -> None:
        slots = self._open if self._unplaced else []
        free = [slot for slot in slots if not slot.has_mapper]
        for name in list(self._unplaced):
            if is_mapper(name):
                slot = free.pop() if free else None
            else:
                slot = min(slots, key=lambda slot: len(slot.workers), default=None)
            if slot:
                self._unplaced.remove(name)
                slot.workers.add(name)
                slot.actor.start.remote(name)

    def _drop(self, slot: _Slot, how: str) -> None:
        ray.kill(slot.actor)
        self._forget(slot, how)

    def _forget(self, slot: _Slot, how: str) -> None:
        self._slots.remove(slot)
        self._calls = {call: each for call, each in self._calls.items() if each is not slot}
        for name in slot.workers:
            self.pids.pop(name, None)
            self._notify(Lost(name, how))
