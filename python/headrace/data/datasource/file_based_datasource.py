"""The base of a source that reads files in a format of your own."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from headrace.data import _checks, _formats, _shaping, _worker_files
from headrace.data._find_files import Paths, find_files, parser_for
from headrace.data._formats import _arrow
from headrace.data._origins import Provenance
from headrace.data.block import Block, BlockMetadata
from headrace.data.context import DataContext
from headrace.data.datasource._file_shuffle import FileShuffleConfig
from headrace.data.datasource.datasource import Datasource, ReadTask, _checked_blocks

__all__ = ["FileBasedDatasource", "FileShuffleConfig"]

_BUFFER_BYTES = 1 << 20
_LABEL_TYPES = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), str: pa.string()}


class FileBasedDatasource(Datasource):
    """Finds files as the other readers do. Subclass it, and override `_read_stream`.

    >>> import pathlib
    >>> class Words(headrace.data.datasource.FileBasedDatasource):
    ...     def _read_stream(self, f, path):
    ...         yield {"word": f.readall().decode().split()}
    >>> _ = pathlib.Path("poem.txt").write_text("mill race")
    >>> headrace.data.read_datasource(Words("poem.txt")).take_all()
    [{'word': 'mill'}, {'word': 'race'}]
    """

    _FILE_EXTENSIONS: str | list[str] | None = None
    """For a subclass to pass as `file_extensions`."""

    def __init__(
        self,
        paths: Paths,
        *,
        filesystem: Any = None,
        schema: Any = None,
        open_stream_args: Mapping[str, Any] | None = None,
        meta_provider: Any = None,
        partition_filter: Any = None,
        partitioning: Any = None,
        ignore_missing_paths: bool = False,
        shuffle: Any = None,
        include_paths: bool = False,
        file_extensions: Sequence[str] | None = None,
    ) -> None:
        name = self._function_name()
        _checks.refuse(name, meta_provider=meta_provider)
        files = find_files(
            name,
            paths,
            filesystem=filesystem,
            file_extensions=file_extensions,
            partitioning=partitioning,
            partition_filter=partition_filter,
            ignore_missing_paths=ignore_missing_paths,
            shuffle=shuffle,
            include_paths=include_paths,
        )
        self._schema = schema
        self._open_stream_args = dict(open_stream_args or {})
        self._partitioning = partitioning
        self._include_paths = bool(include_paths)
        self._data_context = DataContext.get_current()
        self._task_order = files.shuffle
        self._provenance = Provenance.of(files)
        self.__storage = files.storage
        self.__paths = self._provenance.paths
        self.__sizes = _worker_files.likely_sizes(files.storage, self.__paths)
        self.__parser = parser_for(partitioning, filesystem)
        self.__partitions = files.listing.label_names[: -1 if include_paths else None]

    def _read_stream(self, f: pa.NativeFile, path: str) -> Iterable[Block]:
        """Yields the blocks of one file, in a worker. `f` is decompressed as it is read."""
        raise NotImplementedError(f"{type(self).__name__} must override _read_stream()")

    def _open_input_source(self, filesystem: Any, path: str, **open_args: Any) -> pa.NativeFile:
        """Override it to open files another way, as with `open_input_file` for a seekable one."""
        codec = self.resolve_compression(path, open_args)
        if codec == "snappy":
            raise ValueError(
                "Snappy files are not decompressed. Ask for the compression 'uncompressed' to get "
                "their bytes as they are."
            )
        open_args["compression"] = codec
        open_args["buffer_size"] = open_args.get("buffer_size") or _BUFFER_BYTES
        return filesystem.open_input_stream(path, **open_args)

    def resolve_compression(self, path: str, open_args: Mapping[str, Any]) -> str | None:
        codec: str | None = open_args.get("compression")
        if codec in (None, "detect"):
            return _worker_files.codec_for(path)
        return None if codec == "uncompressed" else codec

    def estimate_inmemory_data_size(self) -> int | None:
        return sum(self.__sizes)

    def get_read_tasks(
        self,
        parallelism: int,
        per_task_row_limit: int | None = None,
        data_context: DataContext | None = None,
    ) -> list[ReadTask]:
        return [self._task_of(run, per_task_row_limit) for run in self._runs(parallelism)]

    def _paths(self) -> list[str]:
        return self.__paths

    def _file_sizes(self) -> list[int]:
        return self.__sizes

    @functools.cached_property
    def _filesystem(self) -> Any:
        return _worker_files.filesystem_for(self.__storage, self.__paths[0])

    def _function_name(self) -> str:
        return type(self).__name__

    def _runs(self, parallelism: int) -> list[range]:
        """Groups the files. Where errors are tolerated, a bad one must not take others with it."""
        count = len(self.__paths)
        alone = DataContext.get_current().max_errored_blocks
        return _shaping.even_runs(count, count if alone else parallelism)

    def _task_of(self, run: range, row_limit: int | None = None) -> ReadTask:
        paths, sizes = self.__paths[run.start : run.stop], self.__sizes[run.start : run.stop]
        metadata = BlockMetadata(size_bytes=sum(sizes), input_files=paths)
        return ReadTask(functools.partial(self._read_files, paths), metadata, None, row_limit)

    def _read_files(self, paths: list[str]) -> Iterator[Block]:
        for path in paths:
            arguments = self._open_stream_args
            with (
                self._naming(path),
                self._open_input_source(self._filesystem, path, **arguments) as file,
            ):
                blocks = _checked_blocks("_read_stream()", self._read_stream(file, path))
                yield from self._labelled(blocks, path)

    def _name_of(self, path: str) -> str:
        return self.__storage.name_of(path)

    @contextlib.contextmanager
    def _naming(self, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (name := self._name_of(path)) not in str(error):
                error.add_note(f"It was reading {name}.")
            raise

    def _labelled(self, blocks: Iterable[Block], path: str) -> Iterator[Block]:
        """A column that the file has itself stays as it is, except that the path replaces one."""
        labels = {}
        if self.__parser is not None:
            values, kinds = self.__parser(path), self.__parser.scheme.field_types or {}
            for name in self.__partitions:
                labels[name] = pa.scalar(values.get(name), _LABEL_TYPES[kinds.get(name, str)])
        if self._include_paths:
            labels["path"] = pa.scalar(path)
        for block in blocks:
            table = _arrow.table_of(_formats.to_block(block))
            if self._include_paths and "path" in table.column_names:
                table = table.drop_columns("path")
            for name, value in labels.items():
                if name not in table.column_names:
                    table = table.append_column(name, pa.repeat(value, len(table)))
            yield table
