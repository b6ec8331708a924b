"""One column of a batch, read as numbers, as lists or as categories."""

import dataclasses
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace.data._formats import _arrow, _pickled, _tensors
from headrace.data._formats._arrow import NDArray
from headrace.data._preprocessor_batches import untyped_error
from headrace.exceptions import UnknownColumnError

_MOST_NAMES_SHOWN = 20


def unknown(name: str, names: list[Any]) -> UnknownColumnError:
    shown = ", ".join(map(repr, names[:_MOST_NAMES_SHOWN])) + ", ..." * (
        len(names) > _MOST_NAMES_SHOWN
    )
    return UnknownColumnError(f'There is no column "{name}" to preprocess. The data has: {shown}.')


def is_numeric(kind: pa.DataType) -> bool:
    """Whether `Column.numbers` reads this type."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    types = pa.types
    return bool(
        _arrow.is_number(kind)
        or types.is_boolean(kind)
        or types.is_decimal(kind)
        or types.is_null(kind)
    )


def holds_lists(field: pa.Field) -> bool:
    kind = field.type
    return _arrow.is_list(kind) or _tensors.is_fixed(kind) or _tensors.is_ragged(field)


@dataclasses.dataclass(slots=True)
class Column:
    field: pa.Field
    array: pa.Array

    @classmethod
    def of(cls, table: pa.Table, name: str) -> "Column":
        schema = table.schema
        if (index := schema.get_field_index(name)) < 0:
            raise unknown(name, schema.names)
        field, chunks = schema.field(index), _arrow.chunks_of(table.column(index))
        if _pickled.is_pickled(field):
            raise untyped_error(name)
        return cls(field, chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks))

    @property
    def name(self) -> str:
        return str(self.field.name)

    def decoded(self) -> pa.Array:
        """Returns the values in a layout that Arrow's kernels take."""
        array = self.array
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if pa.types.is_string_view(array.type):
            return array.cast(pa.large_string())
        return array.cast(pa.float32()) if pa.types.is_float16(array.type) else array

    def numbers(self) -> tuple[NDArray, NDArray | None]:
        """Returns the values, read-only, and where they are null. Those mean nothing."""
        array = self.array
        if not _arrow.is_number(array.type):
            if not is_numeric(array.type):
                raise TypeError(
                    f'Column "{self.name}" must hold numbers, but its type is {array.type}. '
                    "Convert or encode it first, or leave it out."
                )
            array = self.decoded()
            if pa.types.is_boolean(array.type):
                return _arrow.bits(array, 1), _arrow.null_mask(array)
            if not _arrow.is_number(array.type):
                array = array.cast(pa.float64(), safe=False)
        return _arrow.raw_values(array, _arrow.number_dtype(array.type)), _arrow.null_mask(array)

    def floats(self) -> tuple[NDArray, NDArray | None]:
        """Returns a copy in float64 that has NaN for null, and where those are."""
        values, missing = self.numbers()
        floats = values.astype(np.float64)
        if missing is not None:
            floats[missing] = np.nan
        return floats, missing

    @property
    def float_dtype(self) -> type[np.floating[Any]]:
        """The type of floats that are computed from this column."""
        return np.float32 if self.array.type in (pa.float16(), pa.float32()) else np.float64

    def items(self) -> tuple["Column", NDArray]:
        """Returns the items of all its lists or tensors, and how many each row has."""
        array = self.array
        if array.null_count:
            raise self.has_nulls()
        if _tensors.is_fixed(array.type):
            size = math.prod(array.type.shape)
            items = array.storage.flatten()
            if order := array.type.permutation:
                places = np.arange(len(items)).reshape(len(array), *array.type.shape)
                places = places.transpose(0, *(axis + 1 for axis in order))
                items = items.take(_arrow.primitive(places.ravel()))
            lengths = np.full(len(array), size)
        else:
            if _tensors.is_ragged(self.field):
                array = array.flatten()[0]
            items = array.flatten()
            counts = pc.list_value_length(array).cast(pa.int64())
            lengths = _arrow.raw_values(counts, np.dtype(np.int64))
        return Column(pa.field(self.name, items.type), items), lengths

    def distinct(self) -> tuple[list[Any], NDArray]:
        """Returns its different values, and each row's place among them.

        None stands for null and NaN, and may appear twice. A list is given as a tuple.
        """
        if pa.types.is_null(self.array.type):
            return [None][: len(self.array)], np.zeros(len(self.array), np.int32)
        if holds_lists(self.field):
            items, lengths = self.items()
            flat, ends = items.array.to_pylist(), np.cumsum(lengths).tolist()
            places: dict[Any, int] = {}
            rows = [
                places.setdefault(_hashable(flat[start:end]), len(places))
                for start, end in zip([0, *ends], ends, strict=False)
            ]
            return list(places), np.array(rows, np.int32)
        try:
            encoded = self.decoded().dictionary_encode("encode")
        except pa.ArrowNotImplementedError:
            raise TypeError(
                f'Column "{self.name}" has the type {self.array.type}, which cannot be a category.'
            ) from None
        values = encoded.dictionary.to_pylist()
        if pa.types.is_floating(encoded.dictionary.type):
            values = [value if value == value else None for value in values]
        return values, _arrow.raw_values(encoded.indices, np.dtype(np.int32))

    def has_nulls(self) -> ValueError:
        return nulls_error(self.name)


def nulls_error(name: str) -> ValueError:
    return ValueError(
        f'Column "{name}" contains null values. Fill them first, as with SimpleImputer, or filter '
        "out their rows."
    )


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
