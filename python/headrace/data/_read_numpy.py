"""Reads .npy files."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from headrace.data import _checks
from headrace.data._find_files import Paths
from headrace.data._npy import Npy
from headrace.data._python_source import task_bytes
from headrace.data._read_arguments import codec_in
from headrace.data._read_custom import read_datasource
from headrace.data.block import Block, BlockMetadata
from headrace.data.context import DataContext
from headrace.data.dataset import Dataset
from headrace.data.datasource.datasource import ReadTask
from headrace.data.datasource.file_based_datasource import FileBasedDatasource

_LOAD_ARGS_WITHOUT_EFFECT = ("encoding", "fix_imports", "mmap_mode")
_USUAL_MOST_HEADER_BYTES = 10_000


def read_numpy(
    paths: Paths,
    *,
    filesystem: Any = None,
    parallelism: int = -1,
    arrow_open_stream_args: Mapping[str, Any] | None = None,
    meta_provider: Any = None,
    partition_filter: Any = None,
    partitioning: Any = None,
    include_paths: bool = False,
    ignore_missing_paths: bool = False,
    shuffle: Any = None,
    file_extensions: Sequence[str] | None = ("npy",),
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
    allow_pickle: bool = False,
    **numpy_load_args: Any,
) -> Dataset:
    """Makes a column "data" of the arrays in .npy files. The first dimension is the rows.

    Files are found as by `read_parquet`. A large one is read in parts, on all the cores. An array
    of Python objects is an error, whatever `allow_pickle` says.

    >>> import numpy as np
    >>> np.save("grid.npy", np.arange(6).reshape(3, 2))
    >>> headrace.data.read_numpy("grid.npy").take_batch()["data"].tolist()
    [[0, 1], [2, 3], [4, 5]]
    """
    header_bytes = numpy_load_args.pop("max_header_size", _USUAL_MOST_HEADER_BYTES)
    for name in numpy_load_args.keys() - _LOAD_ARGS_WITHOUT_EFFECT:
        raise TypeError(f"read_numpy() got an unexpected keyword argument {name!r}")
    source = NumpyDatasource(
        paths,
        _checks.integer("max_header_size", header_bytes, 1),
        filesystem=filesystem,
        open_stream_args={
            "compression": codec_in("arrow_open_stream_args", arrow_open_stream_args)
        },
        meta_provider=meta_provider,
        partition_filter=partition_filter,
        partitioning=partitioning,
        ignore_missing_paths=ignore_missing_paths,
        shuffle=shuffle,
        include_paths=include_paths,
        file_extensions=file_extensions,
    )
    return read_datasource(
        source,
        parallelism=parallelism,
        concurrency=concurrency,
        override_num_blocks=override_num_blocks,
    )


class NumpyDatasource(FileBasedDatasource):
    def __init__(self, paths: Paths, most_header_bytes: int, **options: Any) -> None:
        super().__init__(paths, **options)
        self._most_header_bytes = most_header_bytes
        self._has_brief_tasks = all(map(self._can_divide, self._paths()))

    def get_read_tasks(
        self,
        parallelism: int,
        per_task_row_limit: int | None = None,
        data_context: DataContext | None = None,
    ) -> list[ReadTask]:
        """No header is read here: a worker finds out which rows are its part of a file."""
        tasks, limit = [], task_bytes()
        for run in self._runs(parallelism):
            first, nbytes = run.start, 0
            for index in run:
                path, size = self._paths()[index], self._file_sizes()[index]
                nbytes += size
                if nbytes > 2 * limit and index > first:
                    tasks.append(self._task_of(range(first, index)))
                    first, nbytes = index, size
                if size > 2 * limit and self._can_divide(path):
                    parts = round(size / limit)
                    read = functools.partial(self._read_part, path, parts)
                    tasks += [
                        ReadTask(functools.partial(read, i), BlockMetadata()) for i in range(parts)
                    ]
                    first, nbytes = index + 1, 0
            if first < run.stop:
                tasks.append(self._task_of(range(first, run.stop)))
        return tasks

    def _function_name(self) -> str:
        return "read_numpy"

    def _can_divide(self, path: str) -> bool:
        """The parts of a file would not stay together in a shuffle."""
        return not self._task_order and not self.resolve_compression(path, self._open_stream_args)

    def _open_input_source(self, filesystem: Any, path: str, **open_args: Any) -> pa.NativeFile:
        if self.resolve_compression(path, open_args):
            return super()._open_input_source(filesystem, path, **open_args)
        return filesystem.open_input_file(path)

    def _read_stream(
        self, f: pa.NativeFile, path: str, part: int = 0, parts: int = 1
    ) -> Iterator[Block]:
        array = Npy.open(f, self._name_of(path), self._most_header_bytes)
        for rows in array.blocks(part, parts, DataContext.get_current()._block_bytes):
            yield {"data": rows}

    def _read_part(self, path: str, parts: int, part: int) -> Iterator[Block]:
        with self._naming(path), self._filesystem.open_input_file(path) as file:
            yield from self._labelled(self._read_stream(file, path, part, parts), path)
