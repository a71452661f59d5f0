"""Sources that cannot rewind: standard input, TCP and HTTP."""

import contextlib
import io
import os
import select
import socket
import socketserver
from dataclasses import dataclass

from hop.streams.endpoints import Address, HttpHandler, listening
from hop.streams.journal import Journal, LineCutter

LARGEST_POST = 64 << 20
_RETRY_SECONDS = 0.2


def _patiently(descriptor: int, size: int, journal: Journal) -> bytes:
    """A read that gives up once the job has stopped."""
    while not journal.stopped.is_set():
        if select.select([descriptor], [], [], _RETRY_SECONDS)[0]:
            return os.read(descriptor, size)
    return b""


@dataclass
class StandardInput:
    has_header: bool

    def open(self, journal: Journal, stack: contextlib.ExitStack) -> None:
        pass

    def run(self, journal: Journal) -> None:
        LineCutter(self.has_header).pour(lambda size: _patiently(0, size, journal), journal)
        journal.flush(is_last=True)


@dataclass
class TcpClient:
    address: Address
    has_header: bool

    def open(self, journal: Journal, stack: contextlib.ExitStack) -> None:
        pass

    def run(self, journal: Journal) -> None:
        while not journal.stopped.is_set():
            with contextlib.suppress(OSError), self.address.connect() as peer:
                self._read(peer, journal)
            journal.stopped.wait(_RETRY_SECONDS)

    def _read(self, peer: socket.socket, journal: Journal) -> None:
        LineCutter(self.has_header).pour(
            lambda size: _patiently(peer.fileno(), size, journal), journal
        )


@dataclass
class Listener:
    address: Address
    has_header: bool

    def open(self, journal: Journal, stack: contextlib.ExitStack) -> None:
        has_header = self.has_header

        class Lines(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                LineCutter(has_header).pour(self.request.recv, journal)

        class Posts(HttpHandler):
            def do_POST(self) -> None:
                length = self.headers.get("Content-Length", "")
                if self.refuses():
                    return
                if not length.isdecimal() or int(length) > LARGEST_POST:
                    self.send_error(413, f"Send a Content-Length of at most {LARGEST_POST}")
                elif len(body := self.rfile.read(int(length))) == int(length):
                    LineCutter(has_header).pour(io.BytesIO(body).read, journal)
                    journal.flush_in_turn()
                    self.send_response(503 if journal.stopped.is_set() else 204)
                    self.send_header("Content-Length", "0")
                    self.end_headers()

        handler = Lines if self.address.scheme == "tcp" else Posts
        stack.enter_context(listening(self.address, handler, "source"))

    def run(self, journal: Journal) -> None:
        pass
