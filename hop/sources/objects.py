"""Files at fsspec URLs. Each request is slow to start, so there are few, large and many at once."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hop.sources.files import HIDDEN, INCOMPLETE, File, OpenFile
from hop.sources.prefetch import prefetched
from spill.errors import HopError, is_storage_error, without_secrets
from spill.places import is_url, locate

_VERSIONS = ("generation", "ETag", "etag", "mtime", "LastModified", "last_modified")
_PAST_A_PAGE = 16 << 10  # most often enough to reach its last record's end
_LEAST_READ, _MOST_READ_AHEAD = 64 << 10, 16 << 20
_AT_ONCE = 16


def list_objects(url: str) -> list[File]:
    """An object, all under a prefix, or what a pattern matches, as for local paths."""
    with _reaching(url):
        store, path = _store(url)
        found = _matches(store, path)
    if not found:
        raise HopError(without_secrets(f"nothing is at {url}. Check the URL"))
    # A name that is hidden has to be asked for.
    root = _before_wildcards(path) if path not in found else path
    is_asked = any(part.startswith(HIDDEN) for part in path[len(root) :].split("/"))
    files = []
    for name, facts in sorted(found.items()):
        inner = name[len(root) :]
        own_url = _url_of(url, path, name)
        if inner.endswith(f"/{INCOMPLETE}"):
            raise HopError(
                without_secrets(f"{own_url} shows that a write there has not ended. Run it again")
            )
        if is_asked or not any(part.startswith(HIDDEN) for part in inner.split("/")):
            if facts["size"] is None:
                raise HopError(without_secrets(f"{own_url} has no known size. Download it first"))
            shown = without_secrets(own_url.partition("::")[0])  # which ends in its own suffix
            files.append(File(shown, own_url, facts["size"], 0, _version(facts)))
    return files


class OpenObject(OpenFile):
    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._store, self._path = _store(file.path)
        self._fetched: dict[int, bytes] = {}
        self._read_ahead = _LEAST_READ

    def will_read(self, spans: Sequence[tuple[int, int]]) -> None:
        wide = [(max(0, start - 1), end + _PAST_A_PAGE) for start, end in spans]
        pages = prefetched(lambda span: self._get(*span), wide, min(len(wide) - 1, _AT_ONCE))
        self._keep({start: data for (start, _end), data in zip(wide, pages, strict=True)})

    def _read(self, start: int, size: int) -> bytes:
        for at, data in self._fetched.items():
            if not size or at <= start <= start + size <= at + len(data):
                return data[start - at : start - at + size]
        return self._fetch(start, size)

    def _fetch(self, start: int, size: int) -> bytes:
        """More at a time, for as long as reading goes straight on."""
        goes_on = [at for at, data in self._fetched.items() if at <= start <= at + len(data)]
        if len(self._fetched) == 1 and goes_on:
            self._read_ahead = min(4 * self._read_ahead, _MOST_READ_AHEAD)
            self._fetched = {}
        self._keep({start: self._get(start, start + max(size, self._read_ahead))})
        return self._fetched[start][:size]

    def _get(self, start: int, end: int) -> bytes:
        if start >= (end := min(end, self.file.size)):
            return b""
        with _reaching(self.file.name):
            data: bytes = self._store.cat_file(self._path, start=start, end=end)
        if len(data) > end - start:
            raise HopError(f"the server of {self.file.name} cannot send part of it. Download it")
        return data

    def _keep(self, fetched: Mapping[int, bytes]) -> None:
        """If the object is the one listed even now, so were these bytes."""
        with _reaching(self.file.name):
            facts = self._store.info(self._path)
        if facts["size"] != self.file.size or self.file.modified not in (0, *_versions(facts)):
            raise self._changed()
        self._fetched |= fetched


def _store(url: str) -> tuple[Any, str]:
    located: Any = locate(url)
    return located.fs, located.path


def _matches(store: Any, path: str) -> dict[str, Mapping[str, Any]]:
    with contextlib.suppress(FileNotFoundError):
        if (facts := store.info(path))["type"] == "file":
            return {path: facts}
        return dict(store.find(path, detail=True))
    found: dict[str, Mapping[str, Any]] = {}
    for name, facts in store.glob(path, detail=True).items():
        if facts["type"] == "file":
            found[name] = facts
        elif "**" not in path:
            found |= store.find(name, detail=True)
    return found


def _before_wildcards(path: str) -> str:
    starts = [path.index(character) for character in "*?[" if character in path]
    return os.path.dirname(path[: min(starts)]) if starts else path.rstrip("/")


def _url_of(url: str, path: str, name: str) -> str:
    """A listing gives bare paths, so each takes the URL's protocol, host and options."""
    if name == path or is_url(name):
        return url if name == path else name
    protocol, _, rest = url.partition("://")
    host, _, options = rest.partition(path.strip("/")) if path.strip("/") else ("", "", rest)
    return f"{protocol}://{host}{name.strip('/')}{options.lstrip('/')}"


def _versions(facts: Mapping[str, Any]) -> list[int]:
    known = (f"{key} {facts[key]}".encode() for key in _VERSIONS if facts.get(key))
    return [int.from_bytes(hashlib.blake2b(each, digest_size=7).digest()) for each in known]


def _version(facts: Mapping[str, Any]) -> int:
    return next(iter(_versions(facts)), 0)


@contextlib.contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except Exception as cause:
        if not is_storage_error(cause):
            raise
        why = "it does not exist" if isinstance(cause, FileNotFoundError) else cause
        error = HopError(
            without_secrets(
                f"cannot read {url}: {why}. Check the URL and this machine's credentials"
            )
        )
        error.may_pass = not isinstance(cause, FileNotFoundError | PermissionError)
        raise error from None
