"""A partition's part of a checkpoint: its commits with their spills, which restore any reducer.

Each commit is a record of JSON, and then a record for each block of each of its spills.
"""

import json
import shutil
import uuid
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from spill.errors import Damaged, writing
from spill.files import SpillFile
from spill.names import Attempt, Task
from spill.places import is_url
from spill.records import read_records, sync, write_record
from spill.store import Store
from tasktracker.messages import Commit, Segment

START_OVER = "Delete the checkpoint's folder to start from the beginning"


class Archive:
    """Appends to a new file, as a worker that was given up for lost may yet write to an old one.

    An object cannot be appended to, so at a URL each save is a file of its own.
    """

    def __init__(
        self, folder: Path, partition: int, saved: Sequence[Segment], scratch: Path
    ) -> None:
        self._folder, self._partition, self._saved = folder, partition, tuple(saved)
        self._path = (scratch if is_url(folder) else folder) / self._new_name()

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
        with writing(self._folder), open(self._path, "a+b") as file:
            if not is_url(self._folder):
                sync(file, self._path)
                return *self._saved, Segment(self._path.name, file.tell())
            segment = Segment(self._new_name(), file.tell())
            file.seek(0)
            with (self._folder / segment.name).open("wb") as upload:
                shutil.copyfileobj(file, upload)
        self._path.unlink()
        self._saved += (segment,)
        return self._saved

    def _new_name(self) -> str:
        return f"{self._partition:05}-{uuid.uuid4().hex[:12]}.commits"
