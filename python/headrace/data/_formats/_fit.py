"""Gives an array the type that its values had before, where that changes none of them."""

import numpy as np
import pyarrow as pa

from headrace.data._formats import _arrow


def fit(array: pa.Array, like: pa.DataType | None) -> pa.Array:
    """Returns `array` as type `like` if that is the same kind of thing and holds it exactly."""
    if like is None or (array.type == like and not _arrow.is_list(like)):
        return array
    try:
        fitted = _fitted(array, like)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return array
    return array if fitted is None else fitted


def _fitted(array: pa.Array, like: pa.DataType) -> pa.Array | None:
    kind = array.type
    if pa.types.is_null(kind):
        return pa.nulls(len(array), like)
    if pa.types.is_dictionary(like):
        return _dictionary(array, like)
    if _arrow.is_list(kind) and _arrow.is_list(like):
        # Item types were fitted as the list was built. This restores its layout and item name.
        if kind.value_type != like.value_type:
            return None
        if array.values.null_count and not like.value_field.nullable:
            return None
        lists = array.cast(like)
        lists.validate()  # Arrow's cast may cut short the nulls that are nested in the items
        return lists
    if _arrow.is_number(kind) and _arrow.is_number(like):
        return _number(array, like)
    if _group(kind) is None or _group(kind) != _group(like):
        return None
    fitted = array.cast(like)
    return fitted if fitted.cast(kind).equals(array) else None


def _group(kind: pa.DataType) -> str | None:
    if pa.types.is_timestamp(kind):
        return f"timestamp in {kind.tz}"
    groups = {
        "text": _arrow.is_text,
        "bytes": _arrow.is_bytes,
        "date": pa.types.is_date,
        "time": pa.types.is_time,
        "duration": pa.types.is_duration,
        "decimal": pa.types.is_decimal,
    }
    return next((name for name, holds in groups.items() if holds(kind)), None)


def _number(array: pa.Array, like: pa.DataType) -> pa.Array | None:
    values = _arrow.raw_values(array, _arrow.number_dtype(array.type))
    missing = _arrow.null_mask(array)
    if pa.types.is_floating(array.type) and pa.types.is_integer(like):
        # Floats stand for integers only where a null made them so, and only while they are exact.
        undefined = np.isnan(values)
        if not undefined.any() or (np.abs(values.astype(np.float64)) >= 2**53).any():
            return None
        missing = undefined if missing is None else missing | undefined
    elif pa.types.is_floating(array.type) != pa.types.is_floating(like):
        return None
    if missing is not None:
        values = np.where(missing, values.dtype.type(0), values)
    with np.errstate(all="ignore"):
        fitted = values.astype(_arrow.number_dtype(like))
        restored = fitted.astype(values.dtype)
    if np.array_equal(restored, values, equal_nan=True) and np.array_equal(fitted < 0, values < 0):
        return _arrow.primitive(fitted, missing)
    return None


def _dictionary(array: pa.Array, like: pa.DictionaryType) -> pa.Array | None:
    if pa.types.is_dictionary(array.type):
        values = fit(array.dictionary, like.value_type)
        indices = fit(array.indices, like.index_type)
        return pa.DictionaryArray.from_arrays(indices, values, ordered=array.type.ordered)
    values = fit(array, like.value_type)
    if like.ordered or values.type != like.value_type:
        return None  # encoding anew would invent an order
    return _dictionary(values.dictionary_encode(), like)
