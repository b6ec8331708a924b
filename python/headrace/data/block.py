"""Blocks, as custom sources, sinks and aggregations see them, and the names for annotations."""

import dataclasses
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Union

import numpy as np
import pyarrow as pa

from headrace._native import core
from headrace.data import _formats
from headrace.data._formats import _arrow
from headrace.data._formats._arrow import NDArray
from headrace.data._formats._import import is_frame

if TYPE_CHECKING:
    import pandas as pd

    from headrace.data._internal.delegating_block_builder import DelegatingBlockBuilder

T = TypeVar("T")
U = TypeVar("U")
KeyType = TypeVar("KeyType")
AggType = TypeVar("AggType")

Block: TypeAlias = Union[pa.Table, "pd.DataFrame"]
BlockColumn: TypeAlias = Union[pa.ChunkedArray, pa.Array, "pd.Series"]
DataBatch: TypeAlias = Union[pa.Table, "pd.DataFrame", dict[str, NDArray]]
DataBatchColumn: TypeAlias = Union[pa.ChunkedArray, pa.Array, "pd.Series", NDArray]
BatchColumn: TypeAlias = DataBatchColumn
Schema: TypeAlias = pa.Schema
CallableClass: TypeAlias = type
UserDefinedFunction: TypeAlias = Callable[[T], U] | Callable[[T], Iterator[U]] | type


class BlockType(enum.Enum):
    ARROW = "arrow"
    PANDAS = "pandas"


@dataclasses.dataclass(frozen=True)
class BlockMetadata:
    """What is known of a block. For a `ReadTask` it is a hint, on which no result depends."""

    num_rows: int | None = None
    size_bytes: int | None = None
    exec_stats: Any = None
    task_exec_stats: Any = None
    input_files: Sequence[str] | None = None
    schema: Any = None

    def __post_init__(self) -> None:
        if self.input_files is not None:
            object.__setattr__(self, "input_files", tuple(self.input_files))


