"""The benchmarks' inputs, built once from Debian's packages into a cache folder."""

import codecs
import gzip
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

CACHE = Path(os.environ.get("HOP_DATA", Path.home() / ".cache" / "hop-experiments"))


def cached(name: str) -> Callable[[Callable[[Path], None]], Callable[[], Path]]:
    """Make a function that fills a path into one that returns the path, filled."""

    def decorate(build: Callable[[Path], None]) -> Callable[[], Path]:
        @wraps(build)
        def get() -> Path:
            if not (CACHE / name).exists():
                print(f"building {CACHE / name}", flush=True)
                CACHE.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                    build(Path(folder, name))
                    Path(folder, name).rename(CACHE / name)
            return CACHE / name

        return get

    return decorate


@contextmanager
def _debian(package: str, member: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", *Path(folder).glob("*.deb"), folder], check=True)
        yield Path(folder, member)


def _linux_files() -> Iterator[tuple[str, bytes]]:
    """The UTF-8 files without NUL, in the order of the archive."""
    package = _debian("linux-source-6.1", "usr/src/linux-source-6.1.tar.xz")
    with package as path, tarfile.open(path, "r|xz") as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                data = file.read()
                if b"\0" not in data and data.decode(errors="ignore").encode() == data:
                    yield member.name, data


@cached("linux.txt")
def linux(path: Path) -> None:
    with open(path, "wb") as corpus:
        corpus.writelines(data for _name, data in _linux_files())


@cached("linux-tenth.txt")
def linux_tenth(path: Path) -> None:
    """Every tenth megabyte, in whole lines."""
    with open(linux(), "rb") as corpus, open(path, "wb") as tenth:
        for lines in islice(iter(lambda: corpus.readlines(1 << 20), []), 0, None, 10):
            tenth.writelines(lines)


@cached("linux-tree")
def linux_tree(path: Path) -> None:
    """Without hidden names and byte-order marks, so that every engine reads the same files."""
    for name, data in _linux_files():
        if not any(part.startswith((".", "_")) for part in Path(name).parts):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data.removeprefix(codecs.BOM_UTF8))


@cached("linux.txt.gz")
def linux_gzip(path: Path) -> None:
    with open(linux(), "rb") as plain, gzip.open(path, "wb", compresslevel=1) as packed:
        shutil.copyfileobj(plain, packed)


@cached("prose.txt")
def prose(path: Path) -> None:
    """The GCIDE dictionary, without its few bytes that are not UTF-8."""
    with _debian("dict-gcide", "usr/share/dictd/gcide.dict.dz") as packed:
        path.write_text(gzip.decompress(packed.read_bytes()).decode(errors="ignore"), "utf-8")


@cached("tiny.txt")
def tiny(path: Path) -> None:
    path.write_bytes(prose().read_bytes()[:1024])


def tpc_h(table: str, file_format: str, scale: int) -> Path:
    @cached(f"{table}-{scale}.{file_format}")
    def build(path: Path) -> None:
        generator = Path(sys.executable).with_name("tpchgen-cli")
        options = ["--scale-factor", str(scale), f"--tables={table}"]
        subprocess.run([generator, file_format, *options], cwd=path.parent, check=True)
        path.with_name(f"{table}.{file_format}").rename(path)

    return build()


lineitem = partial(tpc_h, "lineitem")


@cached("links.csv")
def links(path: Path) -> None:
    """Ten million links between a million pages, a few of which draw many."""
    source, target = np.random.default_rng(0).random((2, 10**7))
    (pl.DataFrame({"source": source, "target": target**3}) * 10**6).cast(pl.Int64).write_csv(path)


@cached("events.jsonl")
def events(path: Path) -> None:
    """Five million hits on 100 paths, over ten minutes."""
    number = pl.int_range(5 * 10**6)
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
