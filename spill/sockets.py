"""ZeroMQ sockets with the defaults we need, and a way to wake the thread that polls them."""

import contextlib
import queue
import socket
from collections.abc import Iterator
from typing import Generic, TypeVar

import zmq

Context = zmq.Context[zmq.Socket[bytes]]
Socket = zmq.Socket[bytes]
T = TypeVar("T")


def open_socket(context: Context, kind: int) -> Socket:
    opened = context.socket(kind)
    opened.linger = 0
    # High-water marks count messages and drop or block at the limit. Credit in bytes is our bound.
    opened.sndhwm = opened.rcvhwm = 0
    return opened


def waiting_messages(source: Socket) -> Iterator[list[bytes]]:
    with contextlib.suppress(zmq.Again):
        while True:
            yield source.recv_multipart(zmq.NOBLOCK)


class Mailbox(Generic[T]):
    """A queue that any thread may fill and a `zmq.Poller` can wait on."""

    def __init__(self) -> None:
        self._items: queue.SimpleQueue[T] = queue.SimpleQueue()
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        self._ear.setblocking(False)

    def fileno(self) -> int:
        return self._ear.fileno()

    def put(self, item: T) -> None:
        self._items.put(item)
        with contextlib.suppress(OSError):  # already ringing, or nobody listens any more
            self._bell.send(b"!")

    def drain(self) -> Iterator[T]:
        with contextlib.suppress(BlockingIOError):
            self._ear.recv(1 << 16)
        for _ in range(self._items.qsize()):
            yield self._items.get()

    def close(self) -> None:
        self._bell.close()
        self._ear.close()
