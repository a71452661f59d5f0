"""The file that makes a job's checkpoint exist: a prefix of its log, and the files that hold it."""

import json
from dataclasses import asdict
from pathlib import Path

from jobtracker.events import Checkpoint, Prefix
from spill.errors import writing
from spill.names import Task
from spill.places import locate
from spill.records import read_records, replace_file
from tasktracker.messages import Segment

_NAME = "manifest"


def write_manifest(checkpoint: Checkpoint) -> None:
    fields = asdict(checkpoint)
    folder = locate(fields.pop("folder"))
    with writing(folder):
        replace_file(folder / _NAME, [json.dumps(fields).encode()])


def read_manifest(folder: Path) -> Checkpoint:
    """Also removes the files that a killed run began after its last save."""
    checkpoint = Checkpoint(str(folder))
    if (folder / _NAME).exists():
        (fields,) = map(json.loads, read_records(folder / _NAME))
        prefix = fields["prefix"]
        prefix["ended_early"] = tuple(prefix["ended_early"])
        prefix["chains"] = tuple((Task(**task), tuple(at)) for task, at in prefix["chains"])
        segments = tuple(tuple(Segment(**each) for each in some) for some in fields["segments"])
        checkpoint = Checkpoint(str(folder), Prefix(**prefix), segments)
    saved = {segment.name for segments in checkpoint.segments for segment in segments}
    for path in folder.glob("*.commits"):
        if path.name not in saved:
            path.unlink()
    return checkpoint
