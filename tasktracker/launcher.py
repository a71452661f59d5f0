"""The parent of a machine's workers: it imports once, forks them, and cleans up after them.

It runs no user code, so it always notices when the JobTracker's process is gone. It also runs no
Polars query, which is what makes forking safe: Polars starts its thread pool on first use.

Standard input has its `Setup` and then orders, one a line:
`map NAME`, `reduce NAME`, `kill NAME` or `stop`.
Standard output gets `started NAME PID`, `busy NAME` and `exited NAME STATUS CLUE`.
"""

import contextlib
import gc
import importlib
import os
import pickle
import select
import signal
import sys
import threading
import time
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from spill.sockets import Network
from spill.store import Store
from tasktracker import scratch
from tasktracker.clues import Clue
from tasktracker.setup import Setup
from tasktracker.shipping import ByPickle
from tasktracker.worker import Surroundings, TaskTracker

_TICK = 0.25
_PULSE_SECONDS = 0.5
_BUSY_SECONDS = 0.015  # of CPU between pulses. Threads that wait for a held GIL use less
_GRACE = 0.1  # for a user's function to return by itself once it is not wanted


@dataclass
class _Child:
    name: str
    clue: Clue
    cpu_seconds: float = 0.0


class Launcher:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._folder = setup, Path(setup.folder)
        self._children: dict[int, _Child] = {}
        self._lifeline, self._held = os.pipe()
        self._dismissed = False

    def serve(self) -> None:
        unread, next_pulse = b"", time.monotonic() + _PULSE_SECONDS
        signal.signal(signal.SIGCHLD, lambda *_: None)
        woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker)
        while not self._dismissed and os.getppid() == self._setup.parent:
            ready = select.select([0, woken], [], [], _TICK)[0]
            if woken in ready:
                os.read(woken, 1 << 16)
            if 0 in ready:
                *orders, unread = (unread + (os.read(0, 1 << 16) or b"stop\n")).split(b"\n")
                self._dismissed = b"stop" in orders
                for order in () if self._dismissed else orders:
                    self._obey(*order.decode().split())
            self._report_exits()
            if time.monotonic() >= next_pulse:
                self._report_busy()
                next_pulse = time.monotonic() + _PULSE_SECONDS
        self._dismissed = True

    def clean_up(self) -> None:
        for pid in self._children:
            os.kill(pid, signal.SIGKILL)
        for pid in self._children:
            os.waitpid(pid, 0)
        self._end_group()

    def _end_group(self) -> None:
        """End this process and all that workers have started. A living client keeps its folder."""
        if self._dismissed or self._setup.remote:
            scratch.remove(self._folder)
        else:
            scratch.remove_if_abandoned(self._folder)
        os.killpg(0, signal.SIGKILL)

    def _obey(self, verb: str, name: str) -> None:
        if verb != "kill":
            self._fork(verb, name)
            return
        for pid, child in self._children.items():
            if child.name == name:
                os.kill(pid, signal.SIGKILL)

    def _report_exits(self) -> None:
        while self._children and (exited := os.waitpid(-1, os.WNOHANG))[0]:
            child, status = self._children.pop(exited[0]), os.waitstatus_to_exitcode(exited[1])
            _say("exited", child.name, status, child.clue.read())

    def _report_busy(self) -> None:
        """Native code that holds the GIL stops a worker's heartbeats, but not its use of CPU."""
        import psutil  # only now, as a short run never needs it

        for pid, child in self._children.items():
            with contextlib.suppress(psutil.Error):
                before, child.cpu_seconds = (
                    child.cpu_seconds,
                    sum(psutil.Process(pid).cpu_times()[:2]),
                )
                if child.cpu_seconds - before > _BUSY_SECONDS:
                    _say("busy", child.name)

    def _fork(self, role: str, name: str) -> None:
        clue = Clue()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()  # the threads that it warns of are the allocators' own
        if pid:
            self._children[pid] = _Child(name, clue)
            _say("started", name, pid)
            return
        try:
            self._be_worker(role, name, clue)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _be_worker(self, role: str, name: str, clue: Clue) -> NoReturn:
        os.close(self._held)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # what a user's function prints must not mix with results
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        threading.excepthook = _die
        threading.Thread(target=self._outlive_nobody, daemon=True).start()

        setup = self._setup
        network = setup.remote.join() if setup.remote else Network()
        surroundings = Surroundings(
            setup.jobtracker,
            network,
            Store(self._folder, setup.store_bytes),
            ByPickle(network, home=lambda: None),
            clue,
            _interrupt_soon,
        )
        place = setup.place.replace("{}", name) if role == "reduce" else None
        tracker = TaskTracker(name, role == "map", place, surroundings)
        signal.signal(signal.SIGUSR1, lambda *_: tracker.leave_unwanted_work())
        while True:
            tracker.work()

    def _outlive_nobody(self) -> None:
        os.read(self._lifeline, 1)
        self._end_group()


def _say(*words: object) -> None:
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def _interrupt_soon() -> None:
    task_thread = threading.main_thread().ident
    threading.Timer(_GRACE, signal.pthread_kill, (task_thread, signal.SIGUSR1)).start()


def _die(failure: threading.ExceptHookArgs) -> None:
    """A worker that has lost one of its own threads would hang its jobs."""
    threading.__excepthook__(failure)
    if failure.thread and failure.thread.name.startswith("hop-"):
        os._exit(1)


def main() -> None:
    with open(0, "rb", buffering=0, closefd=False) as orders:
        setup: Setup = pickle.load(orders)
    launcher = Launcher(setup)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        for module in setup.preload:
            importlib.import_module(module)
        gc.freeze()
        gc.set_threshold(500_000)  # a batch makes many small containers, and frees them itself
        gc.enable()
        with contextlib.suppress(BrokenPipeError):
            launcher.serve()
    except Exception:
        traceback.print_exc()
    finally:
        launcher.clean_up()
