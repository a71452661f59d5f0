"""One task of an mrjob script. This file is shipped with the job, and imports nothing of HOP's.

Each task has a process of its own, as with mrjob's runners, since scripts keep state in their
modules and classes. Usage: THIS_FILE MODES SCRIPT ARGUMENT...
"""

import marshal
import os
import runpy
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat
from operator import itemgetter
from typing import Any

COMBINING, WHOLE_FILE = "combining", "whole-file"
_LOT_PAIRS, _LOT_BYTES = 1 << 21, 16 << 20
_NUMBERS = frozenset({int, float, bool, type(None)})  # what every protocol gives back as it was

Pairs = Iterable[tuple[Any, Any]]


def run_combining(job: Any, step_num: int = 0) -> None:
    """In place of `run_mapper`. The combiner gets what it would have read, with less encoding."""
    read_lines, _write_line = job._wrap_protocols(step_num, "mapper")
    read, write = job.pick_protocols(step_num, "combiner")
    pairs = iter(job.map_pairs(read_lines(), step_num=step_num))
    while groups := _grouped(pairs, read, write):
        combiner = type(job)()  # under mrjob it shares no attribute with the mapper
        combined = combiner.combine_pairs(_in_order(groups, read, write), step_num=step_num)
        job.stdout.writelines(write(key, value) + b"\n" for key, value in combined)


def _grouped(pairs: Pairs, read: Any, write: Any) -> dict[Any, list[Any]]:
    """Values by their key if that is a string, and otherwise by its encoding."""
    groups: dict[Any, list[Any]] = defaultdict(list)
    encode, room = _key_encoder(write), _LOT_BYTES
    try:
        for key, value in islice(pairs, _LOT_PAIRS):
            if type(value) in _NUMBERS:
                groups[key if type(key) is str else encode(key)].append(value)
                continue
            line = write(key, value)
            groups[key if type(key) is str else line.partition(b"\t")[0]].append(read(line)[1])
            if (room := room - len(line)) < 0:
                break
    except SystemExit as leaving:  # what a mapper yields before it exits with success still counts
        if leaving.code:
            raise
    return groups


def _key_encoder(write: Any) -> Callable[[Any], bytes]:
    """A key's marshalled form is quick to make, and tells 1 from 1.0 and a list from a tuple."""
    known: dict[bytes, bytes] = {}

    def encode(key: Any) -> bytes:
        try:
            token = marshal.dumps(key, 2)
        except ValueError:
            return _encoded(key, write)
        return known.get(token) or known.setdefault(token, _encoded(key, write))

    return encode


def _encoded(key: Any, write: Any) -> bytes:
    return bytes(write(key, None).partition(b"\t")[0])


def _in_order(groups: dict[Any, list[Any]], read: Any, write: Any) -> Iterator[tuple[Any, Any]]:
    nothing = write(None, None).partition(b"\t")[2]
    keys = sorted(
        ((_encoded(k, write) if type(k) is str else k, k) for k in groups), key=itemgetter(0)
    )
    return chain.from_iterable(
        zip(repeat(key if type(key) is str else read(b"%b\t%b" % (key, nothing))[0]), groups[key])
        for _encoding, key in keys
    )


def _saved_input() -> list[str]:
    """The path and the address that `mapper_raw` takes."""
    address = os.environ["mapreduce_map_input_file"]  # noqa: SIM112
    name = os.path.basename(address).removesuffix(".gz").removesuffix(".bz2")
    path = os.path.join(".", "input-0000000000" + "".join(name.partition(".")[1:]))
    with open(path, "xb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    return [path, address]


def main(modes: str, script: str, *arguments: str) -> None:
    from mrjob.job import MRJob

    if COMBINING in modes:
        MRJob.run_mapper = run_combining
    sys.argv = [script, *arguments, *(_saved_input() if WHOLE_FILE in modes else ())]
    runpy.run_path(os.path.abspath(script), run_name="__main__")


if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    main(*sys.argv[1:])
