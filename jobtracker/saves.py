"""When to save a checkpoint, and gathering the reducers' parts of it."""

from dataclasses import replace

from jobtracker.commit_log import CommitLog
from jobtracker.events import Checkpoint, Prefix
from tasktracker.messages import Saved, Segment

INTERVAL = 0.5
_FEW_FILES = 4


class Saves:
    """One save is under way at a time, and the interval counts from its end."""

    def __init__(self, last: Checkpoint, partitions: int, now: float) -> None:
        self.last = last
        self._partitions = partitions
        self._prefix: Prefix | None = None
        self._segments: dict[int, tuple[Segment, ...]] = {}
        self._due = now + INTERVAL

    @property
    def under_way(self) -> bool:
        return self._prefix is not None

    def begin_if_due(self, log: CommitLog, now: float) -> bool:
        is_due = not self.under_way and (now >= self._due or log.complete)
        if is_due and (prefix := log.prefix()) != self.last.prefix:
            self._prefix = prefix
            return True
        return False

    def gather(self, saved: Saved, now: float) -> Checkpoint | None:
        """The new checkpoint, if this was the last partition to answer."""
        self._segments[saved.partition] = saved.segments
        if not self._prefix or len(self._segments) < self._partitions:
            return None
        segments = tuple(self._segments.pop(partition) for partition in range(self._partitions))
        self.last = replace(self.last, prefix=self._prefix, segments=segments)
        # Where each save adds a file, they thin out, or the manifest would grow without bound.
        self._prefix, self._due = None, now + INTERVAL * max(1, len(segments[0]) / _FEW_FILES)
        return self.last
