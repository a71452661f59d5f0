"""The two ends of the shuffle. A spill is its name and then its blocks, in one ZeroMQ message."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import zmq

from spill import wire
from spill.files import SpillFile
from spill.names import SpillName
from spill.sockets import Context, Socket, open_socket, waiting_messages


@dataclass(frozen=True)
class Ack(wire.Message):
    """The spill is stored, and the sender may send `credit` more bytes."""

    name: SpillName
    credit: int


class Sender:
    def __init__(self, context: Context, poller: zmq.Poller) -> None:
        self._context, self._poller = context, poller
        self._peers: dict[str, Socket] = {}

    def send(self, address: str, name: SpillName, file: SpillFile) -> None:
        if address not in self._peers:
            self._peers[address] = peer = open_socket(self._context, zmq.DEALER)
            peer.connect(address)
            self._poller.register(peer, zmq.POLLIN)
        parts = [wire.encode(name), *(block.read() for block in file)]
        self._peers[address].send_multipart(parts, copy=False)

    def hang_up(self, address: str) -> None:
        """Drop what is queued for a reducer that is gone."""
        if peer := self._peers.pop(address, None):
            self._poller.unregister(peer)
            peer.close()

    def acks(self) -> Iterator[Ack]:
        for peer in self._peers.values():
            for (data,) in waiting_messages(peer):
                yield wire.decode(data)

    def close(self) -> None:
        for peer in self._peers.values():
            peer.close()


class Receiver:
    def __init__(self, context: Context, poller: zmq.Poller, address: str) -> None:
        self._socket = open_socket(context, zmq.ROUTER)
        self._socket.bind(address)
        poller.register(self._socket, zmq.POLLIN)

    def receive(self, store: Callable[[SpillName, list[bytes]], None]) -> None:
        """Store one waiting spill, then return its credit.

        Credit must not wait for the fold: that waits for a commit, which waits for more spills.
        """
        for sender, header, *blocks in waiting_messages(self._socket):
            name = wire.decode(header)
            store(name, blocks)
            self._socket.send_multipart([sender, wire.encode(Ack(name, sum(map(len, blocks))))])
            return

    def close(self) -> None:
        self._socket.close()
