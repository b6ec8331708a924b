"""Rows: reading them from a batch, and collecting them into one."""

import collections
import itertools
import operator
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._native import core
from headrace.data._formats import _arrow, _columns, _infer, _originals, _pickled, _tensors
from headrace.data._formats._arrow import NDArray
from headrace.data._formats._columns import Column
from headrace.data._formats._export import access_to
from headrace.data._formats._import import describe
from headrace.data._formats._to_numpy import Access, to_cells

# Python values take many times the room of Arrow's, so they are made a part at a time.
_CELLS_AT_ONCE = 1 << 16
_BYTES_AT_ONCE = 1 << 21

_WORDS = frozenset({int, float, bool, type(None)})
_MUTABLE = frozenset({"array", "list", "dict", "object"})


def rows_of(batch: core.Batch) -> Iterator[dict[str, Any]]:
    """Yields dicts of Python values, with ndarrays for tensors. They may be edited."""
    access = access_to(batch)
    for part in parts_of(batch, _BYTES_AT_ONCE, _CELLS_AT_ONCE // max(len(batch.names), 1)):
        yield from Rows(part, access)


def block_of_rows(rows: Sequence[Mapping[str, Any]]) -> core.Batch:
    """Makes a block with every key as a column. A row that lacks a key has a null there."""
    collector = Collector()
    for row in rows:
        collector.add(row)
    return collector.finish()


def parts_of(batch: core.Batch, nbytes: int, rows: int | None = None) -> Iterator[core.Batch]:
    """Cuts a batch evenly, into parts of about `nbytes` and, if that is given, at most `rows`."""
    total = batch.num_rows
    count = max(round(batch.nbytes / max(nbytes, 1)), 1)
    if rows is not None:
        count = max(count, -(-total // max(rows, 1)))
    count = min(count, total)
    for part in range(count):
        first, last = total * part // count, total * (part + 1) // count
        yield batch.slice(first, last - first)


def select_rows(batch: core.Batch, rows: list[int]) -> core.Batch:
    """Returns the given rows, which are in ascending order, with exactly the batch's schema."""
    if not rows or rows[-1] - rows[0] + 1 == len(rows):
        return batch.slice(rows[0] if rows else 0, len(rows))
    if not batch.names:
        return batch.slice(0, len(rows))
    table, indices = _arrow.table_of(batch), np.array(rows)
    try:
        table = table.take(_arrow.primitive(indices))
    except pa.ArrowNotImplementedError:
        columns = [_arrow.take(column, indices) for column in table.columns]
        table = pa.Table.from_arrays(columns, schema=table.schema)
    return core.Batch.from_arrow(table)


class Rows:
    """A batch as Python values."""

    def __init__(self, batch: core.Batch, access: Access) -> None:
        names = batch.names
        _arrow.check_names(names)
        self.batch = batch
        self.cells: dict[str, list[Any]] = dict.fromkeys(names, [])  # noqa: RUF024
        others = []
        for index, view in enumerate(batch.numpy_views(access is Access.EDIT)):
            if view is None:
                others.append(index)
            elif view.ndim == 1:
                self.cells[names[index]] = view.tolist()
            else:
                self.cells[names[index]] = list(view.copy() if access is Access.COPY else view)
        for field, column in _arrow.fields_and_columns(batch, others):
            self.cells[field.name] = to_cells(field, column, access)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return core.RowDicts(self.cells, self.batch.num_rows)


class Collector:
    """Gathers rows into blocks. It copies what it is given, so a UDF may reuse any of it.

    With a `source`, each row names the source row that it was made from, and a column that holds
    nothing but the values of a source column takes that column's type.
    """

    def __init__(self, source: Rows | None = None) -> None:
        self.nbytes = 0
        self._source = source
        self._columns: dict[str, list[Any]] = {}
        self._origins: list[int] = []
        # How many values of a (column, source column) were passed on, and are held as copies.
        self._copies: collections.Counter[tuple[str, str]] = collections.Counter()
        self._inputs: dict[str, tuple[pa.Field, pa.ChunkedArray]] = {}
        self._mutable: list[tuple[str, list[Any]]] = []
        if source is not None:
            table = _arrow.table_of(source.batch)
            for field, column in zip(table.schema, table.columns, strict=True):
                self._inputs[field.name] = field, column
                if _arrow.is_mutable(field.type) or _pickled.is_pickled(field):
                    self._mutable.append((field.name, source.cells[field.name]))

    def __len__(self) -> int:
        return len(self._origins)

    def add(self, row: Any, origin: int = 0) -> None:
        if type(row) is not dict and not isinstance(row, Mapping):
            raise TypeError(f"A row must be a dict of column names to values, not {describe(row)}.")
        columns = self._columns
        nbytes = 8 * len(row) or 8
        for name, value in row.items():
            kind = type(value)
            if kind is str or kind is bytes:
                nbytes += len(value)
            elif kind not in _WORDS:
                value = self._keep(name, value, origin)
            try:
                columns[name].append(value)
            except KeyError:
                _arrow.check_names([name])
                columns[name] = [*itertools.repeat(None, len(self._origins)), value]
                nbytes += 8 * len(self._origins)
        self._origins.append(origin)
        if len(row) != len(columns):
            for name in columns.keys() - row.keys():
                columns[name].append(None)
                nbytes += 8
        self.nbytes += nbytes

    def fill(
        self, items: Iterator[tuple[int, Any]], call: Callable[[Any], Any], limit: int
    ) -> bool:
        """Adds `call(item)` for each numbered item. Returns whether it stopped at `limit` bytes."""
        while (room := limit - self.nbytes) > 0:
            added, other = core.append_plain_results(
                items, call, self._columns, self._origins, room
            )
            self.nbytes += added
            if other is not None:
                self.add(*other)
            elif added < room:
                return False
        return True

    def _keep(self, name: str, value: Any, origin: int) -> Any:
        """Returns `value` in a form that later edits cannot reach, and counts its bytes."""
        family = _infer.family(type(value))
        if family in ("str", "bytes"):
            self.nbytes += len(value)
            return bytes(value) if isinstance(value, bytearray) else value
        if family not in _MUTABLE:
            return value
        for source, cells in self._mutable:
            if value is cells[origin]:
                self._copies[name, source] += 1
        value, nbytes = _copy(name, value)
        self.nbytes += nbytes
        return value

    def finish(self) -> core.Batch:
        """Returns the rows so far, and starts again."""
        origins = np.array(self._origins, np.int64)
        columns = [self._column(name, values, origins) for name, values in self._columns.items()]
        block = core.Batch.from_columns(list(self._columns), columns, len(origins))
        self.nbytes, self._columns, self._origins = 0, {}, []
        self._copies.clear()
        return block

    def _column(self, name: str, values: list[Any], origins: NDArray) -> Column:
        source = self._source_of(name, values)
        if source is None:
            like = _originals.plain_type(self._inputs[name][0]) if name in self._inputs else None
            return _columns.from_cells(name, values, like)
        field, column = self._inputs[source]
        if not self._copies[name, source]:
            return _arrow.batch_of(field, _arrow.take(column, origins))
        # These are the objects that the UDF was given, but it may have edited them in place.
        if _pickled.is_pickled(field):
            return _columns.pickled(name, values)
        if _tensors.is_ragged(field):
            return _columns.from_cells(name, values, ragged=True)
        if _originals.is_exact(field, column):
            return _columns.from_cells(name, values)
        kept = _arrow.take(column, origins)
        # Copied as `values` were, so that equal cells give equal pickles.
        fresh = (cell if cell is None else _copy(name, cell)[0] for cell in to_cells(field, kept))
        if all(map(_originals.same_cells, values, fresh)):
            return _arrow.batch_of(field, kept)
        return _columns.from_cells(name, values, _originals.plain_type(field))

    def _source_of(self, name: str, values: list[Any]) -> str | None:
        """Names the source column whose very objects `values` are, if there is one."""
        if self._source is None:
            return None
        if name in self._inputs and self._passed_on(name, values, name):
            return name
        row = next((row for row, value in enumerate(values) if value is not None), None)
        if row is None:
            return None
        value, origin = values[row], self._origins[row]
        for source, cells in self._source.cells.items():
            if cells[origin] is value or (name, source) in self._copies:
                # Python shares its small integers, so a new column of them can match by chance.
                chance = isinstance(value, int) and source in self._columns
                if not chance and self._passed_on(name, values, source):
                    return source
        return None

    def _passed_on(self, name: str, values: list[Any], source: str) -> bool:
        assert self._source is not None
        cells = map(self._source.cells[source].__getitem__, self._origins)
        same = map(operator.is_, values, cells)
        copies = self._copies[name, source]
        return sum(same) + copies == len(values) if copies else all(same)


def _copy(name: str, value: Any) -> tuple[Any, int]:
    """Returns a deep copy of a mutable value (a pickle, if it is an object) and its size."""
    family = _infer.family(type(value))
    if family == "array" or (family == "object" and _columns.is_foreign_tensor(type(value))):
        value = np.asarray(value)
        if value.dtype.kind != "O":
            return value.copy(), value.nbytes
    elif family == "object":
        pickled = _pickled.dumps(name, value)
        return pickled, len(pickled)
    try:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except Exception:
        data = _pickled.dumps(name, value)
    return pickle.loads(data), len(data)
