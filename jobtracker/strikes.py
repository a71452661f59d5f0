"""Counting the failures of a task or of a job's reducers, up to the limit."""

from dataclasses import dataclass

from jobtracker.events import Failure, Lost
from tasktracker.messages import Watch


@dataclass
class Strikes:
    """Each method returns the job's failure, if this was one too many."""

    retries: int
    count: int = 0
    watch: Watch | None = None
    """For the last tries, once workers have died."""

    def error(self, error: bytes) -> Failure | None:
        self.count += 1
        return Failure(error) if self.count > self.retries else None

    def death(self, lost: Lost, doing: str) -> Failure | None:
        self.count += 1
        if self.count <= self.retries:
            self.watch = Watch() if self.count >= self.retries - 1 else None
        elif lost.clue and self.watch == Watch():
            self.watch = Watch(lost.clue, lost.how)  # one more try, only to say where the record is
        else:
            return Failure(
                f"{self.count} worker{'s' * (self.count > 1)} died while {doing}. The last, "
                f"{lost.worker}, {lost.how}. If the machine ran out of memory, lower memory= or "
                'workers=; if a function of yours crashed, cluster="inline" shows where'
            )
        return None
