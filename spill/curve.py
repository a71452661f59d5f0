"""Sockets between machines: encrypted, and closed to all who lack the run's key."""

import hmac
import logging
import socket
from dataclasses import dataclass, field

import zmq
from zmq.auth.thread import ThreadAuthenticator

from spill.errors import HopError
from spill.sockets import Network, Socket

LARGEST_PARCEL = 500 << 20
"""Of a job's program, a partition's result or a block of rows. A message holds two at most."""

PORTS = "HOP_PORTS"
_DOMAIN = "hop"


@dataclass(frozen=True)
class Terms:
    """What the processes of a run share, to talk to one another."""

    secret: str = field(repr=False)
    ports: tuple[int, int]
    patience: float
    """Past this silence, a peer that had died would have been given up."""


def new_secret() -> str:
    return zmq.curve_keypair()[1].decode()


class CurveNetwork(Network):
    def __init__(self, terms: Terms) -> None:
        super().__init__()
        self._terms, self._public = terms, zmq.curve_public(terms.secret.encode())
        # With no authenticator, CURVE would admit any client that has some key.
        self._guard = ThreadAuthenticator(self.context, log=logging.Logger("hop", logging.ERROR))
        self._guard.start()
        self._guard.configure_curve_callback(_DOMAIN, self)

    def callback(self, domain: str, key: bytes) -> bool:
        return hmac.compare_digest(key, self._public)

    def check_size(self, what: str, size: int) -> None:
        if size > LARGEST_PARCEL:
            raise HopError(
                f"{what} takes {size >> 20:,} MiB, and {LARGEST_PARCEL >> 20} is the "
                f"most that goes "
                "between machines at once. Read large data from files, and write large results"
            )

    def check_reach(self, address: str, silence: float) -> None:
        if silence > self._terms.patience:
            reach(address)

    def close(self) -> None:
        self._guard.stop()
        super().close()

    def _bind(self, listener: Socket, place: str) -> None:
        least, most = self._terms.ports
        try:
            listener.bind_to_random_port(place, least, most + 1, max_tries=1000)
        except (zmq.ZMQBindError, zmq.ZMQError) as error:
            listener.close()
            raise HopError(
                f"cannot listen at {place} on a port from {least} to {most} ({error}). "
                f"Give a wider range in {PORTS}"
            ) from None

    def _open(self, kind: int) -> Socket:
        opened = super()._open(kind)
        opened.maxmsgsize = 2 * LARGEST_PARCEL + (16 << 20)
        opened.tcp_keepalive, opened.tcp_keepalive_idle = 1, 30
        opened.curve_secretkey = self._terms.secret.encode()
        if kind == zmq.ROUTER:
            opened.curve_server = opened.zap_enforce_domain = True
            opened.zap_domain = _DOMAIN.encode()
        else:
            opened.curve_publickey = opened.curve_serverkey = self._public
        return opened


def reach(address: str) -> None:
    """ZeroMQ would try for ever, and say nothing."""
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    try:
        socket.create_connection((host, int(port)), timeout=3).close()
    except OSError as cause:
        error = HopError(
            f"{socket.gethostname()} cannot connect to {host}:{port} ({cause}). "
            f"Open HOP's ports between the machines, or choose others with {PORTS}"
        )
        error.may_pass = True
        raise error from None
