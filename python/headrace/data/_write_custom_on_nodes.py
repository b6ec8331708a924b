"""Writes to a sink of the user's own, in a cluster job."""

import contextlib
import dataclasses
import inspect
import os
import pickle
from typing import Any

import pyarrow as pa

from headrace._native import core
from headrace.data import _checks, _delegates
from headrace.data._formats import _arrow
from headrace.data._internal.execution.interfaces import TaskContext
from headrace.data._pass import Pass
from headrace.data._seats import WholeSeat
from headrace.data._stats import Record
from headrace.data._write_custom import Write
from headrace.data.datasource._staging import Staging
from headrace.data.datasource.datasink import Datasink
from headrace.data.datasource.file_datasink import _FileDatasink
from headrace.runtime import _options, _pickling


class WriteOnNodes(Write):
    """The writes are the plan's last step, so the sink is started before any row has come."""

    def _write_all(self) -> None:
        staging = _staging_of(self._sink)
        if staging is not None:
            staging.invite()
        variables = _options.variables_of(self._runtime_env)
        writer = _Writer(self._start(self._first_schema()), self._name, self._id, variables)
        step = _delegates.writing_step(self._name, writer, self._workers)
        bundle = core.Bundle(self._least_rows, self._least_bytes, 0)
        with WholeSeat(self._plan, self._record, (step, bundle)).start() as blocks:
            for receipt, rows in blocks.take_all(blocks.stream.next_receipt):
                attempt, nbytes, value = pickle.loads(_arrow.table_of(receipt)[0][0].as_py())
                self._result.num_rows += rows
                self._result.size_bytes += nbytes
                self._result.write_returns.append(value)
                if staging is not None:
                    staging.accept(attempt)

    def _first_schema(self) -> pa.Schema | None:
        """It may run the plan up to its first row, so only for a sink that could make use of it."""
        start = self._sink.on_write_start
        unused = (Datasink.on_write_start, _FileDatasink.on_write_start)
        if getattr(start, "__func__", None) in unused or not inspect.signature(start).parameters:
            return None
        schema = WholeSeat(self._plan.with_own_epochs(), Record()).schema()
        return None if schema is None else schema.base_schema


class WriteHere(Write):
    """For a sink that does not support distributed writes."""

    def _write_each(self, blocks: Pass) -> None:
        _checks.refuse(
            "write_datasink without distributed writes",
            num_gpus=self._workers.gpus or None,
            retry_exceptions=bool(self._workers.retries.errors),
            runtime_env=self._runtime_env or None,
        )
        pickled = None
        for index, tables in enumerate(self._bundles(blocks)):
            pickled = pickled or self._start(tables[0].schema)
            sink, _ = pickle.loads(pickled)
            task = TaskContext(index, self._name, {"write_uuid": self._id})
            self._result.write_returns.append(sink.write(iter(tables), task))


@dataclasses.dataclass(frozen=True)
class _Writer:
    """Each write gets a sink of its own, so that none sees what the worker's last one left."""

    pickled: bytes
    name: str
    write_id: str
    variables: dict[str, str]

    def __call__(self, rows: pa.Table) -> bytes:
        os.environ.update(self.variables)  # the worker serves no other step
        sink, _ = pickle.loads(self.pickled)
        staging, attempt = _staging_of(sink), _delegates.new_attempt()
        task = TaskContext(core.bundle_number(), self.name, {"write_uuid": self.write_id})
        with staging.attempt(attempt) if staging else contextlib.nullcontext():
            value = sink.write(iter([rows]), task)
        return _pickling.to_bytes((attempt, core.Batch.from_arrow(rows).nbytes, value))


def _staging_of(sink: Datasink[Any]) -> Staging | None:
    return sink._staging if isinstance(sink, _FileDatasink) else None
