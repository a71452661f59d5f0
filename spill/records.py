"""Files of records, each after its length and checksum, so that damage is never taken for data."""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from isal.isal_zlib import crc32

from spill.errors import Damaged

_HEADER = struct.Struct("<QI")


def write_record(file: BinaryIO, data: bytes) -> None:
    file.write(_HEADER.pack(len(data), _checksum(data)))
    file.write(data)


def read_record(file: BinaryIO, end: int) -> bytes:
    """The record at the file's position, which must not reach past `end`."""
    header = file.read(_HEADER.size)
    if len(header) == _HEADER.size:
        size, checksum = _HEADER.unpack(header)
        if file.tell() + size <= end and _checksum(data := file.read(size)) == checksum:
            return data
    raise Damaged(f"{file.name} is damaged")


def read_records(path: Path, end: int | None = None) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            end = max(1, path.stat().st_size) if end is None else end
            while file.tell() < end:
                yield read_record(file, end)
    except OSError as error:
        raise Damaged(f"{path} cannot be read ({error.strerror})") from None


def replace_file(path: Path, records: Iterable[bytes]) -> None:
    """After a crash or a power cut, the path has either its old records or all the new ones."""
    draft = path.with_name(f".{path.name}.new")
    with open(draft, "wb") as file:
        for data in records:
            write_record(file, data)
        sync(file)
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _checksum(data: bytes) -> int:
    return crc32(data, 1)  # not from 0, or a stretch of zeros would pass for empty records
