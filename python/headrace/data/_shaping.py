"""Turns what a source written in Python yields, of any sizes, into blocks of the usual size."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from headrace._native import core
from headrace.data import _formats
from headrace.data._formats import _arrow
from headrace.data._formats._rows import Collector

_BYTES_PER_ARRAY = 512  # about what pyarrow's objects take, however few rows they hold


class Shaper:
    """Joins small batches and cuts large ones. Its blocks depend only on what it is given.

    It makes `least_blocks` of the first rows, as far as they allow.
    """

    def __init__(self, block_bytes: int, least_blocks: int = 1) -> None:
        self._block_bytes = block_bytes
        self._least_blocks = least_blocks
        self._waiting: list[pa.Table] = []
        self._weight = 0
        self._has_given = False
        self._empty: core.Batch | None = None

    def add(self, value: Any) -> Iterator[pa.Table]:
        """The caller may reuse the batch's memory once it has taken all the blocks."""
        batch = _formats.to_block(value)
        if not batch.num_rows:
            self._empty = batch if batch.names else self._empty
        elif 2 * batch.nbytes >= self._block_bytes:
            yield from self._flush()
            yield from self._cut(_arrow.table_of(batch), round(batch.nbytes / self._block_bytes))
        else:
            table = copy_of(batch)
            if self._waiting and not _alike(table, self._waiting[0]):
                yield from self._flush()
            self._waiting.append(table)
            self._weight += max(batch.nbytes, _BYTES_PER_ARRAY * table.num_columns)
            if self._weight >= self._block_bytes:
                yield from self._flush()

    def finish(self) -> Iterator[pa.Table]:
        yield from self._flush()
        if not self._has_given and self._empty is not None:
            yield _arrow.table_of(self._empty)

    def _flush(self) -> Iterator[pa.Table]:
        if self._waiting:
            table = joined(self._waiting)
            self._waiting, self._weight = [], 0
            yield from self._cut(table, 1)

    def _cut(self, table: pa.Table, parts: int) -> Iterator[pa.Table]:
        parts = parts if self._has_given else max(parts, self._least_blocks)
        self._has_given = True
        for rows in even_runs(len(table), parts):
            yield table.slice(rows.start, len(rows))


def even_runs(count: int, parts: int) -> list[range]:
    """Cuts `range(count)` into at most `parts` runs, none empty, that differ by at most one."""
    parts = max(min(parts, count), 1)
    size, longer = divmod(count, parts)
    starts = [part * size + min(part, longer) for part in range(parts + 1)]
    return [range(first, end) for first, end in itertools.pairwise(starts) if end > first]


def tables_of(rows: Iterable[Mapping[str, Any]], block_bytes: int) -> Iterator[pa.Table]:
    """Gathers rows into tables of about `block_bytes`."""
    collector = Collector()
    for row in rows:
        collector.add(row)
        if collector.nbytes >= block_bytes:
            yield _arrow.table_of(collector.finish())
    if len(collector):
        yield _arrow.table_of(collector.finish())


def copy_of(batch: core.Batch) -> pa.Table:
    """Returns a table that shares no memory with the batch."""
    table, sink = _arrow.table_of(batch), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return pa.ipc.open_stream(sink.getvalue()).read_all()


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """Returns all the rows, with the schema that the engine would widen theirs to."""
    tables = [table for table in tables if len(table)] or tables[:1]
    if len(tables) <= 1:
        return tables[0] if tables else pa.table({})
    if not all(_alike(table, tables[0]) for table in tables):
        return _widened(tables)
    table = pa.concat_tables(tables)
    with contextlib.suppress(pa.ArrowInvalid):  # such as dictionaries that outgrow their indices
        table = table.combine_chunks()
    return table


def _alike(one: pa.Table, other: pa.Table) -> bool:
    return bool(one.schema.equals(other.schema, check_metadata=True))


def _widened(tables: Sequence[pa.Table]) -> pa.Table:
    from headrace.data._from_memory import from_blocks
    from headrace.data._stats import Record

    batch = from_blocks(tables)._as_one_batch(Record())
    assert batch is not None
    return copy_of(batch)
