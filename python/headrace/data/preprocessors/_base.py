"""What the built-in preprocessors share: each computes some Arrow columns from others."""

import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pyarrow as pa

from headrace.data import _checks, _preprocessor_batches
from headrace.data._formats._import import is_frame
from headrace.data.preprocessor import SerializablePreprocessorBase
from headrace.data.preprocessors._column import Column, unknown
from headrace.data.preprocessors._statistics import Measured, Statistic, measure

if TYPE_CHECKING:
    import pandas as pd

    from headrace.data.dataset import Dataset


class Builtin(SerializablePreprocessorBase):
    """Converts only the columns that it reads, so the others stay exactly as they are."""

    _returns_tables: ClassVar[bool] = False
    """Whether Ray's `transform_batch` gives a table, not a frame, for a table or a dict."""
    _may_lack_inputs: ClassVar[bool] = False

    def _wanted(self) -> list[Statistic]:
        return []

    def _learn(self, measured: Measured) -> dict[str, Any]:
        """Returns `stats_`. `measured` has at least what `_wanted` asked for."""
        return {each.key: measured[each] for each in self._wanted()}

    def _outputs(self, table: pa.Table, num_rows: int) -> Mapping[str, pa.Array | Column]:
        """Returns the columns to set. `table` has at least the inputs."""
        raise NotImplementedError

    def _dropped(self) -> Sequence[str]:
        return ()

    def _fit(self, ds: "Dataset") -> Self:
        self.stats_ = self._learn(measure(ds, self._wanted()))
        return self

    def _transform_arrow(self, table: pa.Table) -> pa.Table:
        return with_columns(table, self._outputs(table, table.num_rows), self._dropped())

    def _transform_pandas(self, df: "pd.DataFrame") -> "pd.DataFrame":
        inputs = {name: df[name] for name in self.get_input_columns() if name in df}
        for name in self.get_input_columns():
            if name not in inputs and not self._may_lack_inputs:
                raise unknown(name, list(df))
        table = _preprocessor_batches.table_of(inputs, nan_is_null=True)
        outputs = self._outputs(table, len(df))
        result = df.drop(columns=self._dropped()) if self._dropped() else df.copy(deep=False)
        for name, output in outputs.items():
            field, array = _field_and_array(name, output)
            dtype = inputs[name].dtype if name in inputs else None
            if hasattr(dtype, "__from_arrow__") and table.schema.field(name).type == field.type:
                result[name] = dtype.__from_arrow__(array)  # type: ignore[union-attr]
            else:
                result[name] = _preprocessor_batches.pandas_column(field, pa.chunked_array([array]))
        return result

    def _transform_batch(self, data: Any) -> Any:
        if self._forms_beyond(Builtin):
            return super()._transform_batch(data)
        if isinstance(data, pa.Table):  # pandas would not show all its inputs exactly
            form = "arrow" if self._returns_tables else "pandas"
            return _preprocessor_batches.convert(self._transform_arrow(data), form)
        if self._returns_tables and not is_frame(data):
            return self._transform_arrow(_preprocessor_batches.convert(data, "arrow"))
        return self._transform_pandas(_preprocessor_batches.convert(data, "pandas"))

    def _determine_transform_to_use(self) -> str:
        forms = self._forms_beyond(Builtin)
        return super()._determine_transform_to_use() if len(forms) > 1 else [*forms, "arrow"][0]

    def _get_transform_config(self) -> dict[str, Any]:
        return {"udf_modifying_row_count": not is_stock(self)}

    def __repr__(self) -> str:
        names = [name for name in inspect.signature(type(self)).parameters if name in vars(self)]
        return f"{type(self).__name__}({', '.join(f'{n}={vars(self)[n]!r}' for n in names)})"


class ColumnByColumn(Builtin):
    """Computes each of `output_columns` from the one of `columns` at its place."""

    def __init__(self, columns: list[str], output_columns: list[str] | None = None) -> None:
        super().__init__()
        self.columns = _checks.column_names("columns", columns)
        self.output_columns = self._derive_and_validate_output_columns(self.columns, output_columns)

    def _output(self, column: Column) -> pa.Array:
        raise NotImplementedError

    def _outputs(self, table: pa.Table, num_rows: int) -> Mapping[str, pa.Array | Column]:
        pairs = zip(self.columns, self.output_columns, strict=True)
        return {output: self._output(Column.of(table, name)) for name, output in pairs}


def is_stock(preprocessor: object) -> bool:
    """Whether it is a built-in one. A user's subclass may read and write anything."""
    return isinstance(preprocessor, Builtin) and type(preprocessor).__module__.startswith(
        f"{__package__}."
    )


def with_columns(
    table: pa.Table, outputs: Mapping[str, pa.Array | Column], dropped: Sequence[str] = ()
) -> pa.Table:
    """Drops columns, and then replaces or appends the outputs."""
    columns = {
        field.name: (field, column)
        for field, column in zip(table.schema, table.columns, strict=True)
    }
    for name in dropped:
        del columns[name]
    columns |= {name: _field_and_array(name, output) for name, output in outputs.items()}
    # What pandas noted about the old types would turn the new ones back, in `to_pandas`.
    notes = {key: note for key, note in (table.schema.metadata or {}).items() if key != b"pandas"}
    schema = pa.schema([field for field, _ in columns.values()], notes or None)
    return pa.Table.from_arrays([array for _, array in columns.values()], schema=schema)


def _field_and_array(name: str, output: pa.Array | Column) -> tuple[pa.Field, pa.Array]:
    if isinstance(output, Column):
        return output.field.with_name(name), output.array
    return pa.field(name, output.type), output
