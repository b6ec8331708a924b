"""The methods of Dataset that write it to files."""

import abc
import os
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from headrace import _storage
from headrace._native import core
from headrace.data import _checks
from headrace.data._compute import workers_for
from headrace.data._file_names import file_names, new_write_id
from headrace.data._parquet_options import parquet_format
from headrace.data._pass import Pass
from headrace.data._plan import Plan
from headrace.data.datasource import FilenameProvider, SaveMode
from headrace.runtime import _notices

if TYPE_CHECKING:
    import pyarrow as pa

_ENGINE_MODES = {SaveMode.APPEND: core.SaveMode.APPEND, SaveMode.OVERWRITE: core.SaveMode.OVERWRITE}


class Writes(abc.ABC):
    _plan: Plan

    @abc.abstractmethod
    def _pass(self, plan: Plan, batch_rows: int = 0) -> Pass: ...

    def write_parquet(
        self,
        path: str | os.PathLike[str],
        *,
        partition_cols: list[str] | None = None,
        filesystem: Any = None,
        catalog: Any = None,
        try_create_dir: bool = True,
        arrow_open_stream_args: Mapping[str, Any] | None = None,
        filename_provider: FilenameProvider | None = None,
        arrow_parquet_args_fn: Callable[[], Mapping[str, Any]] | None = None,
        min_rows_per_file: int | None = None,
        max_rows_per_file: int | None = None,
        min_bytes_per_file: int | None = None,
        ray_remote_args: dict[str, Any] | None = None,
        concurrency: int | None = None,
        num_rows_per_file: int | None = None,
        mode: SaveMode | str = SaveMode.APPEND,
        **arrow_parquet_args: Any,
    ) -> None:
        """Runs the plan, and writes its rows as Parquet files in the folder `path`.

        Each file holds about 128 MiB of rows, and their names sort in the rows' order. If the write
        fails, the folder is left as it was. `partition_cols` become hive folders, such as `day=3/`.
        Other keywords are `row_group_size`, `schema` and those of `pyarrow.parquet.ParquetWriter`.

        >>> headrace.data.range(1000).write_parquet("ids", compression="zstd", mode="overwrite")
        >>> headrace.data.read_parquet("ids").count()
        1000
        """
        stream_arguments = dict(arrow_open_stream_args or {})
        if "compression" in stream_arguments:
            arrow_parquet_args["compression"] = stream_arguments.pop("compression")
        stream_arguments.pop("buffer_size", None)  # whole row groups are written at once
        arguments = arrow_parquet_args | dict(
            arrow_parquet_args_fn() if arrow_parquet_args_fn else {}
        )
        _checks.refuse(
            "write_parquet",
            catalog=catalog,
            arrow_open_stream_args=stream_arguments or None,
            partitioning_flavor=arguments.pop("partitioning_flavor", "hive") != "hive",
        )
        cut = _file_sizes(
            num_rows_per_file, min_rows_per_file, max_rows_per_file, min_bytes_per_file
        )
        cut.partition_columns = _checks.column_names("partition_cols", partition_cols or [])
        if rows := _checks.optional_count("row_group_size", arguments.pop("row_group_size", None)):
            cut.part_rows = rows
        schema = _encoded(arguments.pop("schema", None))
        file_format = parquet_format(arguments)
        workers = workers_for("write_parquet", False, None, concurrency, ray_remote_args or {})
        _checks.refuse(
            "write_parquet",
            num_gpus=workers.gpus or None,
            retry_exceptions=bool(workers.retries.errors),
        )
        mode = _save_mode(mode)
        write_id = new_write_id()
        names = file_names(filename_provider, write_id, ".parquet", mode is SaveMode.APPEND)
        folder = _storage.locate(path, filesystem)
        if not _is_wanted(folder, mode):
            return
        engine_mode = _ENGINE_MODES.get(mode, core.SaveMode.CREATE)
        destination = core.Destination(folder.path, write_id, engine_mode, bool(try_create_dir))
        with self._pass(self._plan) as blocks:
            cores = blocks.session.cores
            threads = min(workers.counts(cores)[1] or cores, cores)
            blocks.count(
                core.write_stream(
                    blocks.stream,
                    blocks.session,
                    folder.spec(),
                    file_format,
                    destination,
                    cut,
                    names,
                    schema,
                    threads,
                )
            )


def _save_mode(mode: SaveMode | str) -> SaveMode:
    try:
        mode = SaveMode(mode.lower() if isinstance(mode, str) else mode)
    except ValueError:
        raise ValueError(
            f"mode must be 'append', 'overwrite', 'error', 'create' or 'ignore', not {mode!r}"
        ) from None
    if mode is SaveMode.UPSERT:
        raise NotImplementedError("Headrace does not implement mode='upsert' for files")
    return mode


def _is_wanted(folder: _storage.Location, mode: SaveMode) -> bool:
    if mode in _ENGINE_MODES or not core.is_taken(folder.spec(), folder.path):
        return True
    if mode is not SaveMode.IGNORE:
        raise ValueError(
            f"Path {folder.name} already exists. Pass mode='append', 'overwrite' or 'ignore'."
        )
    _notices.warn(f"Nothing was written: {folder.name} already exists.")
    return False


def _file_sizes(
    num_rows: int | None, min_rows: int | None, max_rows: int | None, min_bytes: int | None
) -> core.CutOptions:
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
    return cut


def _encoded(schema: "pa.Schema | None") -> bytes | None:
    if schema is None:
        return None
    import pyarrow as pa

    schema = getattr(schema, "base_schema", schema)
    if not isinstance(schema, pa.Schema):
        raise TypeError(f"schema must be a pyarrow.Schema, not {schema!r}")
    return bytes(schema.serialize())
