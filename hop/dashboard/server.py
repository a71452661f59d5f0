"""The dashboard's web server. Each reader gets the newest frame whenever it is ready for one."""

import asyncio
import math
import re
import secrets
import socket
import time
from collections.abc import AsyncIterator

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from hop.dashboard.board import Board
from hop.dashboard.downloads import FILE_FORMATS, download
from hop.dashboard.page import encode, page

_FRAME_SECONDS = 0.25
_EFFORT = 0.01
"""The share of a core that making one reader's frames may take."""
_PATIENCE = 1.0
"""Seconds after which a reader that has not taken its frame is no longer waited for."""
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Server:
    def __init__(self, board: Board, token: str) -> None:
        self._board, self._token = board, token
        self._readers: dict[object, float] = {}
        """When each was offered a frame that it has yet to take."""
        self._app = Starlette(
            routes=[
                Route("/", self._page),
                Route("/events", self._events),
                Route("/stop", self._stop, methods=["POST"]),
                Route("/answer.{format}", self._answer),
            ]
        )
        config = uvicorn.Config(
            self._guarded,
            interface="asgi3",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="critical",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        self._uvicorn = uvicorn.Server(config)

    def run(self, listener: socket.socket) -> None:
        asyncio.run(self._uvicorn.serve([listener]))

    def close(self) -> None:
        """The process may be about to end, so readers that keep up get their last frame first."""
        deadline = time.monotonic() + _PATIENCE
        while (now := time.monotonic()) < deadline and any(
            now - offered < _FRAME_SECONDS for offered in list(self._readers.values())
        ):
            time.sleep(0.002)
        self._uvicorn.should_exit = True

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope))
        answer = PlainTextResponse(refusal, 403, _HEADERS) if refusal else self._app
        await answer(scope, receive, send)

    def _refusal(self, request: Request) -> str | None:
        """Any port will do in Host, so that a tunnel may use another."""
        host, token = request.headers.get("host", ""), request.query_params.get("token", "")
        if not _LOOPBACK.fullmatch(host):
            return "The dashboard answers only as 127.0.0.1 or localhost."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Requests from other web pages are refused."
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            return "Open the whole link that HOP printed, with its token."
        return None

    async def _page(self, _request: Request) -> Response:
        return HTMLResponse(page(self._board), headers=_HEADERS)

    async def _events(self, _request: Request) -> Response:
        return StreamingResponse(self._frames(), media_type="text/event-stream", headers=_HEADERS)

    async def _stop(self, _request: Request) -> Response:
        self._board.activity.is_stopped = True
        return Response(status_code=204, headers=_HEADERS)

    def _answer(self, request: Request) -> Response:
        """Not a coroutine, so that a large one is written on another thread than frames are."""
        trail, file_format = self._board.trail, request.path_params["format"]
        if file_format not in FILE_FORMATS or trail.latest is None or self._board.is_writing:
            return PlainTextResponse("There is no such answer.", 404, _HEADERS)
        name, text = download(trail, file_format)
        saving = {"Content-Disposition": f'attachment; filename="{name}"'}
        return PlainTextResponse(text, headers=_HEADERS | saving)

    async def _frames(self) -> AsyncIterator[str]:
        reader, seen, state = object(), 0, "running"
        try:
            while state == "running":
                self._readers[reader], began = math.inf, time.thread_time()
                frame = self._board.frame(seen)
                text, seen, state = encode(frame), frame["seen"], frame["state"]
                pause = max(_FRAME_SECONDS, (time.thread_time() - began) / _EFFORT)
                self._readers[reader] = time.monotonic()
                yield f"data: {text}\n\n"
                yield ":\n\n"  # which waits until the frame has left
                self._readers[reader] = math.inf
                await self._rest(pause)
        finally:
            del self._readers[reader]

    async def _rest(self, seconds: float) -> None:
        due = time.monotonic() + seconds
        while self._board.state == "running" and time.monotonic() < due:
            await asyncio.sleep(0.02)
