"""The two Arrow layouts of a tensor column."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from headrace.data._formats import _arrow

RAGGED = {b"headrace.tensor": b"ragged"}


def is_fixed(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.FixedShapeTensorType)


def is_ragged(field: pa.Field) -> bool:
    kind = field.type
    return bool(
        pa.types.is_struct(kind)
        and RAGGED.items() <= (field.metadata or {}).items()
        and kind.names == ["data", "shape"]
        and all(_arrow.is_list(child.type) for child in kind)
        and pa.types.is_integer(kind[1].type.value_type)
    )


def has_whole_shapes(ragged: pa.Array) -> bool:
    """Whether only null rows lack a part, and no size is left for numpy to guess."""
    data, shapes = ragged.flatten()
    extents, _ = _arrow.list_parts(shapes.drop_null() if shapes.null_count else shapes)
    return bool(
        data.null_count == shapes.null_count == ragged.null_count
        and not extents.null_count
        and _arrow.raw_values(extents, _arrow.number_dtype(extents.type)).min(initial=0) >= 0
    )


def fixed(items: pa.Array, shape: Sequence[int]) -> pa.Array:
    """Makes a column from row-major items. The first dimension of `shape` counts the rows."""
    storage_type = pa.list_(items.type, math.prod(shape[1:]))
    storage = pa.Array.from_buffers(storage_type, shape[0], [None], children=[items])
    return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(items.type, shape[1:]), storage)


def ragged(items: pa.Array, shapes: Sequence[tuple[int, ...] | None]) -> pa.Array:
    """Makes a column from the row-major items of each row in turn. A null row has no shape."""
    missing = np.array([shape is None for shape in shapes], bool)
    sizes = np.array([0 if shape is None else math.prod(shape) for shape in shapes], np.int64)
    ranks = np.array([len(shape or ()) for shape in shapes], np.int64)
    extents = np.array([extent for shape in shapes for extent in shape or ()], np.int64)
    children = [
        _arrow.list_array(items, sizes, large=True),
        _arrow.list_array(_arrow.primitive(extents), ranks),
    ]
    kind = pa.struct([("data", children[0].type), ("shape", children[1].type)])
    return pa.Array.from_buffers(kind, len(shapes), [_arrow.validity(missing)], children=children)
