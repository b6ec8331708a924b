"""What all writes to files share: their folder, mode, names and sizes."""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from headrace import _storage
from headrace._native import core
from headrace.data import _checks
from headrace.data._compute import workers_for
from headrace.data._file_names import NameFile, avoiding, file_names, new_write_id
from headrace.data._pass import Pass
from headrace.data._plan import Apply, Plan
from headrace.data._seats import WholeSeat
from headrace.data._stats import Record
from headrace.data._text_writing import CODEC_EXTENSIONS, codec_in
from headrace.data._write_on_nodes import FileDelegate
from headrace.data._write_resume import MODES, Resume
from headrace.data.datasource import FilenameProvider, SaveMode
from headrace.runtime import _job, _notices


@dataclasses.dataclass(frozen=True)
class Cut:
    options: core.CutOptions
    min_rows: int
    min_bytes: int
    """These two are 0 unless the user has asked for them."""

    def settings(self) -> dict[str, Any]:
        return {
            "partition_cols": self.options.partition_columns or None,
            "min_rows_per_file": self.min_rows or None,
            "min_bytes_per_file": self.min_bytes or None,
            "max_rows_per_file": self.options.max_file_rows,
            "row_group_size": self.options.part_rows,
        }


class FileWrite:
    """Where one write goes, and how it is run, whatever its format."""

    def __init__(
        self,
        function: str,
        path: str | os.PathLike[str],
        filesystem: Any,
        creates_folder: bool,
        mode: SaveMode | str,
        concurrency: int | None,
        remote_args: dict[str, Any] | None,
        resume: bool,
    ) -> None:
        self._function = function
        self._workers = workers_for(function, False, None, concurrency, remote_args or {})
        _checks.refuse(
            function,
            num_gpus=self._workers.gpus or None,
            retry_exceptions=bool(self._workers.retries.errors),
        )
        self._mode = save_mode(mode)
        self._folder = _storage.locate(path, filesystem)
        self._is_node_local = _storage.is_node_local(path)
        self._creates_folder = bool(creates_folder)
        if resume not in (True, False):
            raise TypeError(f"resume must be True or False, not {resume!r}")
        self._resume = Resume(self._folder) if resume else None
        self._id = self._resume.write_id if self._resume else new_write_id()
        self._earlier = self._resume.file_names if self._resume else frozenset()
        mode_name = self._mode.name.lower()
        self._settings: dict[str, Any] = {
            "writer": function,
            "mode": mode_name if mode_name in MODES else "error",
        }

    def names(
        self, provider: FilenameProvider | None, extension: str, numbered: bool = False
    ) -> NameFile:
        self._settings["filename_provider"] = None if provider is None else type(provider).__name__
        appends = self._mode is SaveMode.APPEND
        return file_names(provider, self._id, extension, appends, numbered, self._earlier)

    def text_names(
        self,
        provider: FilenameProvider | None,
        extension: str,
        stream_arguments: Mapping[str, Any] | None,
    ) -> tuple[NameFile, str]:
        """Also returns the codec. If none was asked for, the first file's extension chooses it."""
        codec = codec_in(self._function, stream_arguments)
        names = functools.cache(
            self.names(provider, extension + CODEC_EXTENSIONS.get(codec or "", ""))
        )
        if codec is None:
            first = names("", 0)
            codec = next((c for c, end in CODEC_EXTENSIONS.items() if first.endswith(end)), "")
        self._settings["compression"] = codec or None
        return names, codec

    def run(
        self,
        plan: Plan,
        record: Record,
        format_for: Callable[[core.Session], core.FileFormat],
        settings: Mapping[str, Any],
        cut: Cut,
        names: NameFile,
        schema: bytes | None = None,
    ) -> None:
        """`settings` are those of the format, which a run that resumes must keep."""
        folder, resume = self._folder, self._resume
        if (not resume or resume.is_first) and not is_wanted(folder, self._mode, self._is_taken):
            return
        sizes = cut.settings()
        if resume and not resume.prepare(plan, record, {**self._settings, **sizes, **settings}):
            return
        mode = MODES[self._settings["mode"]]
        has_least = bool(cut.min_rows or cut.min_bytes)
        blocks: Pass | None = None
        with contextlib.ExitStack() as stack:

            def start(sink: tuple[Apply, core.Bundle] | None = None) -> core.Stream:
                nonlocal blocks
                blocks = resume.start(sink) if resume else WholeSeat(plan, record, sink).start()
                return stack.enter_context(blocks).stream

            def delegate(prefix: str) -> core.Stream:
                files = FileDelegate(folder, prefix, format_for, cut.options, schema, self._workers)
                seconds = resume.seconds if resume and not has_least else None
                return start(files.sink(self._function, seconds))

            source: core.Stream | Callable[[str], core.Stream] | None = None
            if plan.is_on_cluster and not self._is_node_local:
                source = delegate
            elif not resume or resume.has_rows:
                source = start()
            session = blocks.session if blocks else _job.current().session
            core.write_stream(
                source,
                session,
                folder.spec(),
                format_for(session),
                core.Destination(folder.path, self._id, mode, self._creates_folder),
                cut.options,
                avoiding(self._earlier, names),
                schema,
                min(self._workers.counts(session.cores)[1] or session.cores, session.cores),
                resume.for_engine(has_least) if resume else None,
            )

    def _is_taken(self) -> bool:
        # A run that was killed before its first log may have left an empty folder.
        return core.is_taken(self._folder.spec(), self._folder.path, bool(self._resume))


