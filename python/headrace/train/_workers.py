"""The interface through which training workers are launched, and the embedded runtime's form."""

import contextlib
import functools
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from headrace.exceptions import EngineError
from headrace.runtime import _actors, _context, _membership, _notices, _objects
from headrace.runtime._objects import ObjectRef
from headrace.train import _reports, _session
from headrace.train._coordinator import Coordinator
from headrace.train._failures import Failures
from headrace.train._files import Folder
from headrace.train._scaling import ScalingConfig

# How often a wait looks at what the ranks have told the Coordinator, before and after a failure.
_LOOK_SECONDS = 0.25
_SETTLING_LOOK_SECONDS = 0.01


class Workers(Protocol):
    """One process a rank. Whatever a rank raises, and its death, become a WorkerGroupError."""

    @property
    def handles(self) -> list[Any]: ...

    @property
    def node_ids(self) -> list[str]:
        """The ranks of one node are adjacent."""

    @property
    def hosts(self) -> list[str]:
        """The address at which each rank is to listen for the others."""

    def begin(
        self,
        contexts: Sequence[_session.TrainContext],
        shards: Sequence[Mapping[str, Any]],
        folder: Folder,
        with_marks: bool,
    ) -> None:
        """Gives each rank its session. `with_marks`, its reports carry its positions."""

    def call(self, functions: Mapping[int, Callable[[], Any]]) -> list[Any]:
        """Calls these ranks' functions on their main threads. The first failure ends the wait."""

    def close(self) -> None:
        """Returns when the processes are gone, and the Coordinator has had all their messages."""


class WorkerGroup:
    """The workers as a `Backend` sees them. `get_context()` already works in each."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    def __len__(self) -> int:
        return len(self._workers.handles)

    def execute(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[Any]:
        """Calls `fn` on all the workers at once, and returns the results by rank."""
        call = functools.partial(fn, *args, **kwargs)
        return self._workers.call(dict.fromkeys(range(len(self)), call))

    def execute_single(
        self, rank: int, fn: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """Calls `fn` on one worker, and returns its result."""
        if not 0 <= rank < len(self):
            raise ValueError(f"There is no rank {rank} among {len(self)} workers.")
        return self._workers.call({rank: functools.partial(fn, *args, **kwargs)})[0]


class TrainWorker:
    def begin(
        self,
        address: str,
        context: _session.TrainContext,
        shards: Mapping[str, Any],
        folder: Folder,
        with_marks: bool,
    ) -> None:
        _session.begin(context, shards, folder, _reports.Sender(address), with_marks)

    def execute(self, function: Callable[[], Any]) -> Any:
        return function()


class EmbeddedWorkers:
    """Each rank is an actor, so a trainer works in any process of the job."""

    def __init__(
        self,
        scaling: ScalingConfig,
        runtime_env: Mapping[str, Any] | None,
        coordinator: Coordinator,
    ) -> None:
        options = {
            "num_cpus": scaling.num_cpus_per_worker,
            "num_gpus": scaling.num_gpus_per_worker,
            "runtime_env": runtime_env,
        }
        worker = _actors.ActorClass(TrainWorker, options)
        self.handles: list[Any] = [worker.remote() for _ in range(scaling.num_workers)]
        self.node_ids = [_context.get_runtime_context().get_node_id()] * len(self.handles)
        self.hosts = [_session.LOOPBACK] * len(self.handles)
        self._coordinator = coordinator
        self._inbox = _reports.Inbox(coordinator)

    def begin(
        self,
        contexts: Sequence[_session.TrainContext],
        shards: Sequence[Mapping[str, Any]],
        folder: Folder,
        with_marks: bool,
    ) -> None:
        for rank, worker in enumerate(self.handles):
            session = contexts[rank], shards[rank], folder, with_marks
            self._gather({rank: worker.begin.remote(self._inbox.address, *session)})
            self._inbox.admit()

    def call(self, functions: Mapping[int, Callable[[], Any]]) -> list[Any]:
        calls = {
            rank: self.handles[rank].execute.options(name=f"train (rank {rank})").remote(function)
            for rank, function in functions.items()
        }
        return self._gather(calls) if calls else []

    def close(self) -> None:
        try:
            with contextlib.suppress(EngineError):  # the job's end has taken them already
                for worker in self.handles:
                    _actors.kill(worker)
        finally:
            self.handles = []
            self._inbox.close()

    def _gather(self, calls: Mapping[int, ObjectRef[Any]]) -> list[Any]:
        return gather(calls, _objects.get, self._coordinator, self._inbox.hang_up, self.close)


def start(
    scaling: ScalingConfig,
    runtime_env: Mapping[str, Any] | None,
    coordinator: Coordinator,
    is_restart: bool,
) -> Workers:
    if not _membership.on_ray():
        return EmbeddedWorkers(scaling, runtime_env, coordinator)
    from headrace.cluster._training import RayWorkers

    return RayWorkers(scaling, runtime_env, coordinator, is_restart)


def gather(
    calls: Mapping[int, ObjectRef[Any]],
    result_of: Callable[[ObjectRef[Any]], Any],
    coordinator: Coordinator,
    hang_up: Callable[[Collection[int]], bool],
    close: Callable[[], None],
) -> list[Any]:
    """Waits for these ranks' calls. If one fails, it closes the workers and raises the cause."""
    pending = {ref: rank for rank, ref in calls.items()}
    values: dict[int, Any] = {}
    start, failures = time.monotonic(), Failures(coordinator)
    while pending:
        # An error may overtake its rank's last reports, which tell what the others still owe.
        failed = calls.keys() - values.keys() - set(pending.values())
        if failures and hang_up(failed) and failures.are_settled(pending.values()):
            break
        coordinator.check_storage()
        coordinator.warn_of_delays(start, set(pending.values()))
        look = _SETTLING_LOOK_SECONDS if failures else _LOOK_SECONDS
        timeout = min(look, _notices.PATIENCE_SECONDS)  # too short for the runtime's own notice
        for ref in _objects.wait(list(pending), timeout=timeout)[0]:
            rank = pending.pop(ref)
            try:
                values[rank] = result_of(ref)
            except Exception as error:
                failures.add(rank, error)
    if failures:
        close()  # so that every error that was told has been heard
        raise failures.error()
    return [values[rank] for rank in calls]
