"""What a program needs of the process that it came from: its folder and the user's modules."""

import contextlib
import functools
import hashlib
import os
import pickle
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from spill.errors import HopError
from tasktracker.context import scratch

PACKAGES = ("hop", "jobtracker", "monitor", "spill", "tasktracker")
ROOT = Path(__file__).parents[1]
LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())

_LARGEST_DATA_FILE, _MOST_BYTES = 1 << 20, 64 << 20
_PREFIX = "modules-"


@dataclass(frozen=True)
class Home:
    """For a worker that sees the same files."""

    folder: str = field(default_factory=os.getcwd)
    path: tuple[str, ...] = field(default_factory=lambda: tuple(sys.path))

    def adopt(self) -> None:
        os.chdir(self.folder)
        sys.path[:] = self.path


@dataclass(frozen=True)
class ShippedHome:
    """For a worker on another machine."""

    folder: str
    digest: str
    files: dict[str, bytes]

    @classmethod
    def here(cls) -> Self:
        found = ((name, path, path.stat()) for name, path in dict(_users_files()).items())
        listing = tuple((name, path, at.st_size, at.st_mtime_ns) for name, path, at in found)
        return cls(os.getcwd(), *_read(listing))

    def adopt(self) -> None:
        with contextlib.suppress(OSError):
            os.chdir(self.folder)
        if not (root := scratch.get() / f"{_PREFIX}{self.digest}").exists():
            draft = Path(tempfile.mkdtemp(dir=root.parent))
            for name, data in self.files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(data)
            with contextlib.suppress(OSError):  # another worker was first
                draft.rename(root)
        earlier = str(root.with_name(_PREFIX))
        sys.path[:] = [str(root), *(each for each in sys.path if not each.startswith(earlier))]


@functools.lru_cache(maxsize=1)
def _read(listing: tuple[tuple[str, Path, int, int], ...]) -> tuple[str, dict[str, bytes]]:
    if (total := sum(size for _name, _path, size, _time in listing)) > _MOST_BYTES:
        largest = max(listing, key=lambda each: each[2])[0]
        raise HopError(
            f"your modules take {total >> 20} MiB, and HOP ships at most {_MOST_BYTES >> 20} to a "
            f"cluster. Install large packages, such as that of {largest}, on every machine"
        )
    files = {name: path.read_bytes() for name, path, _size, _time in listing}
    return hashlib.sha256(pickle.dumps(files)).hexdigest()[:16], files


def _users_files() -> Iterator[tuple[str, Path]]:
    """The modules beside the script, and all that are imported but not installed."""
    if not (beside := os.path.abspath(sys.path[0])).startswith(LIBRARIES):
        yield from ((path.name, path) for path in Path(beside).glob("*.py") if path.is_file())
    for name, module in list(sys.modules.items()):
        spec = None if "." in name or name == "__main__" else getattr(module, "__spec__", None)
        if spec is None or (name in PACKAGES and spec.origin == str(ROOT / name / "__init__.py")):
            continue
        for folder in spec.submodule_search_locations or ():
            if not folder.startswith(LIBRARIES):
                yield from _package(name, Path(folder), with_data=spec.has_location)
        is_plain = spec.has_location and not spec.submodule_search_locations
        if is_plain and not spec.origin.startswith(LIBRARIES) and os.path.isfile(spec.origin):
            yield os.path.basename(spec.origin), Path(spec.origin)


def _package(name: str, folder: Path, with_data: bool) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.rglob("*")):
        inner = path.relative_to(folder)
        if path.is_file() and not any(
            part.startswith((".", "__pycache__")) for part in inner.parts
        ):
            is_small_data = with_data and path.stat().st_size <= _LARGEST_DATA_FILE
            if is_small_data or path.suffix in (".py", ".so"):
                yield f"{name}/{inner}", path
