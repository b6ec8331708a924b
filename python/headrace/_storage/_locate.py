"""Chooses the storage for a path."""

import dataclasses
import os
import pathlib
import re
from collections.abc import Iterable
from typing import Any

from headrace._native import core
from headrace._storage._base import Local, Storage

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://")
_Path = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Location:
    """A path on a storage. It can be pickled."""

    storage: Storage
    path: str

    @property
    def name(self) -> str:
        return self.storage.name_of(self.path)

    def spec(self) -> core.FileSystemSpec:
        return self.storage.spec()

    def arrow(self) -> Any:
        return self.storage.arrow_at(self.path)


def locate(path: _Path, filesystem: Any = None) -> Location:
    """Takes a local path or a URI, or a path on a pyarrow or fsspec file system. No I/O."""
    storage, (inside,) = locate_all([path], filesystem)
    return Location(storage, inside)


def locate_all(paths: Iterable[_Path], filesystem: Any = None) -> tuple[Storage, list[str]]:
    """Like `locate`, for paths that must share one storage."""
    texts = [os.fspath(path) for path in paths]
    if "" in texts:
        raise FileNotFoundError("an empty path was given")
    if filesystem is not None:
        from headrace._storage import _given

        storage, convert = _given.storage_of(filesystem)
        return storage, [_local(text) if storage == Local() else convert(text) for text in texts]
    found = [_by_scheme(text) for text in texts]
    storage = found[0].storage if found else Local()
    for other in found:
        if other.storage != storage:
            raise ValueError(
                f"{found[0].name} and {other.name} need different file systems or settings, so "
                "they cannot be used in one call."
            )
    return storage, [location.path for location in found]


def is_node_local(path: _Path) -> bool:
    """Whether the path asks for the disk of the caller's node."""
    return os.fspath(path).lower().startswith("local://")


def _by_scheme(text: str) -> Location:
    match = _SCHEME.match(text)
    scheme = match[1].lower() if match else "file"
    if scheme in ("file", "local"):
        return Location(Local(), _local(text))
    from headrace._storage import _s3

    if scheme in ("s3", "s3a"):
        return Location(*_s3.from_uri(text))
    if scheme in ("http", "https"):
        from headrace._storage import _http

        _http.check_address(text)
        return Location(*(_s3.from_object_url(text) or (_http.Http(), text)))
    from headrace._storage import _given

    return Location(*_given.from_uri(scheme, text))


def _local(text: str) -> str:
    if scheme := _SCHEME.match(text):
        if scheme[1].lower() not in ("file", "local"):
            raise ValueError(f"a local file system cannot reach {scheme[0]} paths")
        text = text[scheme.end() :]
    if not text:
        raise FileNotFoundError("an empty path was given")
    path = pathlib.Path(os.path.expanduser(text)).absolute()
    return str(path.resolve() if ".." in path.parts else path)  # ".." may follow a symbolic link
