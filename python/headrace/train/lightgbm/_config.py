"""LightGBM's network among a trainer's workers."""

import dataclasses
import socket
from typing import Any

from headrace.runtime import _notices
from headrace.train._session import get_context
from headrace.train._trees import _ranks
from headrace.train._workers import WorkerGroup
from headrace.train.backend import Backend, BackendConfig

_reserved: list[socket.socket] = []  # keeps this worker's port until every rank has chosen one
_network: dict[str, Any] = {}


@dataclasses.dataclass
class LightGBMConfig(BackendConfig):
    """Finds each worker a port, which `get_network_params` then gives.

    >>> from headrace.train.lightgbm import LightGBMConfig
    >>> LightGBMConfig()
    LightGBMConfig()
    """

    @property
    def backend_cls(self) -> type[Backend]:
        return _LightGBMBackend


def get_network_params() -> dict[str, Any]:
    """Returns the parameters by which this worker's `lightgbm.train` joins the other ranks.

    They grow one model only if you also set `tree_learner="data"` and `pre_partition=True`.

    >>> from headrace.train import ScalingConfig
    >>> from headrace.train.lightgbm import LightGBMTrainer, get_network_params
    >>> trainer = LightGBMTrainer(get_network_params, scaling_config=ScalingConfig(num_workers=2))
    >>> sorted(trainer.fit().return_value)
    ['local_listen_port', 'machines', 'num_machines']
    """
    if not _network:
        _notices.warn("get_network_params() gives nothing outside a LightGBMTrainer's function.")
    return dict(_network)


class _LightGBMBackend(_ranks.TreeBackend):
    def on_training_start(self, worker_group: WorkerGroup, backend_config: Any) -> None:
        worker_group.execute(_set_network, worker_group.execute(_reserve_port))


def _reserve_port() -> tuple[str, int]:
    _reserved.append(socket.socket())
    _reserved[-1].bind(("", 0))  # as LightGBM will; this socket never listens
    return get_context()._host, int(_reserved[-1].getsockname()[1])


def _set_network(places: list[tuple[str, int]]) -> None:
    _reserved.pop().close()
    _network.update(
        num_machines=len(places),
        local_listen_port=places[get_context().get_world_rank()][1],
        machines=",".join(f"{host}:{port}" for host, port in places),
    )
