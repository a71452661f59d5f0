"""A partition's part of a checkpoint: its commits with their spills, which restore any reducer.

Each commit is a record of JSON, and then a record for each block of each of its spills.
"""

import json
import uuid
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from spill.errors import Damaged, writing
from spill.files import SpillFile
from spill.names import Attempt, Task
from spill.records import read_records, sync, write_record
from spill.store import Store
from tasktracker.messages import Commit, Segment

START_OVER = "Delete the checkpoint's folder to start from the beginning"


class Archive:
    """Appends to a new file, as a worker that was given up for lost may yet write to an old one."""

    def __init__(self, folder: Path, partition: int, saved: Sequence[Segment]) -> None:
        self._folder, self._saved = folder, saved
        self._path = folder / f"{partition:05}-{uuid.uuid4().hex[:12]}.commits"

    def replay(self, store: Store) -> Iterator[tuple[Commit, list[SpillFile]]]:
        try:
            for segment in self._saved:
                records = read_records(self._folder / segment.name, segment.size)
                for entry in map(json.loads, records):
                    attempt = Attempt(0, 0, Task(entry["unit"], entry["link"]), 0)
                    resume = entry["resume"] and tuple(entry["resume"])
                    spills = [store.put(islice(records, blocks)) for blocks in entry["spills"]]
                    yield Commit(attempt, entry["share"], resume), spills
        except Damaged as error:
            raise Damaged(f"{error}. {START_OVER}") from None

    def append(self, commit: Commit, spills: Sequence[SpillFile]) -> None:
        task = commit.attempt.task
        entry = {"unit": task.unit, "link": task.link, "share": commit.share}
        rest = {"resume": commit.resume, "spills": list(map(len, spills))}
        with writing(self._folder), open(self._path, "ab") as file:
            write_record(file, json.dumps(entry | rest).encode())
            for spill in spills:
                for block in spill:
                    write_record(file, block.read())

    def save(self) -> tuple[Segment, ...]:
        with writing(self._folder), open(self._path, "ab") as file:
            sync(file)
            return *self._saved, Segment(self._path.name, file.tell())
