"""The client's scratch folder, lent to workers on other machines.

It holds what only the client has, such as standard input and a stream's journal. A request may be
sent again, so each says where in the file it applies.
"""

import contextlib
import errno
import functools
import io
import itertools
import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

import zmq

from spill import wire
from spill.sockets import Mailbox, Network, Socket, waiting_messages

_PIECE = 8 << 20
_RESEND_MS = 5000


@dataclass(frozen=True)
class Borrow(wire.Message):
    number: int
    path: str
    offset: int
    what: int | bytes
    """So many bytes to read, or those to write."""


@dataclass(frozen=True)
class Lent(wire.Message):
    number: int
    data: bytes = b""
    size: int = 0
    """Of the whole file."""
    errno: int = 0


class Lender:
    def __init__(self, network: Network, place: str, folder: Path) -> None:
        self._folder, self._stop = folder.resolve(), Mailbox[None]()
        self._socket, self.address = network.listen(place)
        self._thread = threading.Thread(target=self._serve, name="hop-lender", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.put(None)
        self._thread.join()

    def _serve(self) -> None:
        with contextlib.closing(self._socket), contextlib.closing(self._stop):
            poller = zmq.Poller()
            poller.register(self._socket, zmq.POLLIN)
            poller.register(self._stop.fileno(), zmq.POLLIN)
            while self._stop.fileno() not in dict(poller.poll()):
                for peer, data in waiting_messages(self._socket):
                    request = wire.decode(data)
                    try:
                        reply = self._answer(request)
                    except OSError as error:
                        reply = Lent(request.number, errno=error.errno or errno.EIO)
                    self._socket.send_multipart([peer, wire.encode(reply)])

    def _answer(self, request: Borrow) -> Lent:
        if not (path := Path(request.path).resolve()).is_relative_to(self._folder):
            return Lent(request.number, errno=errno.EACCES)
        what = request.what
        flags = os.O_RDONLY if isinstance(what, int) else os.O_WRONLY | os.O_CREAT
        with open(os.open(path, flags, 0o600), "rb" if isinstance(what, int) else "wb") as file:
            file.seek(request.offset)
            data = file.read(min(what, _PIECE)) if isinstance(what, int) else b""
            if isinstance(what, bytes):
                file.write(what)
            return Lent(request.number, data, file.seek(0, os.SEEK_END))


class Borrower:
    """For one thread."""

    def __init__(self, network: Network, address: str, folder: str) -> None:
        self._network, self._address = network, address
        self.folder, self._numbers = folder, itertools.count()

    @functools.cached_property
    def _socket(self) -> Socket:
        return self._network.connect(self._address)

    def open(self, path: Path | str, mode: str) -> BinaryIO:
        """To read, or to write a file that is new."""
        raw = _LentFile(self, str(path), b"" if "w" in mode else 0)
        return cast(
            BinaryIO, io.BufferedWriter(raw, _PIECE) if "w" in mode else io.BufferedReader(raw)
        )

    def ask(self, path: str, offset: int, what: int | bytes) -> Lent:
        request = Borrow(next(self._numbers), path, offset, what)
        while True:
            self._socket.send(wire.encode(request))
            while self._socket.poll(_RESEND_MS):
                reply: Lent = wire.decode(self._socket.recv())
                if reply.number == request.number and reply.errno:
                    raise OSError(reply.errno, os.strerror(reply.errno), path)
                if reply.number == request.number:
                    return reply


class _LentFile(io.RawIOBase):
    def __init__(self, borrower: Borrower, name: str, nothing: int | bytes) -> None:
        self._borrower, self.name, self._offset = borrower, name, 0
        self._size = borrower.ask(name, 0, nothing).size

    def readable(self) -> bool:
        return True

    writable = seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        data = self._borrower.ask(self.name, self._offset, len(buffer)).data
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def write(self, buffer: Any) -> int:
        data = bytes(buffer[:_PIECE])
        self._size = self._borrower.ask(self.name, self._offset, data).size
        self._offset += len(data)
        return len(data)
