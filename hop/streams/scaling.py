"""More map workers while a burst lasts."""

import time

from hop.engine import Engine
from hop.streams.journal import Journal
from jobtracker.events import Resize

_BUSY_SECONDS, _CALM_SECONDS = 0.5, 5.0
_CHUNKS_EACH = 3


class Scaler:
    def __init__(self, engine: Engine, journal: Journal) -> None:
        self._tracker, self._journal = engine.tracker, journal
        self._least = self._mappers = engine.tracker.pool.mappers
        is_inline = engine.settings.cluster == "inline"
        self._most = (
            self._least if is_inline else max(self._least, engine.settings.max_workers or 0)
        )
        self._resize(self._least)

    def adjust(self) -> None:
        now = time.monotonic()
        if self._journal.is_holding_back:
            self._last_busy = now
        else:
            self._last_calm = now
        if now - self._last_calm > _BUSY_SECONDS and self._mappers < self._most:
            self._resize(self._mappers + 1)
        elif now - self._last_busy > _CALM_SECONDS and self._mappers > self._least:
            self._resize(self._mappers - 1)

    def close(self) -> None:
        self._resize(self._least)

    def _resize(self, mappers: int) -> None:
        if mappers != self._mappers:
            self._tracker.tell(Resize(mappers))
        self._mappers, self._last_busy, self._last_calm = (
            mappers,
            time.monotonic(),
            time.monotonic(),
        )
        self._journal.credit = 1 + _CHUNKS_EACH * mappers
