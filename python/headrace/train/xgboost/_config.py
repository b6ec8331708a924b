"""XGBoost's collective among a trainer's workers."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import xgboost

from headrace.train._session import get_context
from headrace.train._trees import _ranks
from headrace.train._workers import WorkerGroup
from headrace.train.backend import Backend, BackendConfig

_tracker: xgboost.RabitTracker | None = None  # in rank 0, so that it ends with the workers
_communicator: dict[str, Any] = {}  # in each worker that has others beside it


@dataclasses.dataclass
class XGBoostConfig(BackendConfig):
    """Runs the training function inside XGBoost's collective, unless there is only one worker.

    >>> from headrace.train.xgboost import XGBoostConfig
    >>> XGBoostConfig()
    XGBoostConfig(xgboost_communicator='rabit')
    """

    xgboost_communicator: str = "rabit"

    def __post_init__(self) -> None:
        if self.xgboost_communicator != "rabit":
            raise NotImplementedError(
                f"Headrace does not implement xgboost_communicator={self.xgboost_communicator!r}."
            )

    @property
    def backend_cls(self) -> type[Backend]:
        return _XGBoostBackend

    @property
    def train_func_context(self) -> Callable[[], contextlib.AbstractContextManager[Any]]:
        return _collective


class _XGBoostBackend(_ranks.TreeBackend):
    def on_training_start(self, worker_group: WorkerGroup, backend_config: Any) -> None:
        if len(worker_group) > 1:
            address = worker_group.execute_single(0, _start_tracker, len(worker_group))
            worker_group.execute(_set_communicator, address)


def _start_tracker(workers: int) -> dict[str, Any]:
    global _tracker
    _tracker = xgboost.RabitTracker(
        workers, get_context()._host, sortby="task", timeout=_ranks.TIMEOUT_SECONDS
    )
    _tracker.start()
    return _tracker.worker_args()


def _set_communicator(address: dict[str, Any]) -> None:
    task = f"{get_context().get_world_rank():08}"  # the tracker gives ranks in this text's order
    _communicator.update(address, dmlc_task_id=task, dmlc_timeout=_ranks.TIMEOUT_SECONDS)


@contextlib.contextmanager
def _collective() -> Iterator[None]:
    if not _communicator:
        yield
        return
    context = xgboost.collective.CommunicatorContext(**_communicator)
    context.__enter__()
    yield
    # Not after an error: leaving waits for the other ranks, or fails them before this one is heard.
    context.__exit__()
