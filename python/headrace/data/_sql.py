"""Reads from and writes to any database that has a DB-API 2 driver."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from headrace.data import _checks
from headrace.data._formats import _arrow
from headrace.data._internal.execution.interfaces import TaskContext
from headrace.data._origins import Provenance
from headrace.data._read_arguments import parts_of
from headrace.data._read_custom import read_datasource
from headrace.data.block import Block, BlockAccessor, BlockMetadata
from headrace.data.dataset import Dataset
from headrace.data.datasource.datasink import Datasink
from headrace.data.datasource.datasource import Datasource, ReadTask
from headrace.runtime import _notices

Connection = Any
_ROWS_AT_ONCE = 512
_USUAL_SHARDS = 8  # each runs the whole query again


def read_sql(
    sql: str,
    connection_factory: Callable[[], Connection],
    *,
    sql_params: Any = None,
    shard_keys: Sequence[str] | None = None,
    shard_hash_fn: str = "MD5",
    parallelism: int = -1,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    **remote_args: Any,
) -> Dataset:
    """Reads the result of a query, which runs anew in a worker for each pass.

    `connection_factory` returns a new DB-API 2 connection. With `shard_keys`, several workers each
    read the rows whose keys have their remainder of the SQL function `shard_hash_fn`.

    >>> import sqlite3
    >>> connect = lambda: sqlite3.connect(":memory:")
    >>> headrace.data.read_sql("SELECT ? AS x", connect, sql_params=[7]).take_all()
    [{'x': 7}]
    """
    query = _Query(sql, connection_factory, sql_params)
    blocks = parts_of(parallelism, override_num_blocks)
    queries = [query]
    if shard_keys and blocks != 1:
        keys = _checks.column_names("shard_keys", shard_keys)
        try:
            queries = query.shards(keys, shard_hash_fn, blocks or _USUAL_SHARDS)
        except Exception as error:
            reason = f"the database cannot shard the query by {shard_hash_fn}() of {keys}: {error}"
            if blocks:
                raise ValueError(f"{reason}. Pass another shard_hash_fn, or no keys.") from error
            _notices.warn(f"read_sql() reads with one worker, as {reason}")
    given = {"sql": sql, "sql_params": sql_params, "shard_keys": shard_keys}
    return read_datasource(
        SQLDatasource(queries, Provenance(settings=given)),
        concurrency=concurrency,
        override_num_blocks=blocks or None,
        ray_remote_args=(ray_remote_args or {}) | remote_args,
    )


class _Query:
    def __init__(self, sql: str, connect: Callable[[], Connection], parameters: Any) -> None:
        _check(sql, connect)
        self._sql, self._connect, self._parameters = sql, connect, parameters

    def batches(self) -> Iterator[dict[str, Any]]:
        with _cursor(self._connect) as cursor:
            cursor.execute(self._sql, *(() if self._parameters is None else (self._parameters,)))
            rows = cursor.fetchmany(_ROWS_AT_ONCE)  # a server's cursor has no description before
            if cursor.description is None:
                raise ValueError(f"read_sql() needs a statement that returns rows: {self._sql}")
            names = [column[0] for column in cursor.description]
            _arrow.check_names(names)
            while True:
                keys = names if rows and isinstance(rows[0], Mapping) else range(len(names))
                yield {
                    name: [row[key] for row in rows] for name, key in zip(names, keys, strict=True)
                }
                if not rows or not (rows := cursor.fetchmany(_ROWS_AT_ONCE)):
                    return

    def shards(self, keys: list[str], hash_function: str, count: int) -> list["_Query"]:
        """Returns queries that give each row once between them, also one whose key is null."""
        key = keys[0] if len(keys) == 1 else f"CONCAT({', '.join(keys)})"
        shard = f"COALESCE(MOD(ABS({hash_function}({key})), {count}), 0)"
        rows = f"FROM (\n{self._sql.rstrip().rstrip(';')}\n) AS T WHERE {shard}"
        query = functools.partial(_Query, connect=self._connect, parameters=self._parameters)
        numbers = ", ".join(map(str, range(count)))
        (batch,) = query(f"SELECT COUNT(*) AS strays {rows} NOT IN ({numbers})").batches()
        if any(counts[0] for counts in batch.values()):
            raise ValueError("it does not return whole numbers")
        return [query(f"SELECT * {rows} = {number}") for number in range(count)]


class SQLDatasource(Datasource):
    def __init__(self, queries: list[_Query], provenance: Provenance) -> None:
        self._queries = queries
        self._provenance = provenance

    def get_read_tasks(self, parallelism: int, *hints: Any, **named: Any) -> list[ReadTask]:
        return [ReadTask(query.batches, BlockMetadata()) for query in self._queries]


class SQLDatasink(Datasink[None]):
    def __init__(self, sql: str, connect: Callable[[], Connection]) -> None:
        _check(sql, connect)
        self._sql, self._connect = sql, connect
        self._names: list[str] = []

    def on_write_start(self, schema: Any = None) -> None:
        self._names = [] if schema is None else schema.names

    def write(self, blocks: Iterable[Block], ctx: TaskContext) -> None:
        with _cursor(self._connect) as cursor:
            for block in map(BlockAccessor.for_block, blocks):
                if new := set(block.column_names()).difference(self._names):
                    raise ValueError(
                        f"write_sql() met the column {min(new)!r}, which the first rows lack. "
                        "Call materialize() first, which gives all rows the same columns."
                    )
                rows = (tuple(map(row.get, self._names)) for row in block.iter_rows())
                while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
                    cursor.executemany(self._sql, some)


def _check(sql: object, connect: object) -> None:
    if not isinstance(sql, str):
        raise TypeError(f"sql must be a string, not {type(sql).__name__}")
    if not callable(connect) or (hasattr(connect, "cursor") and not isinstance(connect, type)):
        raise TypeError(
            "connection_factory must be a function that returns a new connection, "
            f"not {type(connect).__name__}"
        )


@contextlib.contextmanager
def _cursor(connect: Callable[[], Connection]) -> Iterator[Any]:
    """One transaction."""
    connection = connect()
    if not all(hasattr(connection, name) for name in ("cursor", "commit", "close")):
        raise TypeError(
            f"connection_factory must return a DB-API 2 connection, not {type(connection).__name__}"
        )
    with contextlib.closing(connection):
        try:
            yield connection.cursor()
        except BaseException:
            with contextlib.suppress(Exception):  # not every database has transactions
                connection.rollback()
            raise
        connection.commit()
