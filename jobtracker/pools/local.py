"""Worker processes on this machine, forked by one launcher.

This module imports little, so that the launcher's imports run beside the client's.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tasktracker.scratch import Scratch

if TYPE_CHECKING:
    from spill.sockets import Context
    from tasktracker.shipping import Courier

MAX_REDUCERS = 16
_PATIENCE = 10.0
_ONE_THREAD = ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")
# Each batch needs the buffers that the last one freed. Giving them back costs a fault a page.
_KEEP_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "NUMPY_MADVISE_HUGEPAGE": "0",
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:5000,muzzy_decay_ms:0,oversize_threshold:0",  # for Polars
}


class LocalPool:
    """Reducers have processes of their own, so a slow or dying mapper takes none with it."""

    def __init__(self, workers: int, preload: Sequence[str]) -> None:
        self.mappers, self.reducers = workers, min(workers, MAX_REDUCERS)
        self.scratch = scratch = Scratch()
        self.address = f"ipc://{scratch.sockets}/jobtracker"
        arguments = [str(os.getpid()), str(scratch.path), str(scratch.sockets), *preload]
        self._launcher = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "tasktracker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=dict(os.environ)
            | _KEEP_MEMORY
            | dict.fromkeys(_ONE_THREAD, "1")
            | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the client to handle
        )

    @property
    def courier(self) -> Courier:
        from tasktracker.shipping import ByPickle

        return ByPickle(adopts=False)

    def start(self, context: Context, on_loss: Callable[[str], None]) -> None:
        threading.Thread(target=self._watch, args=(on_loss,), name="hop-pool", daemon=True).start()
        for number in range(self.mappers):
            self._order(f"map mapper-{number}")
            if number < self.reducers:
                self._order(f"reduce reducer-{number}")

    def wait(self, event: threading.Event, timeout: float) -> None:
        event.wait(timeout)

    def close(self) -> None:
        assert self._launcher.stdin
        self._order("stop")
        self._launcher.stdin.close()
        last_resort = threading.Timer(_PATIENCE, self._kill_all)
        last_resort.daemon = True
        with contextlib.suppress(RuntimeError):  # no thread starts once Python is exiting
            last_resort.start()
        self._launcher.wait()
        last_resort.cancel()
        self.scratch.close()

    def _kill_all(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._launcher.pid, signal.SIGKILL)

    def _order(self, line: str) -> None:
        assert self._launcher.stdin
        with contextlib.suppress(BrokenPipeError):  # `_watch` reports that
            self._launcher.stdin.write(f"{line}\n".encode())

    def _watch(self, on_loss: Callable[[str], None]) -> None:
        assert self._launcher.stdout
        with self._launcher.stdout as exits:
            for line in exits:
                name, status = line.decode().split()
                on_loss(_describe_exit(name, int(status)))
        on_loss("the process that starts HOP's workers has ended. Run the job again")


def _describe_exit(name: str, status: int) -> str:
    how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
    return (
        f"worker {name} {how}. If the machine ran out of memory, use fewer workers; if a function "
        'of yours crashed it, cluster="inline" shows where. An open Session must be opened anew'
    )