class BlockAccessor:
    """Reads a block, whether it is an Arrow table or a pandas frame.

    A method that returns a block returns one of the same kind.

    >>> import pyarrow as pa
    >>> block = headrace.data.block.BlockAccessor.for_block(pa.table({"x": [1, 2]}))
    >>> block.num_rows(), list(block.iter_rows(public_row_format=True))
    (2, [{'x': 1}, {'x': 2}])
    """

    def __init__(self, block: Block) -> None:
        self._block = block

    @staticmethod
    def for_block(block: Block) -> "BlockAccessor":
        if isinstance(block, bytes):
            block = pa.ipc.open_stream(block).read_all()
        elif isinstance(block, pa.RecordBatch):
            block = pa.Table.from_batches([block])
        if not isinstance(block, pa.Table) and not is_frame(block):
            raise TypeError(
                f"A block is a pyarrow Table or a pandas DataFrame, not {type(block).__name__}. "
                "BlockAccessor.batch_to_block() makes one of a dict of columns."
            )
        return BlockAccessor(block)

    @staticmethod
    def batch_to_block(batch: DataBatch, block_type: BlockType | None = None) -> Block:
        """A dict of columns becomes a table. By default, a table or a frame stays what it is."""
        if is_frame(batch) and block_type is not BlockType.ARROW:
            return batch
        block = _formats.to_block(batch)
        return _formats.exporter("pandas" if block_type is BlockType.PANDAS else "pyarrow")(block)

    @staticmethod
    def builder() -> "DelegatingBlockBuilder":
        from headrace.data._internal.delegating_block_builder import DelegatingBlockBuilder

        return DelegatingBlockBuilder()

    def block_type(self) -> BlockType:
        return BlockType.PANDAS if is_frame(self._block) else BlockType.ARROW

    def num_rows(self) -> int:
        return len(self._block)

    def size_bytes(self) -> int:
        return self._batch().nbytes

    def schema(self) -> pa.Schema:
        return self.to_arrow().schema

    def column_names(self) -> list[str]:
        return list(self._block.columns if is_frame(self._block) else self._block.column_names)

    def get_metadata(self, input_files: Sequence[str] | None = None, **stats: Any) -> BlockMetadata:
        return BlockMetadata(self.num_rows(), self.size_bytes(), input_files=input_files)

    def iter_rows(self, public_row_format: bool = True) -> Iterator[dict[str, Any]]:
        """Gives dicts, as `Dataset.iter_rows` does, in either format."""
        return _formats.rows_of(self._batch())

    def to_block(self) -> Block:
        return self._block

    to_default = to_block

    def to_arrow(self) -> pa.Table:
        return _arrow.table_of(self._batch()) if is_frame(self._block) else self._block

    def to_pandas(self) -> "pd.DataFrame":
        return self._block if is_frame(self._block) else _formats.exporter("pandas")(self._batch())

    def to_numpy(self, columns: str | Sequence[str] | None = None) -> Any:
        """Returns one array for a column's name, and otherwise a dict of them."""
        if isinstance(columns, str):
            return self.to_numpy([columns])[columns]
        block = self._block if columns is None else self.select(columns)
        return _formats.exporter("numpy")(_formats.to_block(block))

    def to_batch_format(self, batch_format: str | None) -> DataBatch:
        if batch_format in (None, "default", "native"):
            return self._block
        convert = {"numpy": self.to_numpy, "pandas": self.to_pandas, "pyarrow": self.to_arrow}
        return convert[_formats.check_format(batch_format)]()

    def slice(self, start: int, end: int, copy: bool = False) -> Block:
        if copy or is_frame(self._block):
            return self.take(np.arange(*slice(start, end).indices(self.num_rows())))
        return self._block[start:end]

    def take(self, indices: Sequence[int] | NDArray) -> Block:
        taken = self._block.take(np.asarray(indices, np.int64))
        return taken.reset_index(drop=True) if is_frame(taken) else taken

    def select(self, columns: Sequence[str]) -> Block:
        names = self._known(columns)
        return self._block[names] if is_frame(self._block) else self._block.select(names)

    def drop(self, columns: Sequence[str]) -> Block:
        dropped = self._known(columns)
        return self.select([name for name in self.column_names() if name not in dropped])

    def rename_columns(self, columns_rename: Mapping[str, str]) -> Block:
        self._known(list(columns_rename))
        if is_frame(self._block):
            return self._block.rename(columns=columns_rename)
        return self._block.rename_columns(dict(columns_rename))

    def fill_column(self, name: str, value: Any) -> Block:
        """Adds or replaces a column that has `value` in every row."""
        if is_frame(self._block):
            return self._block.assign(**{name: value})
        column = pa.repeat(value, self.num_rows())
        if (index := self._block.schema.get_field_index(name)) < 0:
            return self._block.append_column(name, column)
        return self._block.set_column(index, name, column)

    def count(self, on: str, ignore_nulls: bool = False) -> int:
        return self.num_rows() - (self._column(on).null_count if ignore_nulls else 0)

    def sum(self, on: str, ignore_nulls: bool) -> Any:
        return self._reduce("sum", on, ignore_nulls)

    def min(self, on: str, ignore_nulls: bool) -> Any:
        return self._reduce("min", on, ignore_nulls)

    def max(self, on: str, ignore_nulls: bool) -> Any:
        return self._reduce("max", on, ignore_nulls)

    def mean(self, on: str, ignore_nulls: bool) -> Any:
        return self._reduce("mean", on, ignore_nulls)

    def _reduce(self, function: str, on: str, ignore_nulls: bool) -> Any:
        import pyarrow.compute as pc

        return getattr(pc, function)(self._column(on), skip_nulls=ignore_nulls).as_py()

    def _column(self, name: str) -> pa.ChunkedArray:
        return BlockAccessor(self.select([name])).to_arrow().column(0)

    def _known(self, columns: Sequence[str]) -> list[str]:
        names = self.column_names()
        for name in columns:
            if name not in names:
                raise ValueError(f"The block has no column {name!r}. It has {names}.")
        return list(columns)

    def _batch(self) -> core.Batch:
        return _formats.to_block(self._block)
