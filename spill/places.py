"""Paths that may be fsspec URLs. A run on local files never imports fsspec."""

import os
import re
from pathlib import Path
from typing import cast

from spill.errors import HopError

_URL = re.compile(r"([a-z0-9]+::)*[a-z][a-z0-9+]+://")
_SECRETS = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")
_LOCAL = "file://"


def is_url(place: object) -> bool:
    return _URL.match(str(place)) is not None


def plain_name(place: str | os.PathLike[str]) -> str:
    """A URL, or else a local path with its ~ expanded."""
    name = str(place) if is_url(place) else os.fsdecode(place)
    return os.path.expanduser(name.removeprefix(_LOCAL))


def locate(place: str | os.PathLike[str]) -> Path:
    """For a URL, an object with a Path's methods. The built-in `open` does not take it."""
    if not is_url(name := plain_name(place)):
        return Path(name)
    from upath import UPath

    try:
        path = UPath(name, use_listings_cache=False)
        path.fs  # noqa: B018  (it imports the protocol's package)
    except (ImportError, OSError, ValueError) as error:
        raise HopError(f"cannot use {without_secrets(name)}: {without_secrets(error)}") from None
    return cast(Path, path)


def without_secrets(text: object) -> str:
    """A password or a signed query in a URL is never shown."""
    return _SECRETS.sub("", str(text))
