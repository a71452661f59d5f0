"""The `memory` setting, and how it is shared out between processes and their buffers."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hop.errors import brief
from spill.errors import HopError

KiB, MiB = 1 << 10, 1 << 20
_SIZE = re.compile(r"(\d+\.?\d*) *(?:([kmgt])i?)?b?", re.IGNORECASE)


def parse_size(size: int | str) -> int:
    """Bytes, from a number of them or text such as "512MB". Units are powers of 1024."""
    if found := _SIZE.fullmatch(str(size).strip()):
        number = int(float(found[1]) * KiB ** " kmgt".index((found[2] or " ").lower()))
        if number >= MiB:
            return number
    raise HopError(f'memory takes a size of 1MB or more, such as "512MB", not {brief(size)}')


def default_memory(root: Path = Path("/")) -> int:
    """A quarter of what the machine has, or of the least that a cgroup around us allows."""
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_limits(root)]) // 4


def _limits(root: Path) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _number, controllers, path = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
            for group in (Path(path), *Path(path).parents):
                with contextlib.suppress(OSError, ValueError):
                    folder = root / "sys/fs/cgroup" / controllers / group.relative_to("/")
                    yield int((folder / name).read_text())


@dataclass(frozen=True)
class Memory:
    """Each worker has an equal share. The divisors allow for the copies that work on data makes.

    The upper bounds are where more memory stops helping.
    """

    total: int
    workers: int

    @property
    def batch(self) -> int:
        """Of input."""
        return self._part(64, 256 * KiB, 8 * MiB)

    @property
    def buffer(self) -> int:
        """Of map output. Two more may be with the spill thread."""
        return self._part(48, 256 * KiB, 32 * MiB)

    @property
    def credit(self) -> int:
        return self._part(24, 512 * KiB, 64 * MiB)

    @property
    def store(self) -> int:
        """Spills that wait in memory."""
        return self._part(12, 256 * KiB, 128 * MiB)

    @property
    def spare(self) -> int:
        """Freed memory that the allocators may keep."""
        return self._part(8, MiB, 256 * MiB)

    @property
    def state(self) -> int:
        """The aggregates that a reducer merges at once."""
        return self._part(12, 256 * KiB, 64 * MiB)

    @property
    def key(self) -> int:
        """One key's values, past which they are sorted on disk."""
        return self._part(12, 256 * KiB, 2048 * MiB)

    @property
    def broadcast(self) -> int:
        """A side of a join that every worker holds."""
        return self._part(8, 256 * KiB, 64 * MiB)

    @property
    def merge(self) -> int:
        """For merging sorted runs."""
        return self._part(4, 2 * MiB, 384 * MiB)

    def _part(self, divisor: int, least: int, most: int) -> int:
        return max(least, min(self.total // self.workers // divisor, most))
