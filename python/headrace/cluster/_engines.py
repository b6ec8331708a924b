"""Starts a job's coordinator and its engines, and waits for them."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import Any

from headrace.cluster import _mail
from headrace.cluster._coordinator import Coordinator
from headrace.cluster._node import Settings
from headrace.cluster._ray import ray
from headrace.exceptions import EngineError
from headrace.runtime import _notices, _timeline

_LOOK_SECONDS = 0.02
_STOP_SECONDS = 10.0


def start(job: str, budget: int | None, spill_folder: str | None) -> Callable[[], None]:
    """Returns the function that ends them. Raises EngineError for a node that cannot take part."""
    here = ray.get_runtime_context().get_node_id()
    records = _timeline.descriptor() >= 0
    coordinator = (
        ray.remote(Coordinator)
        .options(
            **_mail.ACTOR_OPTIONS,
            name=_mail.actor_name(job),
            scheduling_strategy=_mail.on_node(here),
        )
        .remote(Settings(job, os.urandom(16).hex(), budget, spill_folder, records))
    )

    def stop() -> None:
        with contextlib.suppress(ray.exceptions.RayError):
            for events in filter(None, ray.get(coordinator.stop.remote(), timeout=_STOP_SECONDS)):
                _timeline.append(events)
        ray.kill(coordinator)

    try:
        _await(coordinator, None)
    except BaseException:
        stop()
        raise
    return stop


def await_node(job: str, node_id: str) -> None:
    """For a process on a node that may only just have joined."""
    try:
        _await(ray.get_actor(_mail.actor_name(job)), node_id)
    except (ValueError, ray.exceptions.RayActorError):
        raise EngineError("The job that this dataset or iterator belongs to has ended.") from None


def _await(coordinator: Any, node_id: str | None) -> None:
    """Waits for that node's engine, or for all."""
    warn_at: float | None = time.monotonic() + _notices.PATIENCE_SECONDS
    late, asked = [node_id or "of the driver"], coordinator.states.remote()
    while late:
        if ray.wait([asked], timeout=1)[0]:
            states = ray.get(asked)
            if node_id is not None:
                states = {node_id: states.get(node_id)}
            if problem := next(filter(None, states.values()), None):
                raise EngineError(problem)
            if late := [node[:8] for node, state in states.items() if state is None]:
                time.sleep(_LOOK_SECONDS)
                asked = coordinator.states.remote()
        if late and warn_at is not None and time.monotonic() >= warn_at:
            _notices.warn(f"Still waiting for Ray to start Headrace on node {', '.join(late)}.")
            warn_at = None
