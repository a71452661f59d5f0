"""Joining a Ray cluster, and putting its errors in a user's terms."""

import contextlib
import logging
import os
import re
import time
from collections.abc import Iterator
from typing import Any

import ray

from spill.curve import PORTS
from spill.errors import HopError

_USUAL_PORTS = "21000-21999"
_SETTLING = 0.5


def connect() -> None:
    """A connection that the user has made is used as it is. Ours lasts until Python exits."""
    if ray.is_initialized():
        return
    _keep_off_standard_output()
    try:
        ray.init(os.environ.get("RAY_ADDRESS", "auto"), logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise HopError(
            f"cannot join a Ray cluster: {str(error).strip().rstrip('.')}. Run on one of its "
            "machines, or start one with `ray start --head`"
        ) from None


def free_cpus() -> int:
    return int(ray.available_resources().get("CPU", 0))


def free_cpus_soon() -> int:
    """Ray takes a moment to count those that a run has just given back."""
    deadline, total = time.monotonic() + _SETTLING, ray.cluster_resources().get("CPU", 0)
    while (free := free_cpus()) < int(total) and time.monotonic() < deadline:
        time.sleep(0.05)
    return free


def ports() -> tuple[int, int]:
    text = os.environ.get(PORTS, _USUAL_PORTS)
    if (found := re.fullmatch(r"(\d+)-(\d+)", text)) and 0 < int(found[1]) < int(
        found[2]
    ) < 1 << 16:
        return int(found[1]), int(found[2])
    raise HopError(f"{PORTS} takes a range of ports, such as {_USUAL_PORTS}, not {text!r}")


@contextlib.contextmanager
def own_errors(prefix: str = "") -> Iterator[None]:
    """Raise what an actor raised as a HopError. Ray's word that it has died passes through."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, HopError):
            raise HopError(f"{prefix}{error.cause}") from None
        last_line = str(error.cause).strip().splitlines()[-1]
        raise HopError(
            f"{prefix}a machine of the cluster cannot run HOP ({last_line}). "
            "Install HOP and its extras in the environment where Ray runs there"
        ) from None


def _keep_off_standard_output() -> None:
    """Ray prints there when a node dies, in the middle of a result, and has no setting for it."""
    worker = ray._private.worker
    usual = worker.print_to_stdstream

    def as_error(data: dict[str, Any], ignore_prefix: bool) -> None:
        usual(data | {"is_err": True}, ignore_prefix)

    worker.print_to_stdstream = as_error
