"""The two ends of the shuffle. A spill is its name and then its blocks, in one ZeroMQ message."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import zmq

from spill import wire
from spill.files import SpillFile
from spill.names import SpillName
from spill.sockets import Network, Socket, waiting_messages


@dataclass(frozen=True)
class Ack(wire.Message):
    """The spill is stored, and the sender may send `credit` more bytes."""

    name: SpillName
    credit: int


class Sender:
    def __init__(self, network: Network, poller: zmq.Poller) -> None:
        self._network, self._poller = network, poller
        self._unanswered_since: dict[str, float] = {}
        self._peers: dict[str, Socket] = {}

    def send(self, address: str, name: SpillName, file: SpillFile) -> None:
        if address not in self._peers:
            self._peers[address] = peer = self._network.connect(address)
            self._poller.register(peer, zmq.POLLIN)
        parts = [wire.encode(name), *(block.read() for block in file)]
        self._network.check_size("a block of rows", max(map(len, parts)))
        now = time.monotonic()
        self._network.check_reach(address, now - self._unanswered_since.setdefault(address, now))
        self._peers[address].send_multipart(parts, copy=False)

    def hang_up(self, address: str) -> None:
        """Drop what is queued for a reducer that is gone."""
        self._unanswered_since.pop(address, None)
        if peer := self._peers.pop(address, None):
            self._poller.unregister(peer)
            peer.close()

    def acks(self) -> Iterator[Ack]:
        for address, peer in self._peers.items():
            for (data,) in waiting_messages(peer):
                self._unanswered_since.pop(address, None)
                yield wire.decode(data)

    def close(self) -> None:
        for peer in self._peers.values():
            peer.close()


class Receiver:
    def __init__(self, network: Network, poller: zmq.Poller, place: str) -> None:
        self._socket, self.address = network.listen(place)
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
