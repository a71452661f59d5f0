"""Lines of keys and values, and records of them whose order as bytes is Hadoop's order.

So the engine's runs of raw lines sort and merge them. A record is a line of

    partition, key, NUL, [ordinal], value                or, under a comparator,
    partition, rank, NUL, ordinal, key, NUL, value

The partition takes two letters. A key's NULs are escaped, so a key sorts before any that it starts.
The rank spells the compared fields in letters. The ordinal keeps ties in the order of the input.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hop.hadoop.key_specs import KeySpec
from spill.line_runs import count_lines
from spill.native import Kernel, load_kernel

MOST_PARTITIONS = 64 * 64
_PADDING = 64
_ORDINAL_BYTES = 8
_TASK_BITS = 36  # of an ordinal, for the lines of one task
_LEAST_RECORD = 4
_MOST_OVERHEAD = _LEAST_RECORD + _ORDINAL_BYTES
_MOST_RANK_OVERHEAD = 9


@dataclass(frozen=True)
class Fields:
    """A line's key ends at its `count`th separator. With too few, or a count of 0, all is key."""

    separator: bytes = b"\t"
    count: int = 1
    is_kept: bool = False
    """Whether the separator stays with the value, so that a line comes back just as it was."""


@dataclass(frozen=True)
class Keys:
    """How keys are partitioned and sorted."""

    separator: bytes = b"\t"
    """Between a key's own fields."""
    routes: tuple[KeySpec, ...] | None = None
    """None is the hash partitioner. With no specs, the key-field one hashes the key as a String."""
    ranks: tuple[KeySpec, ...] = ()
    sorts_values: bool = True
    """If not, a key's values stay in the order of the input."""

    @property
    def has_ordinals(self) -> bool:
        return bool(self.ranks) or not self.sorts_values


@dataclass(frozen=True)
class Respacer:
    """Puts `separator` between each key and its value, even an empty one."""

    fields: Fields
    separator: bytes
    kernel: Kernel = field(
        default_factory=lambda: load_kernel("hop.kernels.respace_pairs"), compare=False
    )

    def __call__(self, text: bytes) -> bytes:
        old, new = _sized(self.fields.separator), _sized(self.separator)
        room = len(text) + count_lines(text) * len(self.separator)
        return _filled(room, self.kernel, *_sized(text), *old, self.fields.count, *new)


@dataclass(frozen=True)
class Records:
    keys: Keys
    partitions: int
    encoder: Kernel
    decoder: Kernel

    @classmethod
    def load(cls, keys: Keys, partitions: int) -> Self:
        kernels = (load_kernel(f"hop.kernels.{verb}_pairs") for verb in ("encode", "decode"))
        return cls(keys, partitions, *kernels)

    @property
    def splitters(self) -> list[bytes]:
        return [bytes([64 + (at >> 6), 64 + (at & 63)]) for at in range(1, self.partitions)]

    def encode(self, texts: Iterable[bytes], fields: Fields, task: int) -> Iterator[bytes]:
        keys, ordinal = self.keys, task << _TASK_BITS
        dropped = 0 if fields.is_kept else len(fields.separator)
        routes, ranks = (np.array(each or (), np.int64) for each in (keys.routes, keys.ranks))
        how = (
            *(*_sized(fields.separator), fields.count, dropped),
            *(*_sized(keys.separator), self.partitions),
            *(routes, -1 if keys.routes is None else len(routes), ranks, len(ranks)),
        )
        for text in texts:
            lines = count_lines(text)
            overhead = _MOST_OVERHEAD + _MOST_RANK_OVERHEAD * len(ranks)
            room = 2 * len(text) * (1 + len(ranks)) + lines * overhead
            first = ordinal if keys.has_ordinals else -1
            yield _filled(room, self.encoder, *_sized(text), *how, first)
            ordinal += lines

    def decode(self, records: bytes | memoryview, separator: bytes) -> bytes:
        layout = len(self.keys.ranks), _ORDINAL_BYTES * self.keys.has_ordinals
        room = len(records) + len(records) // _LEAST_RECORD * len(separator)
        return _filled(room, self.decoder, *_sized(records), *layout, *_sized(separator))


def with_line_feeds(text: bytes) -> bytes:
    """To Hadoop a carriage return ends a line, with a line feed or without."""
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _sized(data: bytes | memoryview) -> tuple[NDArray[np.uint8], int]:
    return np.frombuffer(b"".join([data, bytes(_PADDING)]), np.uint8), len(data)


def _filled(room: int, kernel: Callable[..., int], *arguments: object) -> bytes:
    out = np.empty(room + _PADDING, np.uint8)
    return out[: kernel(*arguments, out)].tobytes()
