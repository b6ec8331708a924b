"""Takes a batch from a user, in any of the three formats."""

import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._native import core
from headrace.data._formats import _arrow, _columns, _pickled, _tensors
from headrace.data._formats._columns import Column
from headrace.data._formats._export import Loan
from headrace.data._formats._originals import Originals

_NUMBERS = frozenset(np.dtype(code) for code in "bhilqBHILQefd")


@dataclasses.dataclass(slots=True)
class Columns:
    """A block before it is put together, while it is still known which memory is the user's."""

    names: list[str]
    values: list[Column]
    num_rows: int

    def block(self) -> core.Batch:
        return core.Batch.from_columns(self.names, self.values, self.num_rows)


def to_block(value: Any) -> core.Batch:
    """Converts a dict of columns, a DataFrame or a pyarrow table. The result may view it."""
    taken = take_back(value, Loan(), nan_is_null=True)
    return taken.block() if isinstance(taken, Columns) else taken


def take_back(value: Any, loan: Loan, *, nan_is_null: bool = False) -> Columns | core.Batch:
    """Converts what a UDF returned. Only a pyarrow table gives a Batch.

    `nan_is_null` applies to all the columns of a frame, and to no other kind of batch.
    """
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(value, pandas.DataFrame):
        from headrace.data._formats import _pandas

        names, arrays, index = _pandas.take_apart(value)
        if nan_is_null:
            arrays = list(map(_pandas.with_null_for_nan, arrays))
        loan.originals.in_pandas = True
        return _convert(names, arrays, loan.originals, index, len(value))
    if isinstance(value, Mapping):
        return _convert(list(value), list(value.values()), loan.originals, None, None)
    if isinstance(value, pa.Table | pa.RecordBatch):
        _arrow.check_names(value.schema.names)
        return core.Batch.from_arrow(value if loan.table is None else _remarked(value, loan.table))
    advice = ""
    if isinstance(value, np.ndarray | list):
        advice = ' Give it a column name, as in {"data": values}.'
    raise TypeError(
        "A batch must be a dict of columns, a pandas DataFrame or a pyarrow Table, "
        f"not {describe(value)}.{advice}"
    )


def is_frame(value: object) -> bool:
    """It does not import pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def describe(value: Any) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _convert(
    names: list[str],
    arrays: list[Any],
    originals: Originals,
    index: _arrow.NDArray | None,
    num_rows: int | None,
) -> Columns:
    _arrow.check_names(names)
    plain = _NUMBERS - originals.dtypes
    with_nulls = originals.with_nulls
    # Needed only to recognise originals, and a wide batch without any should not pay for it.
    result = dict(zip(names, arrays, strict=True)) if originals.dtypes else {}
    columns: list[Column] = []
    for name, values in zip(names, arrays, strict=True):
        column: Column
        numbers = type(values) is np.ndarray and values.ndim and values.dtype in plain
        if numbers and name not in with_nulls:
            column = _arrow.dense(values)
        else:
            column = _column(name, values, originals, index, result)
        rows = len(column) if isinstance(column, np.ndarray) else column.num_rows
        if num_rows is None:
            num_rows = rows
        elif rows != num_rows:
            raise ValueError(
                f'The columns of a batch must be equally long, but "{names[0]}" has length '
                f'{num_rows} and "{name}" has length {rows}.'
            )
        columns.append(column)
    return Columns(names, columns, num_rows or 0)


def _column(
    name: str,
    values: Any,
    originals: Originals,
    index: _arrow.NDArray | None,
    result: Mapping[str, Any],
) -> Column:
    if isinstance(values, np.ndarray) and values.ndim:
        return originals.convert(name, values, index, result)
    if isinstance(values, list | tuple | range):
        return originals.convert(name, _arrow.objects(values), index, result)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _columns.from_arrow(values)
    if "pandas" in sys.modules:
        from headrace.data._formats import _pandas

        if (contents := _pandas.unwrap(values, originals.like(name))) is not None:
            return _column(name, contents, originals, index, result)
    if hasattr(values, "__array__") and (array := np.asarray(values)).ndim:
        return originals.convert(name, array, index, result)
    raise TypeError(
        f'Column "{name}" must be an array or a list with one value for each row, '
        f"not {'a scalar' if isinstance(values, np.ndarray) else describe(values)}."
    )


def _remarked(result: pa.Table | pa.RecordBatch, given: pa.Table) -> pa.Table | pa.RecordBatch:
    """Marks tensors and pickles again: a table built from columns has lost their metadata."""
    if result is given:
        return result
    marked = [
        (field, given.column(index))
        for index, field in enumerate(given.schema)
        if _tensors.is_ragged(field) or _pickled.is_pickled(field)
    ]
    for source, original in marked:
        for index, field in enumerate(result.schema):
            if field.metadata or field.type != source.type:
                continue
            column = result.column(index)
            # Only our own bytes may be marked as safe to unpickle.
            if _tensors.is_ragged(source) or _is_subset(column, original):
                result = result.set_column(index, field.with_metadata(source.metadata), column)
    return result


def _is_subset(values: pa.ChunkedArray | pa.Array, known: pa.ChunkedArray) -> bool:
    return values.null_count < len(values) and set(values.to_pylist()) <= {None, *known.to_pylist()}
