"""A run's folder: which checkpoints it keeps, and how it passes from one run to the next.

Whenever the process stops, the stored record lists only whole checkpoints, and names every other
file that the run may have written. So files are recorded before they are written, and a
checkpoint leaves the record before its files go.
"""

import contextlib
import dataclasses
import fcntl
import os
import re
import time
from collections.abc import Collection, Iterable
from typing import Any

from headrace.runtime import _notices
from headrace.train import _metrics, _record
from headrace.train._checkpoint import METADATA_FILE, Checkpoint
from headrace.train._config import RunConfig
from headrace.train._files import Folder
from headrace.train._record import Entry, Files, Record

_DEFAULT_STORAGE = "~/ray_results"
_GENERATED_NAME = re.compile(r"checkpoint_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d\.\d{6}_\d{6,}")


def _timestamp() -> str:
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    return time.strftime(f"%Y-%m-%d_%H-%M-%S.{microseconds:06d}", time.localtime(seconds))


def new_checkpoint_name(index: int) -> str:
    return f"checkpoint_{_timestamp()}_{index:06d}"


def _unique(name: str) -> str:
    return f"{name}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{os.urandom(4).hex()}"


class RunFolder:
    """Used by one thread at a time. `close` must follow `open`."""

    def __init__(
        self,
        config: RunConfig,
        trainer_name: str,
        start: Checkpoint | None,
        metadata: dict[str, Any] | None,
    ) -> None:
        self._storage = Folder.at(
            config.storage_path or _DEFAULT_STORAGE, config.storage_filesystem
        )
        self._config = config
        self._keeping = config.checkpoint_config
        self._start = start
        self._metadata = _metrics.to_json(metadata, strict=False)
        self.name = config.name or _unique(trainer_name)
        self.record = Record(
            started_from=f"{start.filesystem.type_name}:{start.path}" if start else None,
            score_attribute=self._keeping.checkpoint_score_attribute,
            score_order=self._keeping.checkpoint_score_order,
        )
        self._previous: Record | None = None  # stays on storage until this run has a result
        self._writing: dict[str, set[str]] = {}
        self._is_stored = False
        self._lock: int | None = None
        self._has_warned_of_score = False

    @property
    def folder(self) -> Folder:
        return self._storage / self.name

    @property
    def latest(self) -> Checkpoint | None:
        """The checkpoint from which to resume."""
        entries = self.record.checkpoints
        return entries[-1].checkpoint(self.folder) if entries else self._start

    def open(self) -> None:
        """Takes the folder over. Under the home folder, nothing is written before a checkpoint."""
        if self._config.storage_path:
            self.folder.make()
        if self._config.name and not self._try_lock():
            taken, self.name = self.folder, _unique(self.name)
            _notices.warn(f"Another run is using {taken}. This one writes to {self.folder}.")
        found = _record.read(self.folder) if self._config.name else None
        if found is not None:
            self._follow(found)
            self.folder.remove_drafts()
        if found is not None or self._config.storage_path:
            self._store(self.record, found.leftovers if found else ())

    def close(self) -> None:
        if self._lock is not None:
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # a forked child may share the descriptor
            os.close(self._lock)
            self._lock = None

    def is_free(self, name: str) -> bool:
        listed = (*self.record.earlier, *(each.files for each in self.record.checkpoints))
        taken = name in self._writing or any(files.folder == name for files in listed)
        return not taken and (self.folder / name).is_empty()

    def reserve(self, folder: str, names: Collection[str]) -> None:
        """Must be called before these files are written."""
        if folder not in self._writing or not self._writing[folder].issuperset(names):
            self._writing.setdefault(folder, set()).update(names)
            self._store(self.record)

    def discard(self, folders: Iterable[str]) -> None:
        """Deletes what was reserved and will not be committed."""
        if unwanted := [self._take(folder) for folder in folders if folder in self._writing]:
            self._delete(unwanted)

    def commit(
        self, folder: str, name: str | None, metrics: dict[str, Any], kind: type[Checkpoint]
    ) -> None:
        """Makes the files reserved in `folder` the latest checkpoint, under `name` if given."""
        self._check_score(metrics)
        files = Files(folder, tuple(sorted(self._writing[folder])))
        self._check_arrival(files)
        entry = Entry(files, metrics, _metrics.to_json(metrics), kind)
        if self._metadata:
            checkpoint = Checkpoint((self.folder / folder).path, self.folder.filesystem)
            checkpoint.set_metadata(self._metadata | checkpoint.get_metadata())
        if name == folder or name in self._writing:  # then a later checkpoint has the name already
            name = None
        old = self.record
        entries = [each for each in old.checkpoints if each.files.folder != name]
        record = dataclasses.replace(old, checkpoints=(*entries, entry))
        best = record.ranked()[-(self._keeping.num_to_keep or len(record.checkpoints)) :]
        kept = {folder, *(each.files.folder for each in best)}
        record = dataclasses.replace(
            record,
            checkpoints=tuple(each for each in record.checkpoints if each.files.folder in kept),
            earlier=tuple(files for files in old.earlier if files.folder != name),
        )
        unwanted = [each.files for each in old.checkpoints if each.files.folder not in kept]
        unwanted += [files for files in old.earlier if files.folder == name]
        self._take(folder)
        self._store(record, unwanted, has_result=True)
        if name is not None:
            self._rename_latest(name)

    def finish(self, metrics: dict[str, Any] | None, error: str | None) -> None:
        """Records the end. A run with an error stays unfinished, so that its name resumes it."""
        record = dataclasses.replace(
            self.record, finished=error is None, error=error, metrics=metrics
        )
        if self._is_stored:
            self._store(record, [*map(self._take, list(self._writing))], has_result=error is None)
        self.record = record

    def _follow(self, found: Record) -> None:
        """Resumes the run found in the folder, or else leaves its checkpoints where they are."""
        same_start = self.record.started_from in (None, found.started_from)
        if found.checkpoints and not found.finished and same_start:
            self.record = dataclasses.replace(
                self.record,
                started_from=found.started_from,
                checkpoints=found.checkpoints,
                earlier=found.earlier,
            )
            _notices.warn(
                f"Resuming the unfinished run in {self.folder} from "
                f"{found.checkpoints[-1].files.folder}. To start afresh, choose another name."
            )
        else:
            files = (*found.earlier, *(each.files for each in found.checkpoints))
            named = tuple(each for each in files if not _GENERATED_NAME.fullmatch(each.folder))
            self.record = dataclasses.replace(self.record, earlier=named)
            self._previous = found if found.finished or found.checkpoints else None

    def _rename_latest(self, name: str) -> None:
        """Copies, since one of the two folders must be whole at every moment."""
        *others, entry = self.record.checkpoints
        source = self.folder / entry.files.folder
        moved = Files(name, tuple(source.contents()))
        self.reserve(name, moved.names)
        source.copy(moved.names, self.folder / name)
        self._take(name)
        entries = (*others, dataclasses.replace(entry, files=moved))
        self._store(dataclasses.replace(self.record, checkpoints=entries), [entry.files])

    def _take(self, folder: str) -> Files:
        return Files(folder, tuple(sorted(self._writing.pop(folder))))

    def _store(
        self, record: Record, unwanted: Collection[Files] = (), *, has_result: bool = False
    ) -> None:
        """Replaces the stored record, and then deletes the unwanted files."""
        if not self._is_stored:
            self.folder.make()
            self._try_lock()
        previous = None if has_result else self._previous
        writing = [Files(folder, tuple(sorted(names))) for folder, names in self._writing.items()]
        visible = dataclasses.replace(previous or record, leftovers=(*writing, *unwanted))
        _record.write(self.folder, visible)
        self.record, self._previous, self._is_stored = record, previous, True
        self._delete(unwanted)

    def _delete(self, unwanted: Iterable[Files]) -> None:
        for files in unwanted:
            try:
                (self.folder / files.folder).remove({*files.names, METADATA_FILE})
            except OSError as error:
                _notices.warn(f"Could not delete {self.folder / files.folder}: {error}")

    def _try_lock(self) -> bool:
        """Returns False if a living run holds the folder, which only a local one can tell."""
        if self._lock is None and self.folder.is_local:
            with contextlib.suppress(OSError):  # no folder yet, or a file system without locks
                descriptor = os.open(self.folder.path, os.O_RDONLY)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._lock = descriptor
                except OSError as error:
                    os.close(descriptor)
                    return not isinstance(error, BlockingIOError)
        return True

    def _check_arrival(self, files: Files) -> None:
        if expected := {name for name in files.names if not name.endswith("/")}:
            with contextlib.suppress(FileNotFoundError):
                expected.difference_update((self.folder / files.folder).contents())
        if expected:
            raise FileNotFoundError(
                f"A worker stored {files.folder}/{min(expected)}, but it is not there. "
                "RunConfig(storage_path=) must name storage that all the workers share."
            )

    def _check_score(self, metrics: dict[str, Any]) -> None:
        name = self.record.score_attribute
        if name and not self._has_warned_of_score and _metrics.score(metrics, name) is None:
            self._has_warned_of_score = True
            _notices.warn(
                f"A checkpoint ranks last, since its metrics have no number under {name!r}, the "
                f"checkpoint_score_attribute. They have {list(metrics)}."
            )
