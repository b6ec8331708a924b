"""Lists, copies and removes the files of checkpoints, on any pyarrow file system."""

import contextlib
import dataclasses
import functools
import json
import os
import posixpath
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from headrace import _storage

if TYPE_CHECKING:
    import pyarrow.fs

_T = TypeVar("_T")

_CHUNK_BYTES = 8 << 20
_COPIES_AT_ONCE = 8
_RETRY_DELAYS = (0.2, 1.0)
DRAFT_PREFIX = ".headrace-draft-"
_PUBLISH_ON_CLOSE = ("s3", "gcs")


class Folder:
    """A folder, which need not exist. Picklable.

    Its contents are named relative to it, and the name of an empty folder ends with a slash.
    """

    def __init__(
        self, location: _storage.Location, connect: Callable[[], Any] | None = None
    ) -> None:
        self._location = location
        self._connect = connect or functools.cache(location.arrow)  # shared with its subfolders

    @classmethod
    def at(cls, path: str | os.PathLike[str], filesystem: Any = None) -> "Folder":
        return cls(_storage.locate(path, filesystem))

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder, (self._location,)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(dataclasses.replace(self._location, path=self._path_of(name)), self._connect)

    def __str__(self) -> str:
        return self._location.name

    @property
    def path(self) -> str:
        return self._location.path

    @property
    def filesystem(self) -> "pyarrow.fs.FileSystem":
        return self._connect()

    @property
    def is_local(self) -> bool:
        return bool(self.filesystem.type_name == "local")

    def holds(self, other: "Folder") -> bool:
        if self.filesystem.type_name != other.filesystem.type_name:
            return False
        resolve = os.path.realpath if self.is_local else str
        return f"{resolve(other.path)}/".startswith(f"{resolve(self.path)}/")

    def contents(self) -> list[str]:
        """Returns what it holds at any depth, or raises FileNotFoundError."""
        import pyarrow.fs

        base, files, folders = self.path.strip("/"), [], set()
        try:
            found = self.filesystem.get_file_info(pyarrow.fs.FileSelector(self.path, False, True))
        except FileNotFoundError:
            raise FileNotFoundError(f"There is no folder {self}.") from None
        for info in found:
            name = info.path.strip("/").removeprefix(base).lstrip("/")
            if info.type == pyarrow.fs.FileType.File:
                files.append(name)
            elif info.type == pyarrow.fs.FileType.Directory and name:
                folders.add(name)
        folders -= {posixpath.dirname(name) for name in (*files, *folders)}
        return sorted([*files, *(f"{name}/" for name in folders)])

    def is_empty(self) -> bool:
        import pyarrow.fs

        return not self.filesystem.get_file_info(pyarrow.fs.FileSelector(self.path, True))

    def make(self) -> None:
        self.filesystem.create_dir(self.path)

    def read(self, name: str) -> bytes | None:
        """Returns a small file's bytes, or None if there is no such file."""

        def read() -> bytes:
            with self.filesystem.open_input_stream(self._path_of(name), compression=None) as file:
                return bytes(file.read())

        with contextlib.suppress(FileNotFoundError):
            return self._retried(read)
        return None

    def read_record(
        self, name: str, version: int, load: Callable[[Any], _T], advice: str
    ) -> _T | None:
        """Returns what `load` makes of a JSON file of this version, or None if there is no file.

        `advice` ends the error for a damaged one.
        """
        if (data := self.read(name)) is None:
            return None
        try:
            stored = json.loads(data)
            if (found := stored["version"]) == version:
                return load(stored)
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            raise ValueError(f"{self / name} is damaged: {error!r}. {advice}") from error
        raise ValueError(
            f"{self / name} has version {found!r}, and this Headrace reads only {version}. "
            "Upgrade Headrace."
        )

    def write(self, name: str, data: bytes) -> None:
        """Replaces a small file in one step."""
        with self._writing(name) as path, self._create(path) as file:
            file.write(data)

    def copy(self, names: Collection[str], target: "Folder", *, atomic: bool = False) -> None:
        """Copies some of the contents. With `atomic`, no reader sees part of a file."""
        files = [name for name in names if not name.endswith("/")]
        folders = {posixpath.dirname(name) for name in names}
        if target.filesystem.type_name in _PUBLISH_ON_CLOSE:  # where a file implies its folders
            folders -= {posixpath.dirname(name) for name in files}
        for folder in sorted(folders if names else [""]):
            (target / folder).make()
        copy = functools.partial(self._copy_file, target=target, atomic=atomic)
        if len(files) < 2 or (self.is_local and target.is_local):
            for name in files:
                copy(name)
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
            list(pool.map(copy, files))

    def remove(self, names: Collection[str]) -> None:
        """Removes these of its contents, and then whatever folders that has left empty."""
        folders = {""}
        for name in names:
            if not name.endswith("/"):
                with contextlib.suppress(FileNotFoundError):
                    self.filesystem.delete_file(self._path_of(name))
            while name := posixpath.dirname(name):
                folders.add(name)
        for name in sorted(folders, key=len, reverse=True):
            with contextlib.suppress(FileNotFoundError):
                if (self / name).is_empty():
                    self.filesystem.delete_dir((self / name).path)

    def remove_drafts(self) -> None:
        """Removes what a process that was killed in `write` has left."""
        import pyarrow.fs

        for info in self.filesystem.get_file_info(pyarrow.fs.FileSelector(self.path, True)):
            if info.base_name.startswith(DRAFT_PREFIX):
                with contextlib.suppress(OSError):
                    self.filesystem.delete_file(info.path)

    def _path_of(self, name: str) -> str:
        return posixpath.join(self.path, name).rstrip("/") or self.path

    def _create(self, path: str) -> Any:
        # By default Arrow would compress a file whose name ends with .gz once more.
        return self.filesystem.open_output_stream(path, compression=None)

    @contextlib.contextmanager
    def _writing(self, name: str, atomic: bool = True) -> Iterator[str]:
        """Gives the path at which to write the file `name`."""
        path = self._path_of(name)
        if not atomic or self.filesystem.type_name in _PUBLISH_ON_CLOSE:
            yield path
            return
        draft = posixpath.join(posixpath.dirname(path), DRAFT_PREFIX + os.urandom(8).hex())
        try:
            yield draft
            self.filesystem.move(draft, path)
        except BaseException:
            with contextlib.suppress(OSError):
                self.filesystem.delete_file(draft)
            raise

    def _copy_file(self, name: str, target: "Folder", atomic: bool) -> None:
        def copy() -> None:
            with target._writing(name, atomic) as path:
                if self.is_local and target.is_local:
                    shutil.copyfile(self._path_of(name), path)
                    return
                source = self.filesystem.open_input_stream(self._path_of(name), compression=None)
                with source, target._create(path) as file:
                    shutil.copyfileobj(source, file, _CHUNK_BYTES)

        self._retried(copy)

    def _retried(self, read: Callable[[], _T]) -> _T:
        """A remote client retries its requests, but not a body that is cut off on the way."""
        for delay in () if self.is_local else _RETRY_DELAYS:
            try:
                return read()
            except OSError as error:
                if error.errno or type(error) is not OSError or "ACCESS_DENIED" in str(error):
                    raise
            time.sleep(delay)
        return read()


def is_inside(name: str) -> bool:
    """Whether a relative name stays below the folder that it starts from."""
    return "\0" not in name and not {"", ".", ".."} & set(name.removesuffix("/").split("/"))
