"""The methods of Dataset that write it to files."""

import abc
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from headrace._native import core
from headrace.data import _checks, _text_writing
from headrace.data._file_write import FileWrite, file_sizes
from headrace.data._native_steps import Columns
from headrace.data._parquet_options import parquet_options
from headrace.data._plan import Plan
from headrace.data._schema import arrow_schema
from headrace.data._stats import Record
from headrace.data._write_resume import settings_of
from headrace.data.datasource import FilenameProvider, SaveMode

if TYPE_CHECKING:
    import pyarrow as pa


class Writes(abc.ABC):
    _plan: Plan

    @property
    @abc.abstractmethod
    def _record(self) -> Record: ...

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
        resume: bool = False,
        **arrow_parquet_args: Any,
    ) -> None:
        """Runs the plan, and writes its rows as Parquet files in the folder `path`.

        Each file holds about 128 MiB of rows, or after `repartition` one block, and their names
        sort in the rows' order. If the write fails, the folder is left as it was. `partition_cols`
        become hive folders, such as `day=3/`. Other keywords are `row_group_size`, `schema` and
        those of `pyarrow.parquet.ParquetWriter`.

        With `resume=True` it commits its rows about once a minute, and keeps them if it fails or
        is killed. The same program, run again, then writes only the rest.

        >>> headrace.data.range(1000).write_parquet("ids", compression="zstd", mode="overwrite")
        >>> headrace.data.read_parquet("ids").count()
        1000
        """
        stream_arguments = dict(arrow_open_stream_args or {})
        if "compression" in stream_arguments:
            arrow_parquet_args["compression"] = stream_arguments.pop("compression")
        stream_arguments.pop("buffer_size", None)  # whole row groups are written at once
        arguments = _keywords(arrow_parquet_args, arrow_parquet_args_fn)
        _checks.refuse(
            "write_parquet",
            catalog=catalog,
            arrow_open_stream_args=stream_arguments or None,
            partitioning_flavor=arguments.pop("partitioning_flavor", "hive") != "hive",
        )
        cut = file_sizes(
            self._plan, num_rows_per_file, min_rows_per_file, max_rows_per_file, min_bytes_per_file
        )
        cut.options.partition_columns = _checks.column_names("partition_cols", partition_cols or [])
        if rows := _checks.optional_count("row_group_size", arguments.pop("row_group_size", None)):
            cut.options.part_rows = rows
        schema, schema_text = _encoded(arguments.pop("schema", None))
        options = parquet_options(arguments)
        options.format()  # which checks them
        settings = {"schema": schema_text, **settings_of(options)}
        write = FileWrite(
            "write_parquet",
            path,
            filesystem,
            try_create_dir,
            mode,
            concurrency,
            ray_remote_args,
            resume,
        )
        names = write.names(filename_provider, ".parquet", numbered=True)
        write.run(
            self._plan, self._record, lambda _: options.format(), settings, cut, names, schema
        )

    def write_csv(
        self,
        path: str | os.PathLike[str],
        *,
        filesystem: Any = None,
        try_create_dir: bool = True,
        arrow_open_stream_args: Mapping[str, Any] | None = None,
        filename_provider: FilenameProvider | None = None,
        arrow_csv_args_fn: Callable[[], Mapping[str, Any]] | None = None,
        min_rows_per_file: int | None = None,
        max_rows_per_file: int | None = None,
        min_bytes_per_file: int | None = None,
        ray_remote_args: dict[str, Any] | None = None,
        concurrency: int | None = None,
        num_rows_per_file: int | None = None,
        mode: SaveMode | str = SaveMode.APPEND,
        resume: bool = False,
        **arrow_csv_args: Any,
    ) -> None:
        """Runs the plan, and writes its rows as CSV files, which are placed as by `write_parquet`.

        It takes `write_options=pyarrow.csv.WriteOptions()`. Lists, structs and tensors are written
        as JSON. `arrow_open_stream_args={"compression": "gzip"}` compresses the files.

        >>> headrace.data.from_items([{"x": 1.0, "y": "a,b"}]).write_csv("table", mode="overwrite")
        >>> headrace.data.read_csv("table").take_all()
        [{'x': 1.0, 'y': 'a,b'}]
        """
        writing = _text_writing.csv_writing(_keywords(arrow_csv_args, arrow_csv_args_fn))
        cut = file_sizes(
            self._plan, num_rows_per_file, min_rows_per_file, max_rows_per_file, min_bytes_per_file
        )
        write = FileWrite(
            "write_csv",
            path,
            filesystem,
            try_create_dir,
            mode,
            concurrency,
            ray_remote_args,
            resume,
        )
        names, codec = write.text_names(filename_provider, ".csv", arrow_open_stream_args)
        settings = settings_of(writing)
        write.run(self._plan, self._record, lambda _: writing.format(codec), settings, cut, names)

    def write_json(
        self,
        path: str | os.PathLike[str],
        *,
        filesystem: Any = None,
        try_create_dir: bool = True,
        arrow_open_stream_args: Mapping[str, Any] | None = None,
        filename_provider: FilenameProvider | None = None,
        pandas_json_args_fn: Callable[[], Mapping[str, Any]] | None = None,
        min_rows_per_file: int | None = None,
        max_rows_per_file: int | None = None,
        min_bytes_per_file: int | None = None,
        ray_remote_args: dict[str, Any] | None = None,
        concurrency: int | None = None,
        num_rows_per_file: int | None = None,
        mode: SaveMode | str = SaveMode.APPEND,
        resume: bool = False,
        **pandas_json_args: Any,
    ) -> None:
        """Runs the plan, and writes each row as a line of JSON, in files as `write_csv` does.

        Numbers keep every digit, NaN is null, and times are in ISO 8601. It takes pandas'
        `lines`, `force_ascii`, `date_format`, `date_unit` and `double_precision`.

        >>> headrace.data.from_items([{"x": 0.1 + 0.2}]).write_json("sums", mode="overwrite")
        >>> headrace.data.read_json("sums").take_all()
        [{'x': 0.30000000000000004}]
        """
        arguments = _keywords(pandas_json_args, pandas_json_args_fn)
        stream_arguments = dict(arrow_open_stream_args or {})
        if "compression" in arguments:
            stream_arguments.setdefault("compression", arguments.pop("compression"))
        writing = _text_writing.json_writing(arguments)
        cut = file_sizes(
            self._plan, num_rows_per_file, min_rows_per_file, max_rows_per_file, min_bytes_per_file
        )
        write = FileWrite(
            "write_json",
            path,
            filesystem,
            try_create_dir,
            mode,
            concurrency,
            ray_remote_args,
            resume,
        )
        names, codec = write.text_names(filename_provider, ".json", stream_arguments)
        settings = settings_of(writing)
        write.run(self._plan, self._record, lambda _: writing.format(codec), settings, cut, names)

    def write_numpy(
        self,
        path: str | os.PathLike[str],
        *,
        column: str,
        filesystem: Any = None,
        try_create_dir: bool = True,
        arrow_open_stream_args: Mapping[str, Any] | None = None,
        filename_provider: FilenameProvider | None = None,
        min_rows_per_file: int | None = None,
        max_rows_per_file: int | None = None,
        min_bytes_per_file: int | None = None,
        ray_remote_args: dict[str, Any] | None = None,
        concurrency: int | None = None,
        num_rows_per_file: int | None = None,
        mode: SaveMode | str = SaveMode.APPEND,
        resume: bool = False,
    ) -> None:
        """Runs the plan, and writes one column as .npy files, placed as by `write_parquet`.

        The column holds numbers, booleans or times, or tensors or lists of them that share a shape.

        >>> import glob, numpy
        >>> tensors = headrace.data.range_tensor(5, shape=(2, 3))
        >>> tensors.write_numpy("arrays", column="data", mode="overwrite")
        >>> [numpy.load(file).shape for file in glob.glob("arrays/*.npy")]
        [(5, 2, 3)]
        """
        if not isinstance(column, str):
            raise TypeError(f"column must be a column's name, not {column!r}")
        codec = _text_writing.codec_in("write_numpy", arrow_open_stream_args)
        _checks.refuse("write_numpy", compression=codec or None)
        cut = file_sizes(
            self._plan, num_rows_per_file, min_rows_per_file, max_rows_per_file, min_bytes_per_file
        )
        write = FileWrite(
            "write_numpy",
            path,
            filesystem,
            try_create_dir,
            mode,
            concurrency,
            ray_remote_args,
            resume,
        )
        plan = self._plan.then(Columns("select", [column]))
        names = write.names(filename_provider, ".npy")
        write.run(plan, self._record, lambda job: core.numpy_format(job), {}, cut, names)


def _keywords(
    given: Mapping[str, Any], more: Callable[[], Mapping[str, Any]] | None
) -> dict[str, Any]:
    return {**given, **(more() if more else {})}


def _encoded(schema: "pa.Schema | None") -> tuple[bytes | None, str | None]:
    """Also returns it in words, which stay the same from one release of Arrow to the next."""
    if schema is None:
        return None, None
    schema = arrow_schema(schema)
    fields = (f"{f.name}: {f.type}{'' if f.nullable else ' not null'}" for f in schema)
    return bytes(schema.serialize()), ", ".join(fields)
