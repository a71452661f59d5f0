"""The history of a number that rises and falls."""

from itertools import zip_longest

_MOST_SLOTS = 160


class Level:
    """Keeps its mean in each slot of time. Slots grow with the run, so that there are few."""

    def __init__(self) -> None:
        self._width, self._areas = 0.05, [0.0]
        self._since, self.value = 0.0, 0

    def set(self, value: int, now: float) -> None:
        while now >= self._width * _MOST_SLOTS:
            pairs = zip_longest(self._areas[::2], self._areas[1::2], fillvalue=0.0)
            self._width, self._areas = 2 * self._width, list(map(sum, pairs))
        width, last = self._width, int(now / self._width)
        self._areas += [0.0] * (last + 1 - len(self._areas))
        for slot in range(int(self._since / width), last + 1):
            overlap = min(now, (slot + 1) * width) - max(self._since, slot * width)
            self._areas[slot] += self.value * max(0.0, overlap)
        self._since, self.value = now, value

    def series(self, now: float) -> tuple[list[float], list[float]]:
        """The end of each whole slot, and its mean."""
        self.set(self.value, now)
        means = [round(area / self._width, 3) for area in self._areas[:-1]]
        return [round((slot + 1) * self._width, 2) for slot in range(len(means))], means
