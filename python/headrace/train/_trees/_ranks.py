"""A tree trainer's ranks: their threads, and the exchange of values that no collective carries."""

import contextlib
import os
import threading
from typing import Any, TypeVar

from headrace._native import core
from headrace.exceptions import EngineError
from headrace.runtime import _actors, _context, _objects
from headrace.train._session import get_context
from headrace.train._workers import WorkerGroup
from headrace.train.backend import Backend
from headrace.util.scheduling_strategies import NodeAffinitySchedulingStrategy

TIMEOUT_SECONDS = 30 * 60
"""How long a rank waits for the others in one step of training."""

_T = TypeVar("_T")
_exchange: Any = None  # in a worker that has others beside it


class Exchange:
    """An actor with a thread for each rank."""

    def __init__(self, ranks: int) -> None:
        self._values: dict[int, Any] = {}
        self._gathered: list[Any] = []
        self._barrier = threading.Barrier(ranks, action=self._collect)

    def _collect(self) -> None:
        self._gathered = [self._values.pop(rank) for rank in range(self._barrier.parties)]

    def gather(self, rank: int, value: Any, what: str, timeout: float | None) -> list[Any]:
        self._values[rank] = value
        try:
            self._barrier.wait(timeout)
        except threading.BrokenBarrierError:
            late = sorted(set(range(self._barrier.parties)) - set(self._values))
            raise TimeoutError(f"Training ranks {late} did not send {what}.") from None
        return self._gathered  # it cannot change before this rank calls again


def all_gather(value: _T, what: str, timeout: float | None = None) -> list[_T]:
    """Returns every rank's value, by rank. All ranks must make the same calls in the same order."""
    if _exchange is None:
        return [value]
    gather = _exchange.gather.options(name=f"the other training ranks to send {what}")
    values: list[_T] = _objects.get(
        gather.remote(get_context().get_world_rank(), value, what, timeout)
    )
    return values


def check_same_bins(digest: str) -> None:
    """Ranks that bin differently would grow a poor model with no error from the library."""
    digests = all_gather(digest, "a hash of their bins")
    if others := [rank for rank, theirs in enumerate(digests) if theirs != digests[0]]:
        raise RuntimeError(f"Training ranks {others} have other histogram bins than rank 0.")


def most_threads() -> int:
    """OpenMP's threads spin while they wait, so those beyond a worker's cores stall the rest."""
    return max(1, core.usable_cores() // get_context().get_local_world_size())


def _prepare(exchange: Any) -> None:
    import threadpoolctl

    global _exchange
    _exchange = exchange
    asked = os.environ.get("OMP_NUM_THREADS", "")
    threads = min(int(asked), most_threads()) if asked.isdecimal() else most_threads()
    os.environ["OMP_NUM_THREADS"] = str(max(1, threads))
    threadpoolctl.threadpool_limits(max(1, threads), user_api="openmp")


class TreeBackend(Backend):
    _exchange: Any = None

    def on_start(self, worker_group: WorkerGroup, backend_config: Any) -> None:
        if (ranks := len(worker_group)) > 1:
            # The loss of any other node that has no rank must not end the run.
            here = NodeAffinitySchedulingStrategy(
                _context.get_runtime_context().get_node_id(), False
            )
            options = {"num_cpus": 0, "max_concurrency": ranks, "scheduling_strategy": here}
            self._exchange = _actors.ActorClass(Exchange, options).remote(ranks)
        worker_group.execute(_prepare, self._exchange)

    def on_shutdown(self, worker_group: WorkerGroup, backend_config: Any) -> None:
        if self._exchange is not None:
            with contextlib.suppress(EngineError):  # the job's end has taken it already
                _actors.kill(self._exchange)
            self._exchange = None
