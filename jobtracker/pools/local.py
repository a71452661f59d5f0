"""Worker processes on this machine, forked by one launcher.

This module imports little, so that the launcher's imports run beside the client's.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tasktracker.scratch import Scratch

if TYPE_CHECKING:
    from jobtracker.events import Event
    from spill.sockets import Context
    from tasktracker.shipping import Courier

_MOST_REDUCERS = 16
_PATIENCE = 10.0
_ONE_THREAD = ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")
_ONE_ARENA = "muzzy_decay_ms:0,oversize_threshold:0,narenas:1"  # for Polars' allocator
_MOST_FAILED_LAUNCHES = 3


class LocalPool:
    """Reducers have processes of their own, so a slow or dying mapper takes none with it."""

    def __init__(
        self, workers: int, preload: Sequence[str], store_bytes: int, spare_bytes: int
    ) -> None:
        """Each worker keeps `store_bytes` of spills in memory, and `spare_bytes` once freed."""
        self.mappers, self.reducers = workers, reducers_for(workers)
        self.scratch = scratch = Scratch()
        self.address = f"ipc://{scratch.sockets}/jobtracker"
        self.pids: dict[str, int] = {}
        self._arguments = [os.getpid(), scratch.path, scratch.sockets, store_bytes, *preload]
        self._environment = _environment(spare_bytes)
        self._numbers = {role: itertools.count() for role in ("map", "reduce")}
        self._ordered: set[str] = set()
        self._lock = threading.RLock()
        self._closed = False
        self._launcher = self._launch()

    @property
    def courier(self) -> Courier:
        from tasktracker.shipping import ByPickle

        return ByPickle(adopts=False)

    def start(self, context: Context, notify: Callable[[Event], None]) -> None:
        for number in range(self.mappers):
            self._add("map")
            if number < self.reducers:
                self._add("reduce")
        threading.Thread(target=self._watch, args=(notify,), name="hop-pool", daemon=True).start()

    def kill(self, worker: str) -> None:
        self._order(f"kill {worker}")

    def replace(self, worker: str) -> None:
        self._add("map" if worker.startswith("map") else "reduce")

    def wait(self, event: threading.Event, timeout: float) -> None:
        event.wait(timeout)

    def wake(self) -> None:
        pass

    def close(self) -> None:
        with self._lock:
            self._order("stop")
            self._closed = True
        last_resort = threading.Timer(_PATIENCE, self._kill_all)
        last_resort.daemon = True
        with contextlib.suppress(RuntimeError):  # no thread starts once Python is exiting
            last_resort.start()
        self._reap()
        last_resort.cancel()
        self.scratch.close()

    def _launch(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "tasktracker", *map(str, self._arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=self._environment,
            start_new_session=True,  # Ctrl-C is for the client to handle
        )

    def _reap(self) -> None:
        assert self._launcher.stdin
        self._launcher.stdin.close()
        self._launcher.wait()

    def _kill_all(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._launcher.pid, signal.SIGKILL)

    def _add(self, role: str) -> None:
        with self._lock:
            name = f"{'mapper' if role == 'map' else 'reducer'}-{next(self._numbers[role])}"
            self._ordered.add(name)
            self._order(f"{role} {name}")

    def _order(self, line: str) -> None:
        with self._lock, contextlib.suppress(BrokenPipeError):  # `_watch` deals with that
            if self._launcher.stdin and not self._closed:
                self._launcher.stdin.write(f"{line}\n".encode())
                os.kill(self._launcher.pid, signal.SIGCONT)  # someone may have stopped it too

    def _watch(self, notify: Callable[[Event], None]) -> None:
        """Pass on what the launcher says. If it dies, its workers do, and a new one starts."""
        from jobtracker.events import Broken, Lost

        failed_launches = 0
        while True:
            failed_launches = 1 if self._relay(notify) else failed_launches + 1
            with self._lock:
                if self._closed:
                    return
                self._kill_all()
                if failed_launches > _MOST_FAILED_LAUNCHES:
                    notify(Broken("the process that starts HOP's workers keeps failing"))
                    return
                self._reap()
                self._launcher, lost, self._ordered = self._launch(), self._ordered, set()
                self.pids.clear()
            for name in lost:
                notify(Lost(name, "ended with the process that had started it"))

    def _relay(self, notify: Callable[[Event], None]) -> bool:
        """Until the launcher ends. False if it never said anything."""
        from jobtracker.events import Alive, Lost

        assert self._launcher.stdout
        line = b""
        with io.BufferedReader(self._launcher.stdout) as lines:  # type: ignore[type-var]
            for line in lines:
                match line.decode().split():
                    case "started", name, pid:
                        self.pids[name] = int(pid)
                        notify(Alive(name))
                    case "busy", name:
                        notify(Alive(name))
                    case "exited", name, status, clue:
                        del self.pids[name]
                        self._ordered.discard(name)
                        notify(Lost(name, _describe_exit(int(status)), int(clue)))
        return bool(line)


def reducers_for(workers: int) -> int:
    return min(workers, _MOST_REDUCERS)


def _environment(spare_bytes: int) -> dict[str, str]:
    # Each batch needs the buffers that the last one freed. Giving them back costs a fault a page.
    decay_ms = (spare_bytes >> 20) ** 2 // 4  # it keeps what was freed in about this long
    keep_memory = {
        "MALLOC_ARENA_MAX": "1",
        "MALLOC_MMAP_THRESHOLD_": str(min(spare_bytes // 4, 32 << 20)),
        "MALLOC_TRIM_THRESHOLD_": str(spare_bytes),
        "NUMPY_MADVISE_HUGEPAGE": "0",
        "POLARS_ROW_GROUP_PREFETCH_SIZE": "2",
        "_RJEM_MALLOC_CONF": f"dirty_decay_ms:{decay_ms},{_ONE_ARENA}",
    }
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return dict(os.environ) | keep_memory | dict.fromkeys(_ONE_THREAD, "1") | path


def _describe_exit(status: int) -> str:
    return f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
