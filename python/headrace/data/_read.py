"""Sources that read ranges of numbers, and Parquet."""

from collections.abc import Sequence
from typing import Any

from headrace.data import _checks
from headrace.data._compute import workers_for
from headrace.data._file_origins import Parquet
from headrace.data._find_files import HIVE, Paths, find_files
from headrace.data._native_steps import Columns
from headrace.data._origins import Range
from headrace.data._plan import Plan
from headrace.data._read_arguments import parts_of, readers_for
from headrace.data._schema import arrow_schema
from headrace.data.dataset import Dataset
from headrace.data.datasource.partitioning import Partitioning

_PARQUET_TUNING = ("batch_size", "buffer_size", "memory_map", "pre_buffer", "use_threads")
_PARQUET_NOT_IMPLEMENTED = (
    "catalog",
    "coerce_int96_timestamp_unit",
    "dataset_kwargs",
    "decryption_properties",
    "include_row_hash",
    "meta_provider",
    "read_dictionary",
)


def range(
    n: int,
    *,
    parallelism: int = -1,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
) -> Dataset:
    """Returns the integers from 0 up to `n`, in a column "id".

    >>> headrace.data.range(2).take_all()
    [{'id': 0}, {'id': 1}]
    """
    return _range("range", n, None, parts_of(parallelism, override_num_blocks), concurrency)


def range_tensor(
    n: int,
    *,
    shape: Sequence[int] = (1,),
    parallelism: int = -1,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
) -> Dataset:
    """Returns `n` int64 tensors in a column "data", each filled with its row's number.

    >>> headrace.data.range_tensor(2, shape=(3,)).take_batch()["data"].tolist()
    [[0, 0, 0], [1, 1, 1]]
    """
    extents = tuple(_checks.integer("shape", extent, 0) for extent in shape)
    if not extents:
        raise ValueError("shape needs at least one dimension")
    parts = parts_of(parallelism, override_num_blocks)
    return _range("range_tensor", n, extents, parts, concurrency)


def _range(
    function: str, n: int, shape: tuple[int, ...] | None, parts: int, concurrency: int | None
) -> Dataset:
    workers = workers_for(function, False, None, concurrency, {})
    rows = _checks.integer("n", n, 0)
    return Dataset(
        Plan(Range(name="ReadRange", parts=parts, workers=workers, rows=rows, shape=shape))
    )


def read_parquet(
    paths: Paths,
    *,
    filesystem: Any = None,
    columns: list[str] | None = None,
    parallelism: int = -1,
    tensor_column_schema: Any = None,
    partition_filter: Any = None,
    partitioning: Partitioning | None = HIVE,
    merge_schema: bool = False,
    schema: Any = None,
    filter: Any = None,
    shuffle: Any = None,
    include_paths: bool = False,
    file_extensions: Sequence[str] | None = ("parquet",),
    ignore_missing_paths: bool = False,
    skip_paths: Paths | None = None,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """Reads Parquet files, and those under folders, in order.

    A path is local, a URI such as `s3://bucket/folder`, or one of `filesystem`.
    Under a folder, it reads the files that have one of the `file_extensions`, and skips entries
    that start with `_` or `.`. Only the listing happens now. Memory stays bounded however large a
    row group is. Folders named `key=value` give columns. `schema` chooses the columns and their
    types, and `filter` is as `Dataset.filter`'s `expr`.

    >>> import pyarrow as pa, pyarrow.parquet as pq
    >>> pq.write_table(pa.table({"x": [1, 2], "y": ["a", "b"]}), "rows.parquet")
    >>> headrace.data.read_parquet("rows.parquet", columns=["y"]).take_all()
    [{'y': 'a'}, {'y': 'b'}]
    """
    _checks.refuse(
        "read_parquet",
        **{name: options.pop(name, None) for name in _PARQUET_NOT_IMPLEMENTED},
    )
    if merge_schema and schema is not None:
        raise ValueError("merge_schema=True finds a schema, so it cannot go with schema=")
    remote_args = {k: v for k, v in options.items() if k not in _PARQUET_TUNING}
    workers = readers_for("read_parquet", concurrency, ray_remote_args, remote_args)
    files = find_files(
        "read_parquet",
        paths,
        filesystem=filesystem,
        file_extensions=file_extensions,
        partitioning=partitioning,
        partition_filter=partition_filter,
        ignore_missing_paths=ignore_missing_paths,
        shuffle=shuffle,
        include_paths=include_paths,
        compressed=False,
        skip_paths=skip_paths,
    )
    names = None if columns is None else _checks.column_names("columns", columns)
    if names is not None and include_paths and "path" not in names:
        names.append("path")
    parts = parts_of(parallelism, override_num_blocks)
    origin = Parquet(
        name="ReadParquet",
        parts=parts,
        workers=workers,
        files=files,
        columns=names if filter is None else None,
        schema=None if schema is None else _encoded_schema(schema),
        raw_tensors=_encoded_tensors(tensor_column_schema) if tensor_column_schema else None,
        merges_schemas=bool(merge_schema),
    )
    dataset = Dataset(Plan(origin))
    if filter is None:
        return dataset
    dataset = dataset.filter(expr=filter)  # which may read columns that are not to be kept
    return dataset if names is None else dataset._then(Columns("select", names))


def _encoded_schema(schema: Any) -> bytes:
    schema = arrow_schema(schema)
    _checks.column_names("schema", schema.names)
    return bytes(schema.remove_metadata().serialize())


def _encoded_tensors(columns: Any) -> bytes:
    import numpy as np
    import pyarrow as pa

    fields = []
    try:
        for name, (dtype, shape) in columns.items():
            element = dtype if isinstance(dtype, pa.DataType) else pa.from_numpy_dtype(dtype)
            if not pa.types.is_primitive(element) or not getattr(dtype, "isnative", True):
                raise TypeError(f"{name!r} cannot have elements of {dtype}")
            extents = [_checks.integer("a shape", extent, 0) for extent in np.atleast_1d(shape)]
            fields.append((name, pa.fixed_shape_tensor(element, extents)))
    except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
        raise TypeError(
            f"tensor_column_schema must map each column to (dtype, shape): {error}"
        ) from None
    return bytes(pa.schema(fields).serialize())
