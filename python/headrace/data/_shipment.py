"""Pickles a plan's functions for its workers."""

import dataclasses
import pickle
import re
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._native import core
from headrace.data import _retries
from headrace.data._compute import ActorPoolStrategy
from headrace.data._stored import Stored
from headrace.data.context import DataContext
from headrace.runtime import _pickling

if TYPE_CHECKING:
    from headrace.data._plan import Apply

_LARGEST_MAILED = 4 << 20
_ASYNC_CALLS = "headrace.data._async_calls"
_PANDAS_FORMAT = "headrace.data._formats._pandas"


@dataclasses.dataclass
class Shipment:
    """What a plan's pickled functions refer to, and the modules that they are likely to import."""

    context: DataContext
    is_for_cluster: bool
    needs: list[object] = dataclasses.field(default_factory=list)
    preload: set[str] = dataclasses.field(default_factory=set)

    def add(self, step: "Apply") -> bytes:
        retried = step.workers.retries.errors
        if retried is None and isinstance(step.workers.strategy, ActorPoolStrategy):
            retried = _retries.error_classes(
                "actor_task_retry_on_errors", self.context.actor_task_retry_on_errors
            )
        try:
            payload, held = _pickling.dumps(dataclasses.replace(step.udf, retried=retried or ()))
        except Exception as error:
            error.add_note(f"{step.name} runs in worker processes, so it must be picklable.")
            raise
        self.needs += held
        self.preload.update(step.preload)
        if step.udf.batch_format == "pandas":
            self.preload.add(_PANDAS_FORMAT)
        if step.udf.is_async:
            self.preload.add(_ASYNC_CALLS)
        if "torch" in sys.modules and _uses_torch(step.udf.fn, payload):
            self.preload.add("torch")
        if self.is_for_cluster and len(payload) > _LARGEST_MAILED:
            payload, held = _pickling.dumps(_StoredPickle.of(payload))
            self.needs += held
        return payload


@dataclasses.dataclass(frozen=True)
class _StoredPickle:
    """Unpickles as what its bytes hold, which go from node to node as rows do.

    In a plan they would pass through the coordinator, once for each node in each pass.
    """

    rows: Stored

    @classmethod
    def of(cls, pickled: bytes) -> "_StoredPickle":
        column = np.frombuffer(pickled, np.uint8)
        block = core.Batch.from_columns(["bytes"], [column], len(column))
        return cls(Stored.put("Function", [block], core.DEFAULT_BLOCK_BYTES))

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_stored, (self.rows,)


def _load_stored(rows: Stored) -> Any:
    from headrace.data._plan import Plan  # which imports this module

    split = Plan(rows, (), DataContext()).split()
    stream = core.Stream(split.session, split.id, 0, rows.rows, 1, False, False, 0, None)
    try:
        batch = stream.next()
        column = None if batch is None else batch.numpy_views(False)[0]
        assert column is not None
        return pickle.loads(column.data)
    finally:
        stream.close()


def _uses_torch(fn: object, payload: bytes) -> bool:
    """A guess, from the pickle's strings or the module that it refers to. Only time is at stake."""
    if re.search(rb"\x8c.torch[.\x94]", payload, re.DOTALL):
        return True
    home = getattr(fn, "__module__", None) or "__main__"
    return home != "__main__" and hasattr(sys.modules.get(home), "torch")
