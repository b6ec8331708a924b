"""The methods of Dataset that hand its rows to a sink, or to references."""

import abc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace.data._plan import Plan
from headrace.data._stats import Record
from headrace.data._to_refs import ToRefs

if TYPE_CHECKING:
    from headrace.data.datasource.datasink import Datasink


class Sinks(ToRefs, abc.ABC):
    _plan: Plan

    @property
    @abc.abstractmethod
    def _record(self) -> Record: ...

    def write_datasink(
        self,
        datasink: "Datasink[Any]",
        *,
        ray_remote_args: dict[str, Any] | None = None,
        concurrency: int | None = None,
    ) -> None:
        """Runs the plan, and has workers pass its blocks to a `Datasink`.

        `concurrency` writes run at once, by default one for each core.

        >>> class Sizes(headrace.data.Datasink):
        ...     def write(self, blocks, ctx):
        ...         return [len(block) for block in blocks]
        ...     def on_write_complete(self, write_result):
        ...         print(write_result.write_returns)
        >>> headrace.data.range(5, override_num_blocks=2).write_datasink(Sizes())
        [[3], [2]]
        """
        from headrace.data._write_custom import Write
        from headrace.data._write_custom_on_nodes import WriteHere, WriteOnNodes

        kind = Write
        if self._plan.is_on_cluster:
            is_distributed = getattr(datasink, "supports_distributed_writes", True)
            kind = WriteOnNodes if is_distributed else WriteHere
        kind(datasink, self._plan, self._record, ray_remote_args or {}, concurrency).run()

    def write_sql(
        self,
        sql: str,
        connection_factory: Callable[[], Any],
        ray_remote_args: dict[str, Any] | None = None,
        concurrency: int | None = None,
    ) -> None:
        """Runs `sql` for each row, with its columns, in order, as the parameters.

        `connection_factory` returns a new DB-API 2 connection. Each block is one transaction.

        >>> import sqlite3
        >>> database = sqlite3.connect("ids.db")
        >>> _ = database.execute("CREATE TABLE ids (id)")
        >>> insert = "INSERT INTO ids VALUES (?)"
        >>> headrace.data.range(4).write_sql(insert, lambda: sqlite3.connect("ids.db"))
        >>> database.execute("SELECT SUM(id) FROM ids").fetchone()
        (6,)
        >>> database.close()
        """
        from headrace.data._sql import SQLDatasink

        sink = SQLDatasink(sql, connection_factory)
        self.write_datasink(sink, ray_remote_args=ray_remote_args, concurrency=concurrency)
