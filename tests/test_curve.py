"""The sockets between machines, on loopback."""

import contextlib
import socket

import pytest
import zmq

from spill import curve
from spill.errors import HopError
from spill.lending import Borrower, Lender

PLACE = "tcp://127.0.0.1"


@pytest.fixture
def network():
    terms = curve.Terms(curve.new_secret(), (21000, 21999), patience=1)
    assert terms.secret not in repr(terms)
    yield (network := curve.CurveNetwork(terms))
    network.close()


def test_a_message_past_the_limit_is_dropped_and_would_not_be_sent(network, monkeypatch):
    monkeypatch.setattr(curve, "LARGEST_PARCEL", 1 << 20)
    listener, address = network.listen(PLACE)
    with listener, network.connect(address) as first, network.connect(address) as second:
        with first.get_monitor_socket(zmq.EVENT_DISCONNECTED) as events:
            first.send(bytes(20 << 20))
            events.recv_multipart()
        second.send(b"small")
        assert listener.recv_multipart()[1] == b"small"
    with pytest.raises(HopError, match="takes 2 MiB, and 1 is the most"):
        network.check_size("it", 2 << 20)


def test_a_silent_peer_that_is_out_of_reach_is_named(network):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"{PLACE}:{closed.getsockname()[1]}"
        network.check_reach(address, silence=0.5)
        with pytest.raises(HopError, match=r"cannot connect to 127\.0\.0\.1.*HOP_PORTS"):
            network.check_reach(address, silence=2)


def test_only_the_lent_folder_is_lent(network, tmp_path):
    (lent := tmp_path / "lent").mkdir()
    (tmp_path / "secret").write_text("secret")
    (lent / "link").symlink_to(tmp_path)
    data = bytes(range(256)) * 50_000
    with (
        contextlib.closing(Lender(network, PLACE, lent)) as lender,
        (borrower := Borrower(network, lender.address, str(lent)))._socket,
    ):
        with borrower.open(lent / "new", "wb") as file:
            file.write(data)
        assert borrower.open(lent / "new", "rb").read() == (lent / "new").read_bytes() == data
        for path in (lent / "../secret", lent / "link/secret"):
            with pytest.raises(PermissionError):
                borrower.open(path, "rb")
