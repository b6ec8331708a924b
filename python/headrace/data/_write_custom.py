"""Writes to a sink of the user's own.

The calling process takes the blocks in order and hands them to tasks. Unlike a function in the
plan, a task knows its number, and can be given a sink that has seen the first block's schema.
"""

import dataclasses
import inspect
import os
import pickle
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from headrace.data import _checks
from headrace.data._compute import Workers, workers_for
from headrace.data._file_names import new_write_id
from headrace.data._formats import _arrow
from headrace.data._internal.execution.interfaces import TaskContext
from headrace.data._pass import Pass
from headrace.data._plan import Plan
from headrace.data._stats import Record
from headrace.data.context import DataContext
from headrace.data.datasource.datasink import Datasink, WriteResult
from headrace.data.datasource.file_datasink import _FileDatasink
from headrace.runtime import _gpus, _objects, _options, _pickling
from headrace.runtime._environment import Environment
from headrace.runtime._functions import RemoteFunction


class Write:
    """One call of `write_datasink`."""

    def __init__(
        self,
        sink: Datasink[Any],
        plan: Plan,
        record: Record,
        remote_args: dict[str, Any],
        concurrency: int | None,
    ) -> None:
        if not isinstance(sink, Datasink):
            raise TypeError(f"write_datasink() takes an instance of a Datasink, not {sink!r}")
        self._sink = sink
        self._plan = plan
        self._record = record
        self._name = f"Write{sink.get_name()}"
        self._id = new_write_id()
        remote_args = dict(remote_args)
        self._runtime_env = remote_args.pop("runtime_env", None)
        self._workers = workers_for("write_datasink", False, None, concurrency, remote_args)
        self._least_rows = _checks.optional_count("min_rows_per_write", sink.min_rows_per_write)
        self._least_bytes = _checks.optional_count("min_bytes_per_write", sink.min_bytes_per_write)
        self._result: WriteResult[Any] = WriteResult(0, 0, [])
        self._running: dict[_objects.ObjectRef[Any], int] = {}

    def run(self) -> None:
        # Not left to the hooks of a sink of files, which a subclass may override without super().
        files = self._sink if isinstance(self._sink, _FileDatasink) else None
        try:
            if files is None or files._begin():
                self._write_all()
                if files is not None:
                    files._commit()
                self._sink.on_write_complete(self._result)
        except Exception as error:
            if self._running:  # a task cannot be stopped, and must not write after the clean-up
                _objects.wait(list(self._running), num_returns=len(self._running))
            self._sink.on_write_failed(error)
            raise
        finally:
            if files is not None:
                files._abandon()

    def _write_all(self) -> None:
        with Pass(self._plan.split(), 0, self._record) as blocks:
            blocks.stream.mark_as_write()
            self._write_each(blocks)
            if not self._result.write_returns:
                empty = blocks.stream.schema()
                self._start(None if empty is None else pa.schema(empty))

    def _write_each(self, blocks: Pass) -> None:
        session = blocks.session
        workers = self._workers.within(session.gpus)
        most = workers.counts(session.cores, session.gpus)[1] or session.cores
        task = None
        for index, tables in enumerate(self._bundles(blocks)):
            task = task or self._task(self._start(tables[0].schema))
            self._wait_until(most - 1)
            context = TaskContext(index, self._name, {"write_uuid": self._id})
            self._running[task.remote(tables, context)] = index
            self._result.write_returns.append(None)
            tables.clear()
        self._wait_until(0)

    def _bundles(self, blocks: Pass) -> Iterator[list[pa.Table]]:
        tables, rows, nbytes = [], 0, 0
        for block in blocks:
            if not block.num_rows:
                continue
            tables.append(_arrow.table_of(block))
            rows, nbytes = rows + block.num_rows, nbytes + block.nbytes
            self._result.num_rows += block.num_rows
            self._result.size_bytes += block.nbytes
            if rows >= self._least_rows and nbytes >= self._least_bytes:
                yield tables
                tables, rows, nbytes = [], 0, 0
        if tables:
            yield tables

    def _start(self, schema: pa.Schema | None) -> bytes:
        """Returns the sink as that leaves it, and the context, in a pickle."""
        start = self._sink.on_write_start
        start(*([schema] if inspect.signature(start).parameters else []))  # older ones take none
        try:
            # `_held` keeps alive the actors and objects that the sink refers to.
            pickled, self._held = _pickling.dumps((self._sink, self._plan.context))
        except Exception as error:
            error.add_note(f"{self._name} runs in worker processes, so it must be picklable.")
            raise
        return pickled

    def _task(self, pickled: bytes) -> RemoteFunction:
        retries = self._workers.retries
        options = {
            "name": self._name,
            "num_cpus": 0,  # or it would queue behind the program's tasks, which may wait for it
            "num_gpus": self._workers.gpus,
            "max_retries": retries.most,
            "retry_exceptions": list(retries.errors or ()),
            "runtime_env": self._runtime_env,
        }
        environment = Environment.capture(_options.variables_of(self._runtime_env))
        return RemoteFunction(_Writer(pickled, environment, self._workers), options)

    def _wait_until(self, running: int) -> None:
        while self._running:
            timeout = None if len(self._running) > running else 0
            done, _ = _objects.wait(list(self._running), timeout=timeout)
            if not done:
                return
            self._result.write_returns[self._running.pop(done[0])] = _objects.get(done[0])


@dataclasses.dataclass(frozen=True)
class _Writer:
    """Each write gets a sink of its own, so that none sees what the worker's last one left."""

    pickled: bytes
    environment: Environment
    """The caller's. A pooled worker has the variables and the folder of the time it started."""
    workers: Workers

    def __call__(self, tables: list[pa.Table], task: TaskContext) -> Any:
        usual, usual_context = Environment.capture(), DataContext.get_current()
        try:
            self.environment.apply(max(int(self.workers.cpus), 1))
            if self.workers.gpus:
                os.environ[_gpus.VARIABLE] = usual.variables[_gpus.VARIABLE]
            sink, context = pickle.loads(self.pickled)
            DataContext._set_current(context)
            return sink.write(iter(tables), task)
        finally:
            DataContext._set_current(usual_context)
            usual.apply(1)
