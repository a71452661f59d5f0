"""Files of records, each after its length and checksum, so that damage is never taken for data."""

import contextlib
import io
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from isal.isal_zlib import crc32

from spill.errors import Damaged, HopError, is_storage_error, without_secrets
from spill.places import is_url, open_file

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
    raise Damaged("a record is damaged")


def read_records(path: Path, end: int | None = None) -> Iterator[bytes]:
    try:
        with open_file(path, "rb") as file:
            end = max(1, file.seek(0, os.SEEK_END)) if end is None else end
            file.seek(0)
            while file.tell() < end:
                yield read_record(file, end)
    except Damaged:
        raise Damaged(without_secrets(f"{path} is damaged")) from None
    except Exception as error:
        if is_storage_error(error) and not isinstance(error, FileNotFoundError):
            raise HopError(without_secrets(f"cannot read {path}: {error}")) from None
        if isinstance(error, OSError):
            why = error.strerror or "it is missing"
            raise Damaged(without_secrets(f"{path} cannot be read ({why})")) from None
        raise


def write_records(path: Path, records: Iterable[bytes], is_durable: bool = False) -> None:
    with open_file(path, "wb") as file:
        for data in records:
            write_record(file, data)
        if is_durable:
            sync(file, path)


def replace_file(path: Path, records: Iterable[bytes]) -> None:
    with replacing(path) as file:
        for data in records:
            write_record(file, data)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """After an error, a crash or a power cut, the path has either its old bytes or all the new."""
    if is_url(path):
        yield (whole := io.BytesIO())
        path.write_bytes(whole.getvalue())
        return
    with open(draft := path.with_name(f".{path.name}.new"), "wb") as file:
        yield file
        sync(file, draft)
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def sync(file: BinaryIO, path: Path) -> None:
    """An object is durable once it is closed."""
    if not is_url(path):
        file.flush()
        os.fsync(file.fileno())


def _checksum(data: bytes) -> int:
    return crc32(data, 1)  # not from 0, or a stretch of zeros would pass for empty records
