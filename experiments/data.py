"""The experiments' inputs, built once into a cache folder.

Text comes from Debian's packages. The quick form downloads nothing: its text is made up, and all
its inputs are small.
"""

import codecs
import fcntl
import gzip
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from experiments.suite import options, sized

CACHE = Path(os.environ.get("HOP_DATA", Path.home() / ".cache" / "hop-experiments"))


def folder(of_text: bool = False) -> Path:
    """Where inputs are kept. Those made from a user's text have a folder for each version."""
    path = sized(CACHE, CACHE / "quick")
    if of_text and options.text:
        version = f"{options.text} {options.text.stat().st_mtime_ns}"
        path /= hashlib.sha256(os.fsencode(version)).hexdigest()[:16]
    path.mkdir(parents=True, exist_ok=True)
    return path


def cached(
    name: str, of_text: bool = False
) -> Callable[[Callable[[Path], None]], Callable[[], Path]]:
    """Make a function that fills a path into one that returns the path, filled."""

    def decorate(build: Callable[[Path], None]) -> Callable[[], Path]:
        @wraps(build)
        def get() -> Path:
            path = folder(of_text) / name
            with open(path.with_name(f".{name}.lock"), "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not path.exists():
                    print(f"building {path}", file=sys.stderr, flush=True)
                    with scratch() as draft:
                        build(draft / name)
                        (draft / name).rename(path)
            return path

        return get

    return decorate


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the disk that the inputs are on."""
    with tempfile.TemporaryDirectory(dir=folder()) as name:
        yield Path(name)


def slices(path: Path, count: int) -> list[tuple[int, int]]:
    """The starts and ends of about equal parts of a file, in whole lines."""
    size, edges = path.stat().st_size, {0}
    with open(path, "rb") as file:
        for number in range(1, count + 1):
            edges.add(file.seek(number * size // count) + len(file.readline()))
    return list(pairwise(sorted(edges)))


def read_slice(path: Path, start: int, end: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(end - start)


@contextmanager
def _debian(package: str, member: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(["apt-get", "download", "-qq", package], cwd=root, check=True)
        subprocess.run(["dpkg", "-x", *Path(root).glob("*.deb"), root], check=True)
        yield Path(root, member)


def _linux_files() -> Iterator[tuple[str, bytes]]:
    """The UTF-8 files without NUL, in the order of the archive."""
    if options.quick:
        yield from ((f"{n % 7}/{n}.c", made_up_text(10_000, n)) for n in range(50))
        return
    package = _debian("linux-source-6.1", "usr/src/linux-source-6.1.tar.xz")
    with package as path, tarfile.open(path, "r|xz") as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                data = file.read()
                if b"\0" not in data and data.decode(errors="ignore").encode() == data:
                    yield member.name, data


def made_up_text(size: int, seed: int = 0) -> bytes:
    """Lines of ten words, with the frequencies of Zipf's law."""
    ranks = np.random.default_rng(seed).zipf(1.25, (size // 45, 10)) % 10**6
    words = pl.DataFrame(ranks).select(pl.format("w{}", pl.nth(at)) for at in range(10))
    return words.write_csv(separator=" ", include_header=False).encode()


def linux() -> Path:
    """The large text, which is the user's own if one was given."""
    return options.text or _linux()


@cached("linux.txt")
def _linux(path: Path) -> None:
    with open(path, "wb") as corpus:
        corpus.writelines(data for _name, data in _linux_files())


@cached("linux-tenth.txt", of_text=True)
def linux_tenth(path: Path) -> None:
    """Every tenth of about a thousand pieces, in whole lines."""
    piece = min(1 << 20, linux().stat().st_size // 1000 + 1)
    with open(linux(), "rb") as corpus, open(path, "wb") as tenth:
        for lines in islice(iter(lambda: corpus.readlines(piece), []), 0, None, 10):
            tenth.writelines(lines)


@cached("linux-tree")
def linux_tree(path: Path) -> None:
    """Without hidden names and byte-order marks, so that every engine reads the same files."""
    for name, data in _linux_files():
        if not any(part.startswith((".", "_")) for part in Path(name).parts):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data.removeprefix(codecs.BOM_UTF8))


@cached("linux.txt.gz", of_text=True)
def linux_gzip(path: Path) -> None:
    with open(linux(), "rb") as plain, gzip.open(path, "wb", compresslevel=1) as packed:
        shutil.copyfileobj(plain, packed)


@cached("prose.txt")
def prose(path: Path) -> None:
    """The GCIDE dictionary, without its few bytes that are not UTF-8."""
    if options.quick:
        path.write_bytes(made_up_text(50_000))
        return
    with _debian("dict-gcide", "usr/share/dictd/gcide.dict.dz") as packed:
        path.write_text(gzip.decompress(packed.read_bytes()).decode(errors="ignore"), "utf-8")


@cached("tiny.txt")
def tiny(path: Path) -> None:
    path.write_bytes(prose().read_bytes()[:1024])


def tpc_h(table: str, file_format: str, scale: int) -> Path:
    @cached(f"{table}-{scale}.{file_format}")
    def build(path: Path) -> None:
        generator = Path(sys.executable).with_name("tpchgen-cli")
        arguments = ["--scale-factor", str(sized(scale, scale / 500)), f"--tables={table}"]
        subprocess.run([generator, file_format, *arguments], cwd=path.parent, check=True)
        path.with_name(f"{table}.{file_format}").rename(path)

    return build()


lineitem = partial(tpc_h, "lineitem")


@cached("links.csv")
def links(path: Path) -> None:
    """Ten million links between a million pages, a few of which draw many."""
    source, target = np.random.default_rng(0).random((2, count := sized(10**7, 10**4)))
    ends = pl.DataFrame({"source": source, "target": target**3}) * (count // 10)
    ends.cast(pl.Int64).write_csv(path)


@cached("events.jsonl")
def events(path: Path) -> None:
    """Five million hits on 100 paths, over ten minutes."""
    number = pl.int_range(0, 5 * 10**6, sized(1, 499))
    page = pl.format("/page/{}", number.hash() % 100)
    pl.select(at=(1.7e9 + number * 12e-5).round(3), path=page, bytes=number % 9973).write_ndjson(
        path
    )


@cached("lineitem-1.jsonl")
def lineitem_json(path: Path) -> None:
    pl.scan_csv(lineitem("csv", 1)).sink_ndjson(path)


@cached("lineitem-1-by-price.csv")
def lineitem_by_price(path: Path) -> None:
    pl.scan_csv(lineitem("csv", 1)).sort("l_extendedprice").sink_csv(path)
