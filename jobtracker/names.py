"""A worker's name says what it does, and is never used again."""

import itertools

MAPPER, REDUCER = "mapper", "reducer"


class Names:
    def __init__(self) -> None:
        self._numbers = {role: itertools.count() for role in (MAPPER, REDUCER)}

    def like(self, worker: str) -> str:
        role = MAPPER if is_mapper(worker) else REDUCER
        return f"{role}-{next(self._numbers[role])}"


def is_mapper(worker: str) -> bool:
    return worker.startswith(MAPPER)
