"""The parent of a machine's workers: it imports once, forks them, and cleans up after them.

It runs no user code, so it always notices when the JobTracker's process is gone. It also runs no
Polars query, which is what makes forking safe: Polars starts its thread pool on first use.

Orders come on standard input, one a line: `map NAME`, `reduce NAME` or `stop`. Standard output
gets `NAME STATUS` when a worker exits.
"""

import contextlib
import gc
import importlib
import os
import select
import signal
import sys
import threading
import traceback
import warnings
from pathlib import Path
from typing import NoReturn

import zmq

from tasktracker import scratch
from tasktracker.messages import Hello
from tasktracker.shipping import ByPickle
from tasktracker.worker import TaskTracker

_TICK = 0.1
_GRACE = 0.2  # seconds for a user's function to return by itself once its job has ended


class Launcher:
    def __init__(self, parent: int, folder: Path, sockets: Path) -> None:
        self._parent, self._folder, self._sockets = parent, folder, sockets
        self._workers: dict[int, str] = {}
        self._lifeline, self._held = os.pipe()

    def serve(self) -> None:
        unread = b""
        while os.getppid() == self._parent:
            if select.select([0], [], [], _TICK)[0]:
                *orders, unread = (unread + (os.read(0, 1 << 16) or b"stop\n")).split(b"\n")
                if b"stop" in orders:
                    return
                for order in orders:
                    self._fork(*order.decode().split())
            self._report_exits()

    def clean_up(self) -> None:
        for pid in self._workers:
            os.kill(pid, signal.SIGKILL)
        for pid in self._workers:
            os.waitpid(pid, 0)
        self._end_group()

    def _end_group(self) -> None:
        """End this process and all that workers have started."""
        scratch.remove(self._folder)
        os.killpg(0, signal.SIGKILL)

    def _report_exits(self) -> None:
        while self._workers and (exited := os.waitpid(-1, os.WNOHANG))[0]:
            print(self._workers.pop(exited[0]), os.waitstatus_to_exitcode(exited[1]), flush=True)

    def _fork(self, role: str, name: str) -> None:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()  # the threads that it warns of are the allocators' own
        if pid:
            self._workers[pid] = name
            return
        try:
            self._be_worker(role, name)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _be_worker(self, role: str, name: str) -> NoReturn:
        os.close(self._held)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # what a user's function prints must not mix with results
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.excepthook = _die
        threading.Thread(target=self._outlive_nobody, daemon=True).start()

        address = f"ipc://{self._sockets}/{name}" if role == "reduce" else None
        tracker = TaskTracker(
            name,
            Hello(maps=role == "map", address=address),
            f"ipc://{self._sockets}/jobtracker",
            zmq.Context(),
            self._folder,
            ByPickle(adopts=True),
            on_end=_interrupt_soon,
        )
        signal.signal(signal.SIGUSR1, lambda *_: tracker.abandon_ended_work())
        while True:
            tracker.work()

    def _outlive_nobody(self) -> None:
        os.read(self._lifeline, 1)
        self._end_group()


def _interrupt_soon() -> None:
    task_thread = threading.main_thread().ident
    threading.Timer(_GRACE, signal.pthread_kill, (task_thread, signal.SIGUSR1)).start()


def _die(failure: threading.ExceptHookArgs) -> None:
    """A worker that has lost one of its own threads would hang its jobs."""
    threading.__excepthook__(failure)
    if failure.thread and failure.thread.name.startswith("hop-"):
        os._exit(1)


def main(parent: str, folder: str, sockets: str, *preload: str) -> None:
    launcher = Launcher(int(parent), Path(folder), Path(sockets))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        for module in preload:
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
