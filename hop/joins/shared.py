"""A table that every worker needs.

Inside a job's program it would be copied several times on its way to each, so a large one travels
as a file in the client's scratch folder, which lasts for as long as the client refers to it.
"""

import uuid
import weakref
from functools import cached_property
from pathlib import Path

import polars as pl

from spill.blocks import weigh
from spill.errors import writing_scratch
from spill.places import is_lent, open_file

_WORTH_A_FILE = 1 << 20


class Shared:
    def __init__(self, table: pl.DataFrame, scratch: Path | None) -> None:
        self.table, self._scratch = table, scratch

    def __getstate__(self) -> dict[str, object]:
        if self._scratch and weigh(self.table) > _WORTH_A_FILE:
            return {"_file": self._file}
        return {"table": self.table}

    @cached_property
    def table(self) -> pl.DataFrame:
        path, size = self._file
        with open_file(path, "rb") as file:
            return pl.read_ipc(file.read(size) if is_lent(path) else file).rechunk()

    @cached_property
    def _file(self) -> tuple[Path, int]:
        assert self._scratch
        path = self._scratch / f"table-{uuid.uuid4().hex}"
        weakref.finalize(self, path.unlink, missing_ok=True)
        with writing_scratch(self._scratch), path.open("wb") as file:
            self.table.write_ipc(file, record_batch_size=self.table.height)
        return path, path.stat().st_size
