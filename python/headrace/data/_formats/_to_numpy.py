"""How each Arrow type looks in numpy and in rows.

Nothing here returns a view of its input unless it is asked to, so the caller may hand the result
to a user and still rely on the Arrow column.
"""

import enum
import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from headrace.data._formats import _arrow, _pickled, _tensors
from headrace.data._formats._arrow import NDArray


class Access(enum.Enum):
    """How the receiver of a column may use the memory of the batch that it came from."""

    EDIT = enum.auto()
    READ = enum.auto()
    COPY = enum.auto()


def to_numpy(
    field: pa.Field, column: pa.ChunkedArray | pa.Array, access: Access = Access.COPY
) -> NDArray:
    """Returns an array with one entry a row. `access` matters only to ragged tensors."""
    if _pickled.is_pickled(field):
        return _arrow.objects(_pickled.decode(column))
    chunks = _arrow.chunks_of(column)
    if _tensors.is_ragged(field):
        cells = [cell for chunk in chunks for cell in _ragged(field.name, chunk, access)]
        return _arrow.objects(cells)
    if len(chunks) == 1:
        return _convert(chunks[0])
    if _arrow.is_text(field.type) or _arrow.is_bytes(field.type):
        return _arrow.objects(column.to_pylist())
    # Whether there is a null decides the dtype, so it must be asked of the whole column.
    if pa.types.is_dictionary(field.type):
        chunks = [_arrow.chunks_of(_decoded(chunk))[0] for chunk in chunks]
    return _convert(pa.concat_arrays(chunks))


def to_cells(field: pa.Field, column: pa.ChunkedArray, access: Access = Access.COPY) -> list[Any]:
    """Returns the values that rows hold: Python's own, and ndarrays for tensors."""
    if _tensors.is_fixed(field.type) or _tensors.is_ragged(field) or _pickled.is_pickled(field):
        return list(to_numpy(field, column, access))
    try:
        cells: list[Any] = column.to_pylist()
    except OverflowError:
        cells = [cell for chunk in _arrow.chunks_of(column) for cell in _nested_cells(chunk)]
    return cells


def _convert(array: pa.Array) -> NDArray:
    kind = array.type
    if _arrow.is_number(kind):
        return _numbers(array)
    if pa.types.is_boolean(kind) and not array.null_count:
        return _arrow.bits(array, 1)
    if pa.types.is_timestamp(kind):
        return _times(array, np.int64, f"datetime64[{kind.unit}]")
    if pa.types.is_duration(kind):
        return _times(array, np.int64, f"timedelta64[{kind.unit}]")
    if pa.types.is_date32(kind):
        return _times(array, np.int32, "datetime64[D]")
    if pa.types.is_date64(kind):
        return _times(array, np.int64, "datetime64[ms]")
    if pa.types.is_dictionary(kind):
        return _convert(_decoded(array))
    if _tensors.is_fixed(kind):
        return _fixed(array)
    return _arrow.objects(_nested_cells(array))


def _decoded(array: pa.DictionaryArray) -> pa.Array:
    return array.dictionary.take(array.indices)


def _numbers(array: pa.Array) -> NDArray:
    values = _arrow.raw_values(array, _arrow.number_dtype(array.type))
    missing = _arrow.null_mask(array)
    if missing is None:
        return values.copy()
    values = values.astype(values.dtype if values.dtype.kind == "f" else np.float64)
    values[missing] = np.nan
    return values


def _times(array: pa.Array, stored: type, dtype: str) -> NDArray:
    values = _arrow.raw_values(array, np.dtype(stored)).astype(np.int64).view(dtype)
    if (missing := _arrow.null_mask(array)) is not None:
        values[missing] = "NaT"
    return values


def _nested_cells(array: pa.Array) -> list[Any]:
    """Returns Python values, except that a list, at any depth in lists and structs, is an array."""
    kind = array.type
    cells: list[Any]
    if _arrow.is_list(kind):
        if array.null_count:
            # What lies under a null row must not decide the dtype of the others.
            return _spread(_nested_cells(array.drop_null()), array)
        items, offsets = _arrow.list_parts(array)
        flat = _convert(items)
        return [flat[first:last] for first, last in itertools.pairwise(offsets)]
    if pa.types.is_struct(kind) and kind.num_fields and len(set(kind.names)) == kind.num_fields:
        names = kind.names
        children = map(_nested_cells, array.flatten())
        cells = [dict(zip(names, row, strict=True)) for row in zip(*children, strict=True)]
        return _blank(cells, array)
    if _tensors.is_fixed(kind):
        return list(_fixed(array))
    try:
        cells = array.to_pylist()
    except OverflowError:
        if not pa.types.is_temporal(kind):
            raise
        # Python's dates end with the year 9999. numpy's do not.
        cells = _blank(list(_convert(array)), array)
    return cells


def _blank(cells: list[Any], array: pa.Array) -> list[Any]:
    """Replaces the cells of null rows by None."""
    if (missing := _arrow.null_mask(array)) is not None:
        for row in np.flatnonzero(missing).tolist():
            cells[row] = None
    return cells


def _spread(present: list[Any], array: pa.Array) -> list[Any]:
    """Puts None between the cells of the rows that are not null."""
    cells = iter(present)
    return [next(cells) if valid else None for valid in _arrow.bits(array, 0).tolist()]


def _fixed(array: pa.Array) -> NDArray:
    kind = array.type
    storage = array.storage.drop_null() if array.null_count else array.storage
    items, _ = _arrow.list_parts(storage)
    tensors = _convert(items).reshape(len(storage), *kind.shape)
    if kind.permutation:
        tensors = tensors.transpose(0, *(axis + 1 for axis in kind.permutation))
    return _arrow.objects(_spread(list(tensors), array)) if array.null_count else tensors


def _ragged(name: str, array: pa.Array, access: Access) -> list[Any]:
    data, shapes = array.flatten()
    items, offsets = _arrow.list_parts(data)
    flat = None
    if access is not Access.COPY and _arrow.is_number(items.type):
        batch = _arrow.batch_of(pa.field("items", items.type), items)
        [flat] = batch.numpy_views(access is Access.EDIT)
    if flat is None:
        flat = _convert(items)
    try:
        if not _tensors.has_whole_shapes(array):
            raise ValueError("a part is null, or a size is negative")
        return [
            None if shape is None else flat[first:last].reshape(shape)
            for shape, (first, last) in zip(
                shapes.to_pylist(), itertools.pairwise(offsets), strict=True
            )
        ]
    except ValueError as error:
        raise ValueError(
            f"Column {name!r} is marked as a ragged tensor, but a row's data and shape do not "
            f"agree: {error}."
        ) from error
