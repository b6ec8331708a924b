"""A dataset's columns."""

import pyarrow as pa

from headrace._native import core


class Schema:
    """The names and Arrow types of a dataset's columns.

    >>> schema = headrace.data.range(3).schema()
    >>> schema.names, schema.types
    (['id'], [DataType(int64)])
    """

    def __init__(self, base_schema: pa.Schema) -> None:
        self.base_schema = base_schema

    @property
    def names(self) -> list[str]:
        return list(self.base_schema.names)

    @property
    def types(self) -> list[pa.DataType]:
        return list(self.base_schema.types)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and (self.names, self.types) == (other.names, other.types)

    def __repr__(self) -> str:
        rows = [("Column", "Type"), ("------", "----")]
        rows += [(field.name, describe(field.type)) for field in self.base_schema]
        width = max(len(name) for name, _ in rows)
        return "\n".join(f"{name:{width}}  {kind}" for name, kind in rows)


def schema_of(empty: core.Batch | None) -> Schema | None:
    return None if empty is None else Schema(pa.schema(empty))


def arrow_schema(given: object) -> pa.Schema:
    """Takes a `schema=` argument, which may also be a dataset's."""
    schema = getattr(given, "base_schema", given)
    if not isinstance(schema, pa.Schema):
        raise TypeError(f"schema must be a pyarrow.Schema, not {schema!r}")
    return schema


def describe(kind: pa.DataType) -> str:
    if isinstance(kind, pa.FixedShapeTensorType):
        return f"tensor<{kind.value_type}, shape={tuple(kind.shape)}>"
    return str(kind)
