"""The base of a source of your own."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from headrace.data import _formats
from headrace.data._formats import _arrow
from headrace.data._formats._import import is_frame
from headrace.data._origins import Provenance, Seed
from headrace.data.block import Block, BlockMetadata
from headrace.data.context import DataContext


class ReadTask:
    """A function without arguments, which a worker calls for some of a source's rows.

    It returns or yields tables, frames or dicts of columns. `metadata` and `schema` are hints, on
    which no result depends.
    """

    def __init__(
        self,
        read_fn: Callable[[], Iterable[Block]],
        metadata: BlockMetadata,
        schema: pa.Schema | None = None,
        per_task_row_limit: int | None = None,
    ) -> None:
        if not callable(read_fn):
            raise TypeError(f"read_fn must be a function, not {type(read_fn).__name__}")
        self.read_fn = read_fn
        self.metadata = metadata
        self.schema = schema
        self.per_task_row_limit = per_task_row_limit

    def __call__(self) -> Iterator[Block]:
        blocks = _checked_blocks("A ReadTask's function", self.read_fn())
        if (left := self.per_task_row_limit) is None:
            yield from blocks
            return
        for block in blocks:
            table = _arrow.table_of(_formats.to_block(block)).slice(0, left)
            yield table
            if not (left := left - len(table)):
                return


def _checked_blocks(maker: str, blocks: Any) -> Iterable[Block]:
    """One block can be iterated too, and would give its columns."""
    is_one = isinstance(blocks, pa.Table | pa.RecordBatch | Mapping) or is_frame(blocks)
    if is_one or not isinstance(blocks, Iterable):
        raise TypeError(
            f"{maker} must yield blocks or return a list of them, not {type(blocks).__name__}. "
            "For one block, return [block]."
        )
    return blocks


class Datasource:
    """A source for `read_datasource`. Subclass it, and override `get_read_tasks`.

    >>> from headrace.data.block import BlockMetadata
    >>> class Squares(headrace.data.Datasource):
    ...     def get_read_tasks(self, parallelism):
    ...         return [
    ...             headrace.data.ReadTask(lambda i=i: [{"square": [i * i]}], BlockMetadata(1, 8))
    ...             for i in range(3)
    ...         ]
    >>> headrace.data.read_datasource(Squares()).take_all()
    [{'square': 0}, {'square': 1}, {'square': 4}]
    """

    _task_order: Seed | None = None
    """How each epoch shuffles the tasks, if it does."""
    _has_brief_tasks = False
    _provenance: Provenance | None = None

    def get_name(self) -> str:
        """Names the read in errors and statistics."""
        return type(self).__name__.removesuffix("Datasource")

    def estimate_inmemory_data_size(self) -> int | None:
        """Returns about how many bytes the rows take, from which `parallelism` is chosen."""
        return None

    def get_read_tasks(
        self,
        parallelism: int,
        per_task_row_limit: int | None = None,
        data_context: DataContext | None = None,
    ) -> list[ReadTask]:
        """Returns the tasks in the rows' order, ideally `parallelism` of them."""
        raise NotImplementedError(f"{type(self).__name__} must override get_read_tasks()")

    @property
    def supports_distributed_reads(self) -> bool:
        """On a cluster, False keeps its tasks to the node that made the dataset."""
        return True


class Reader:
    """What an older Datasource returns from `create_reader`."""

    def estimate_inmemory_data_size(self) -> int | None:
        return None

    def get_read_tasks(self, parallelism: int) -> list[ReadTask]:
        raise NotImplementedError(f"{type(self).__name__} must override get_read_tasks()")
