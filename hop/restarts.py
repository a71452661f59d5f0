"""What a run carries over when it has to start again."""

from dataclasses import replace

from hop.binding import Binder
from hop.engine import Engine
from hop.sources.dataset import Replan
from jobtracker.strikes import Strikes
from jobtracker.tickets import Eviction
from spill.errors import HopError


class Restarts:
    def __init__(self, engine: Engine, binder: Binder, doing: str) -> None:
        """`doing` says what a worker whose loss evicts the run was doing."""
        self.engine, self._binder, self._doing = engine, binder, doing
        self.forgive()

    @property
    def count(self) -> int:
        return self._strikes.count

    def forgive(self) -> None:
        self._strikes = Strikes(self.engine.settings.retries)

    def after(self, setback: Replan | Eviction) -> None:
        """Raises if this was one loss too many."""
        if isinstance(setback, Replan):
            self._binder.learn(setback)
        elif failure := self._strikes.death(setback.lost, self._doing):
            raise HopError(failure.error) from None
        else:
            self.engine = replace(self.engine, watch=self._strikes.watch)