def save_mode(mode: SaveMode | str) -> SaveMode:
    try:
        mode = SaveMode(mode.lower() if isinstance(mode, str) else mode)
    except ValueError:
        raise ValueError(
            f"mode must be 'append', 'overwrite', 'error', 'create' or 'ignore', not {mode!r}"
        ) from None
    if mode is SaveMode.UPSERT:
        raise NotImplementedError("Headrace does not implement mode='upsert' for files")
    return mode


def is_wanted(folder: _storage.Location, mode: SaveMode, is_taken: Callable[[], bool]) -> bool:
    """Applies a mode. It asks whether the folder is taken only where that matters."""
    if mode in (SaveMode.APPEND, SaveMode.OVERWRITE) or not is_taken():
        return True
    if mode is not SaveMode.IGNORE:
        raise ValueError(
            f"Path {folder.name} already exists. Pass mode='append', 'overwrite' or 'ignore'."
        )
    _notices.warn(f"Nothing was written: {folder.name} already exists.")
    return False


def file_sizes(
    plan: Plan,
    num_rows: int | None,
    min_rows: int | None,
    max_rows: int | None,
    min_bytes: int | None,
) -> Cut:
    if num_rows is not None:
        if min_rows is not None:
            raise ValueError("num_rows_per_file is the older name of min_rows_per_file: give one")
        warnings.warn(
            "num_rows_per_file is now min_rows_per_file", DeprecationWarning, stacklevel=3
        )
        min_rows = _checks.optional_count("num_rows_per_file", num_rows)
    least = _checks.optional_count("min_rows_per_file", min_rows)
    most = _checks.optional_count("max_rows_per_file", max_rows)
    size = _checks.optional_count("min_bytes_per_file", min_bytes)
    if size and (least or most):
        raise ValueError("min_bytes_per_file cannot be given with a number of rows per file")
    if most and least > most:
        raise ValueError(
            f"min_rows_per_file ({least}) cannot be greater than max_rows_per_file ({most})"
        )
    cut = core.CutOptions()
    if least or size:
        cut.min_file_rows, cut.min_file_bytes = least, size
    if most:
        cut.max_file_rows = most
    if plan.is_repartitioned and not (least or most or size):
        cut.min_file_bytes = 0
    return Cut(cut, least, size)
