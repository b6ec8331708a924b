"""Keeps the files of a custom sink hidden until all are complete."""

import contextlib
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow.fs

from headrace.data import _delegates
from headrace.data._file_names import new_write_id

_PREFIX = "_unfinished-"
_REQUESTS_AT_ONCE = 16


class Staging:
    """A hidden folder inside `folder`, with one folder in it for each task. It can be pickled.

    On a cluster each attempt at a task has its own, since two may run at once.
    """

    def __init__(self, filesystem: Any, folder: str) -> None:
        self._filesystem = filesystem
        self._folder = folder.rstrip("/")
        self._hidden = f"{self._folder}/{_PREFIX}{new_write_id()}"
        self._invitation = f"{self._hidden}/open"
        self._attempt: str | None = None
        self._accepted: set[str] | None = None

    def invite(self) -> None:
        """Lets other nodes make attempts, until `remove`."""
        self._accepted = set()
        self._make(self._hidden)
        self._filesystem.open_output_stream(self._invitation).close()

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """For a worker's copy. `remove` withdraws the invitation first and this looks for it last,
        so one of them removes the files that come too late."""
        if not self._is_invited():
            raise _delegates.out_of_sight(self._folder)
        self._attempt = name
        try:
            yield
        finally:
            if is_late := not self._is_invited():
                self._delete_folder(self._hidden)
        if is_late:
            raise _delegates.out_of_sight(self._folder)

    def accept(self, attempt: str) -> None:
        """Has `publish` take the files of this attempt."""
        assert self._accepted is not None
        self._accepted.add(attempt)

    def path_for(self, path: str, task: int) -> str:
        """Returns where a task writes the file that is to be at `path`."""
        if path.startswith(self._hidden) or not path.startswith(self._folder + "/"):
            return path
        *folders, name = f"{self._attempt or task}{path.removeprefix(self._folder)}".split("/")
        parent = "/".join([self._hidden, *folders])
        if self._attempt and self._is_local:  # a hidden folder that has gone must not come back
            for depth in range(len(folders)):
                with contextlib.suppress(FileExistsError):
                    os.mkdir("/".join([self._hidden, *folders[: depth + 1]]))
        else:
            self._make(parent)
        return f"{parent}/{name}"

    def publish(self, old: dict[str, Any] | None) -> None:
        """Moves the files into place. Only with `old`, a `snapshot`, may they replace any."""
        moves: dict[str, str] = {}
        for entry in entries_under(self._filesystem, self._hidden):
            writer, _, name = entry.path.removeprefix(self._hidden + "/").partition("/")
            if not entry.is_file or (self._accepted is not None and writer not in self._accepted):
                continue
            if moves.setdefault(f"{self._folder}/{name}", entry.path) != entry.path:
                raise ValueError(f"Two writes made a file {name!r}. Put task_index in its name.")
        present = snapshot(self._filesystem, self._folder)
        if old is None and (taken := moves.keys() & present.keys()):
            raise ValueError(
                f"{min(taken)} already exists. Put write_uuid in its name, or pass "
                "mode='overwrite'."
            )
        for folder in set(map(posixpath.dirname, moves)):
            self._make(folder)
        new = [path for path in moves if path not in present]
        replacing = [path for path in moves if path in present]
        try:
            for paths in (new, replacing):  # only the first can be undone
                self._each(lambda path: self._filesystem.move(moves[path], path), paths)
        except BaseException:
            with contextlib.suppress(OSError):
                self._each(self._delete, new)
            raise
        if old is not None:
            # One that has changed was written by the sink itself, past the hidden folder.
            stale = [path for path in old if path not in moves and present.get(path) == old[path]]
            self._each(self._delete, stale)
            self._remove_empty_folders()

    def remove(self) -> None:
        hidden = self._hidden
        if self._accepted is not None:
            with contextlib.suppress(OSError):
                if self._is_local:  # or a late attempt would add files as fast as they are removed
                    os.rename(hidden, closed := hidden + "-closed")
                    hidden = closed
                else:
                    self._delete(self._invitation)
        self._delete_folder(hidden)

    @property
    def _is_local(self) -> bool:
        return isinstance(self._filesystem, pyarrow.fs.LocalFileSystem)

    def _is_invited(self) -> bool:
        return bool(self._filesystem.get_file_info(self._invitation).is_file)

    def _delete_folder(self, path: str) -> None:
        with contextlib.suppress(OSError):
            self._filesystem.delete_dir(path)

    def _make(self, folder: str) -> None:
        if has_folders(self._filesystem):
            self._filesystem.create_dir(folder, recursive=True)

    def _delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._filesystem.delete_file(path)

    def _remove_empty_folders(self) -> None:
        entries = entries_under(self._filesystem, self._folder)
        empty = {entry.path.rstrip("/") for entry in entries if not entry.is_file}
        for path in [entry.path for entry in entries if entry.is_file]:
            while (path := posixpath.dirname(path)) in empty:
                empty.remove(path)
        for path in empty:
            if posixpath.dirname(path) not in empty:
                self._delete_folder(path)

    def _each(self, step: Callable[[str], object], paths: Iterable[str]) -> None:
        if self._is_local:
            for path in paths:
                step(path)
            return
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(step, paths))


def has_folders(filesystem: Any) -> bool:
    """On an object store a folder need not be made, and making one leaves an object behind."""
    return filesystem.type_name not in ("s3", "gcs")


def entries_under(filesystem: Any, folder: str, recursive: bool = True) -> list[Any]:
    """A link to a local folder counts as a file, so that nothing outside is ever deleted."""
    if not isinstance(filesystem, pyarrow.fs.LocalFileSystem):
        selector = pyarrow.fs.FileSelector(folder, allow_not_found=True, recursive=recursive)
        return list(filesystem.get_file_info(selector))
    entries = []
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as found:
        for entry in found:
            with contextlib.suppress(FileNotFoundError):  # another writer's, which has just moved
                status = entry.stat(follow_symlinks=False)
                is_folder = entry.is_dir(follow_symlinks=False)
                kind = pyarrow.fs.FileType.Directory if is_folder else pyarrow.fs.FileType.File
                entries.append(
                    pyarrow.fs.FileInfo(
                        entry.path, kind, mtime_ns=status.st_mtime_ns, size=status.st_size
                    )
                )
                if is_folder and recursive:
                    entries += entries_under(filesystem, entry.path)
    return entries


def snapshot(filesystem: Any, folder: str) -> dict[str, Any]:
    """Returns the files under a folder, each with what tells whether it has changed."""
    entries = entries_under(filesystem, folder)
    return {entry.path: (entry.size, entry.mtime_ns) for entry in entries if entry.is_file}


def is_taken(filesystem: Any, path: str) -> bool:
    """Whether anything is at the path, other than a folder of unfinished writes alone."""
    kind = filesystem.get_file_info(path).type
    if kind != pyarrow.fs.FileType.Directory:
        return bool(kind != pyarrow.fs.FileType.NotFound)
    entries = entries_under(filesystem, path, recursive=False)
    return not entries or not all(entry.base_name.startswith(_PREFIX) for entry in entries)
