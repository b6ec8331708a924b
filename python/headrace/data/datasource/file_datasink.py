"""The bases of a sink that writes files in a format of your own."""

import contextlib
import functools
import os
import posixpath
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.fs

from headrace import _storage
from headrace.data import _checks, _shaping
from headrace.data._file_names import file_names
from headrace.data._file_write import is_wanted, save_mode
from headrace.data._internal.execution.interfaces import TaskContext
from headrace.data.block import Block, BlockAccessor
from headrace.data.datasource import _staging
from headrace.data.datasource._writing import FilenameProvider, SaveMode
from headrace.data.datasource.datasink import Datasink, WriteResult


class _FileDatasink(Datasink[None]):
    """Its files are written in a hidden folder, and moved into `path` when all are complete."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        filesystem: Any = None,
        try_create_dir: bool = True,
        open_stream_args: Mapping[str, Any] | None = None,
        filename_provider: FilenameProvider | None = None,
        dataset_uuid: str | None = None,
        file_format: str | None = None,
        mode: SaveMode | str = SaveMode.APPEND,
    ) -> None:
        file_names(filename_provider, "", "", False)  # for its checks of the provider
        self._location = _storage.locate(path, filesystem)
        self.unresolved_path = path
        self.path = self._location.path
        self.filesystem = self._location.arrow()
        self.try_create_dir = try_create_dir
        self.open_stream_args = dict(open_stream_args or {})
        self.filename_provider = filename_provider or FilenameProvider(dataset_uuid, file_format)
        self.dataset_uuid = dataset_uuid
        self.file_format = file_format
        self.mode = save_mode(mode)
        self.has_created_dir = False
        self._staging: _staging.Staging | None = None
        self._old: dict[str, Any] | None = None
        self._skip_write = False
        self._task = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_old": None}  # it may be long, and no worker needs it

    @property
    def supports_distributed_writes(self) -> bool:
        return not _storage.is_node_local(self.unresolved_path)

    def open_output_stream(self, path: str) -> pa.NativeFile:
        """Opens the file that is to be at `path`. Its extension may choose a compression."""
        return self.filesystem.open_output_stream(self._staged(path), **self.open_stream_args)

    def on_write_start(self, schema: pa.Schema | None = None) -> None:
        self._begin()

    def write(self, blocks: Iterable[Block], ctx: TaskContext) -> None:
        self._task = ctx.task_idx
        table = _shaping.joined([BlockAccessor.for_block(block).to_arrow() for block in blocks])
        if len(table) and not self._skip_write:
            self.write_block(BlockAccessor.for_block(table), 0, ctx)

    def write_block(self, block: BlockAccessor, block_index: int, ctx: TaskContext) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override write_block()")

    def on_write_complete(self, write_result: WriteResult[None]) -> None:
        self._commit()

    def on_write_failed(self, error: Exception) -> None:
        self._abandon()

    def _path_for(self, ctx: TaskContext) -> str:
        name = self.filename_provider.get_filename_for_task(ctx.kwargs["write_uuid"], ctx.task_idx)
        if not isinstance(name, str):
            raise TypeError(f"filename_provider must return a string, not {name!r}")
        if {"", ".."} & set(name.split("/")):
            raise ValueError(f"filename_provider returned {name!r}, which is not inside the folder")
        return posixpath.join(self.path, name)

    def _staged(self, path: str) -> str:
        return path if self._staging is None else self._staging.path_for(path, self._task)

    def _begin(self) -> bool:
        """Returns whether there is anything to do. This and the next two may be repeated."""
        if self._staging is not None:
            return True
        mode, name = save_mode(self.mode), self._location.name
        self._skip_write = False
        is_taken = functools.partial(_staging.is_taken, self.filesystem, self.path)
        if not is_wanted(self._location, mode, is_taken):
            self._skip_write = True
            return False
        kind = self.filesystem.get_file_info(self.path).type
        if kind == pyarrow.fs.FileType.File:
            raise NotADirectoryError(f"{name} is a file, and a write needs a folder")
        missing = kind == pyarrow.fs.FileType.NotFound and _staging.has_folders(self.filesystem)
        if missing and not self.try_create_dir:
            raise FileNotFoundError(
                f"no such folder: {name}. Make it, or drop try_create_dir=False"
            )
        if missing:
            self.filesystem.create_dir(self.path, recursive=True)
        self.has_created_dir = missing
        overwrites = mode is SaveMode.OVERWRITE
        self._old = _staging.snapshot(self.filesystem, self.path) if overwrites else None
        self._staging = _staging.Staging(self.filesystem, self.path)
        return True

    def _commit(self) -> None:
        if self._staging is not None:
            try:
                self._staging.publish(self._old)
            finally:
                self._abandon()

    def _abandon(self) -> None:
        if self._staging is None:
            return
        self._staging.remove()
        self._staging = self._old = None
        if self.has_created_dir and isinstance(self.filesystem, pyarrow.fs.LocalFileSystem):
            with contextlib.suppress(OSError):  # it holds files
                os.rmdir(self.path)


class RowBasedFileDatasink(_FileDatasink):
    """Writes a file for each row. Subclass it, and override `write_row_to_file`.

    >>> class Notes(headrace.data.datasource.RowBasedFileDatasink):
    ...     def write_row_to_file(self, row, file):
    ...         file.write(f"note {row['id']}".encode())
    >>> headrace.data.range(2).write_datasink(Notes("notes", file_format="txt"))
    >>> headrace.data.read_binary_files("notes").take_all()
    [{'bytes': b'note 0'}, {'bytes': b'note 1'}]
    """

    def write_row_to_file(self, row: dict[str, Any], file: pa.NativeFile) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override write_row_to_file()")

    def write_block(self, block: BlockAccessor, block_index: int, ctx: TaskContext) -> None:
        self._task = ctx.task_idx
        stem, extension = posixpath.splitext(self._path_for(ctx))
        for index, row in enumerate(block.iter_rows()):
            path = self._staged(f"{stem}_{block_index:06}_{index:06}{extension}")
            with self.open_output_stream(path) as file:
                self.write_row_to_file(row, file)


class BlockBasedFileDatasink(_FileDatasink):
    """Writes a file for each block. Subclass it, and override `write_block_to_file`.

    With `min_rows_per_file`, blocks are joined until they have that many rows.

    >>> class Lines(headrace.data.datasource.BlockBasedFileDatasink):
    ...     def write_block_to_file(self, block, file):
    ...         file.write(str(block.to_numpy("id")).encode())
    >>> headrace.data.range(3).write_datasink(Lines("lines", min_rows_per_file=2))
    >>> headrace.data.read_binary_files("lines").take_all()
    [{'bytes': b'[0 1]'}, {'bytes': b'[2]'}]
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        min_rows_per_file: int | None = None,
        **file_datasink_kwargs: Any,
    ) -> None:
        super().__init__(path, **file_datasink_kwargs)
        self._min_rows_per_file = _checks.optional_count("min_rows_per_file", min_rows_per_file)

    @property
    def min_rows_per_write(self) -> int | None:
        return self._min_rows_per_file or None

    def write_block_to_file(self, block: BlockAccessor, file: pa.NativeFile) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override write_block_to_file()")

    def write_block(self, block: BlockAccessor, block_index: int, ctx: TaskContext) -> None:
        self._task = ctx.task_idx
        with self.open_output_stream(self._staged(self._path_for(ctx))) as file:
            self.write_block_to_file(block, file)
