"""The base of a sink of your own."""

import dataclasses
from collections.abc import Iterable
from typing import Generic, TypeVar

import pyarrow as pa

from headrace.data._internal.execution.interfaces import TaskContext
from headrace.data.block import Block

WriteReturnType = TypeVar("WriteReturnType")


@dataclasses.dataclass
class WriteResult(Generic[WriteReturnType]):
    """What all the calls of a sink's `write` were given, and what each returned, in order."""

    num_rows: int
    size_bytes: int
    write_returns: list[WriteReturnType]

    @classmethod
    def combine(cls, *wrs: "WriteResult[WriteReturnType]") -> "WriteResult[WriteReturnType]":
        return cls(
            sum(result.num_rows for result in wrs),
            sum(result.size_bytes for result in wrs),
            [value for result in wrs for value in result.write_returns],
        )


class Datasink(Generic[WriteReturnType]):
    """A sink for `Dataset.write_datasink`. Subclass it, and override `write`.

    Each `write` runs in a worker, on a copy of the sink as `on_write_start` left it. The other
    methods run in the calling process, on the sink itself.

    >>> class Total(headrace.data.Datasink):
    ...     def write(self, blocks, ctx):
    ...         return sum(sum(block["id"].to_pylist()) for block in blocks)
    ...     def on_write_complete(self, write_result):
    ...         print(write_result.num_rows, sum(write_result.write_returns))
    >>> headrace.data.range(5).write_datasink(Total())
    5 10
    """

    def on_write_start(self, schema: pa.Schema | None = None) -> None:
        """Called once, before any write, with the schema of the first rows."""

    def write(self, blocks: Iterable[Block], ctx: TaskContext) -> WriteReturnType:
        """Writes some Arrow tables. It is called again if its worker dies."""
        raise NotImplementedError(f"{type(self).__name__} must override write()")

    def on_write_complete(self, write_result: WriteResult[WriteReturnType]) -> None:
        """Called once, after all the writes have succeeded."""

    def on_write_failed(self, error: Exception) -> None:
        """Called once after an error, when no write is running any more, except on a cluster."""

    def get_name(self) -> str:
        """Names the write in errors."""
        return type(self).__name__.removeprefix("_").removesuffix("Datasink")

    @property
    def supports_distributed_writes(self) -> bool:
        """If False, the writes of a cluster job run in the calling process, one at a time."""
        return True

    @property
    def min_rows_per_write(self) -> int | None:
        """Each write but the last gets whole blocks with at least this many rows."""
        return None

    @property
    def min_bytes_per_write(self) -> int | None:
        """The same, in bytes."""
        return None
