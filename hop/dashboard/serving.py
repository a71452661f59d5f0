"""Listening for browsers. The web libraries are loaded only once one comes."""

import contextlib
import secrets
import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from hop.dashboard.board import Board


@contextlib.contextmanager
def serving(board: Board) -> Iterator[str]:
    """Gives the link."""
    listener, token = socket.create_server(("127.0.0.1", 0)), secrets.token_urlsafe(16)
    bell, alarm = socket.socketpair()
    closer = Future[Callable[[], None]]()

    def serve() -> None:
        with listener, alarm:
            if _is_first(listener, alarm):
                from hop.dashboard.server import Server

                server = Server(board, token)
                closer.set_result(server.close)
                server.run(listener)

    link = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
    threading.Thread(target=serve, name="hop-dashboard", daemon=True).start()
    try:
        yield link
    finally:
        bell.close()
        closer.add_done_callback(lambda close: close.result()())


def _is_first(wanted: socket.socket, other: socket.socket) -> bool:
    with selectors.DefaultSelector() as selector:
        for each in (wanted, other):
            selector.register(each, selectors.EVENT_READ)
        return all(key.fileobj is wanted for key, _events in selector.select())
