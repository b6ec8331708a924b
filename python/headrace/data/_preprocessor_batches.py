"""Converts the batches of `transform_batch` between formats, without a job.

A UDF's batch may hold pickled columns, whose mark is the job's secret. Here such values stay as
they are, or are an error if they have to become Arrow.
"""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from headrace.data._formats import _arrow, _columns, _infer, _tensors
from headrace.data._formats._import import describe, is_frame
from headrace.data._formats._to_numpy import Access, to_numpy

if TYPE_CHECKING:
    import pandas as pd

_BARE_ARRAY = "__value__"
"""Ray's name for the column of a batch that is one ndarray."""


def convert(data: Any, form: str) -> Any:
    """Returns the batch in the format "pandas", "numpy" or "arrow"; itself if it is in it."""
    if isinstance(data, np.ndarray):
        if form == "numpy":
            return data
        data = {_BARE_ARRAY: data}
    elif isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    elif not (is_frame(data) or isinstance(data, Mapping | pa.Table)):
        raise TypeError(
            "transform_batch() takes a pandas DataFrame, a pyarrow Table, a dict of columns or "
            f"an ndarray, not {describe(data)}."
        )
    return {"pandas": _frame, "numpy": _arrays, "arrow": _table}[form](data)


def pandas_column(field: pa.Field, column: pa.ChunkedArray) -> Any:
    from headrace.data._formats import _pandas

    return _pandas.Frames().column(field, column, Access.COPY)


def _frame(data: Any) -> "pd.DataFrame":
    import pandas as pd

    from headrace.data._formats._tensor_array import TensorArray

    if is_frame(data):
        return data
    if isinstance(data, pa.Table):
        _arrow.check_names(data.column_names)
        fields = zip(data.schema, data.columns, strict=True)
        return pd.DataFrame({field.name: pandas_column(field, column) for field, column in fields})
    columns = {name: _checked(name, values) for name, values in data.items()}
    for name, values in columns.items():
        if isinstance(values, np.ndarray) and values.ndim > 1:
            columns[name] = TensorArray.over(values.copy())
    return pd.DataFrame(columns)


def _arrays(data: Any) -> dict[str, Any]:
    if isinstance(data, pa.Table):
        fields = zip(data.schema, data.columns, strict=True)
        return {field.name: to_numpy(field, column) for field, column in fields}
    arrays = {}
    for name, values in data.items():
        values = _checked(name, values)
        if hasattr(values, "to_ndarray"):
            values = values.to_ndarray()
        arrays[name] = _from_list(values) if isinstance(values, list | tuple) else np.array(values)
    return arrays


def _from_list(values: Any) -> Any:
    try:
        array = np.array(values)
    except ValueError:  # rows of several lengths
        return _arrow.objects(values)
    return _arrow.objects(values) if array.dtype.kind in "US" else array


def _table(data: Any) -> pa.Table:
    if isinstance(data, pa.Table):
        return data
    _arrow.check_names(list(data))
    return table_of({name: data[name] for name in data}, nan_is_null=is_frame(data))


def table_of(columns: Mapping[str, Any], nan_is_null: bool) -> pa.Table:
    fields, arrays = [], []
    for name, values in columns.items():
        try:
            array, metadata = _array(_checked(name, values), nan_is_null)
        except _infer.NoArrowTypeError:
            raise untyped_error(name) from None
        fields.append(pa.field(name, array.type, metadata=metadata))
        arrays.append(array)
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def untyped_error(name: str) -> TypeError:
    return TypeError(
        f'Column "{name}" holds values that Arrow has no type for, or a mixture of types. '
        "Convert them to one type, such as str."
    )


def _array(values: Any, nan_is_null: bool) -> tuple[Any, dict[bytes, bytes] | None]:
    """Returns a column and its field's metadata. Raises NoArrowTypeError."""
    if "pandas" in sys.modules:
        from headrace.data._formats import _pandas

        if (contents := _pandas.unwrap(values, None)) is not None:
            values = _pandas.with_null_for_nan(contents) if nan_is_null else contents
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values, None
    if not isinstance(values, list | tuple):
        values = np.asanyarray(values)
        if values.dtype.kind != "O" or values.ndim > 1:
            return _columns.fixed_array(values), None
    cells, families = _infer.with_none_for_null(list(values))
    if families - {"null"} != {"array"}:
        return _infer.from_values(cells), None
    if len({None if cell is None else cell.shape for cell in cells}) == 1:
        return _columns.fixed_array(np.stack(cells)), None
    return _columns.ragged_array(cells), _tensors.RAGGED


def _checked(name: str, values: Any) -> Any:
    """Returns a column without its index, so that columns meet by position."""
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise TypeError(
            f'Column "{name}" must be an array or a list with one value for each row, '
            f"not {describe(values)}."
        )
    if is_frame(values):
        raise ValueError(f'Column names must be unique, but several columns are named "{name}".')
    return values.array if hasattr(values, "iloc") else values
