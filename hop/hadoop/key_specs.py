"""The options of KeyFieldBasedPartitioner and KeyFieldBasedComparator, which are those of sort."""

import re
from typing import NamedTuple

from spill.errors import HopError

_PLACE = r"(\d{1,9})(?:\.(\d{1,9}))?[nr]*"
_KEY = re.compile(rf"-k{_PLACE}(?:,{_PLACE})?")
_FLAGS = re.compile(r"-[nr]+")


class KeySpec(NamedTuple):
    """Part of a key. Fields and their bytes count from 1, and a last one of 0 is the end."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    numeric: bool = False
    reverse: bool = False


def parse_key_specs(name: str, options: str) -> tuple[KeySpec, ...]:
    words = re.sub(r"-k\s+", "-k", options).split()
    flags = "".join(filter(_FLAGS.fullmatch, words))
    keys = [word for word in words if not _FLAGS.fullmatch(word)]
    return tuple(_key_spec(name, key, flags) for key in keys or ["-k1"] * bool(words))


def _key_spec(name: str, word: str, general_flags: str) -> KeySpec:
    found = _KEY.fullmatch(word)
    if not (found and int(found[1]) and int(found[2] or 1)):
        raise HopError(
            f"{name} has {word!r}. It takes -n, -r and keys such as -k2,2nr or -k1.3,1.5, "
            "which count from 1"
        )
    flags = word if word.strip("-k0123456789.,") else general_flags
    places = int(found[1]), int(found[2] or 1), int(found[3] or 0), int(found[4] or 0)
    return KeySpec(*places, "n" in flags, "r" in flags)
