"""Listening on a port or the next that is free, under a tag that other jobs can look up."""

import contextlib
import errno
import fcntl
import json
import os
import re
import socket
import socketserver
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

from spill.errors import HopError

MOST_CONNECTIONS = 256
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_PORTS_TRIED = 100
_TAG = re.compile(r"\w[\w.-]{0,63}")


@dataclass(frozen=True)
class Address:
    """`tcp://HOST:PORT` or `http://...`, with `?connect` or `?tag=NAME`, or else `tag://NAME`."""

    scheme: str
    host: str
    port: int
    connects: bool
    tag: str | None

    @classmethod
    def parse(cls, uri: str) -> Self:
        try:
            parts = urlsplit(uri)
            options = parse_qs(parts.query, keep_blank_values=True)
            tag = parts.netloc if parts.scheme == "tag" else options.pop("tag", [None])[0]
            connects = options.pop("connect", None) is not None or parts.scheme == "tag"
            if not options and (tag is None or _TAG.fullmatch(tag)):
                return cls(
                    parts.scheme, parts.hostname or _LOOPBACK[0], parts.port or 0, connects, tag
                )
        except ValueError:
            pass
        raise HopError(
            f"{uri!r} is not an address. Try tcp://:9000, tcp://host:9000?connect, "
            "http://:8000?tag=name or tag://name"
        )

    def connect(self) -> socket.socket:
        """Raises OSError while nothing is there. A tag is looked up each time."""
        address = self
        if self.scheme == "tag":
            if not (found := endpoints().get(self.tag or "")):
                raise ConnectionRefusedError
            if (address := self.parse(found["address"])).scheme != "tcp":
                raise HopError(
                    f"the tag {self.tag} is at {found['address']}, and jobs meet by tcp://"
                )
        return socket.create_connection((address.host, address.port), timeout=5)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 128
    block_on_close = False

    def __init__(self, host: str, port: int, handler: Any) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.connections: set[Any] = set()
        super().__init__((host, port), handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self.connections.add(request)
        return len(self.connections) <= MOST_CONNECTIONS

    def close_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a peer may go at any time
            super().handle_error(request, client_address)

    def hang_up(self) -> None:
        self.shutdown()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class HttpHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = 60

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def refuses(self) -> bool:
        """A web page must not reach a local endpoint through its visitor's browser."""
        is_local = self.connection.getsockname()[0] in _LOOPBACK
        host = urlsplit(f"//{self.headers.get('Host', 'localhost')}").hostname
        if is_foreign := "Origin" in self.headers or (is_local and host not in _LOOPBACK):
            self.send_error(403, "Requests from web pages are refused")
        return is_foreign


@contextlib.contextmanager
def listening(address: Address, handler: Any, role: str) -> Iterator[None]:
    with _bound(address, handler) as server:
        host = f"[{address.host}]" if ":" in address.host else address.host
        uri = f"{address.scheme}://{host}:{server.server_address[1]}"
        with _registered(address.tag, uri, role):
            if server.server_address[1] != address.port and not address.tag:
                print(f"hop: listening on {uri}", file=sys.stderr)
            threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
            try:
                yield
            finally:
                server.hang_up()


def endpoints() -> dict[str, dict[str, Any]]:
    """This user's tags on this machine. A file that nobody has locked is a dead job's."""
    found = {}
    for path in sorted(_registry().iterdir()):
        with contextlib.suppress(OSError, ValueError), open(path) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                found[path.name] = json.load(file)
    return found


def _bound(address: Address, handler: Any) -> Server:
    for port in range(address.port, min(address.port + _PORTS_TRIED, 1 << 16)):
        try:
            return Server(address.host, port, handler)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise HopError(
                    f"cannot listen on {address.host}:{port}: {error.strerror}. "
                    "To reach a server that is there, add ?connect"
                ) from None
    raise HopError(f"{_PORTS_TRIED} ports from {address.port} on are all taken. Choose another")


@contextlib.contextmanager
def _registered(tag: str | None, uri: str, role: str) -> Iterator[None]:
    if tag is None:
        yield
        return
    if tag in endpoints():
        raise HopError(f"another job has the tag {tag!r}. See `hop endpoints`, and choose another")
    with tempfile.NamedTemporaryFile("w", dir=_registry(), prefix=".", delete=False) as file:
        json.dump({"address": uri, "role": role, "pid": os.getpid()}, file)
        file.flush()
        os.rename(file.name, _registry() / tag)
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            (_registry() / tag).unlink(missing_ok=True)


def _registry() -> Path:
    folder = Path(os.environ.get("XDG_RUNTIME_DIR") or Path.home() / ".cache", "hop", "endpoints")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
