"""A stream's checkpoint: the chunks done, the reducers' states, and the rows not yet handed on."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from spill.blocks import from_block, to_block
from spill.errors import writing
from spill.places import make_folder
from spill.records import read_records, replace_file

_NAME = "manifest"


@dataclass
class Manifest:
    chunks: int = 0
    positions: dict[str, Any] = field(default_factory=dict)
    states: list[str] = field(default_factory=list)
    counters: dict[str, int] = field(default_factory=dict)


class Saver:
    """Without `is_durable` it serves only this run, to recover from the loss of a reducer."""

    def __init__(self, folder: Path, is_durable: bool) -> None:
        self.folder, self.is_durable = folder, is_durable
        self.manifest = Manifest()
        self.pending: pl.DataFrame | None = None
        """Closed rows that the checkpoint holds, and that may not have reached their sink."""
        make_folder(folder)
        if (folder / _NAME).exists():
            fields, block = read_records(folder / _NAME)
            self.manifest = Manifest(**json.loads(fields))
            self.pending = from_block(block) if block else None

    def save(self, manifest: Manifest, pending: pl.DataFrame | None) -> None:
        self.manifest, self.pending = manifest, pending
        if self.is_durable:
            records = (
                json.dumps(asdict(manifest)).encode(),
                b"" if pending is None else to_block(pending),
            )
            with writing(self.folder):
                replace_file(self.folder / _NAME, records)
        for path in self.folder.glob("*.state"):
            if path.name not in manifest.states:
                path.unlink()

    def handed_on(self) -> None:
        if self.pending is not None:
            self.save(self.manifest, None)
