"""Placement hints. They are Ray's on a cluster, and have no effect on one machine."""

import dataclasses
from typing import Any

from headrace.runtime import _membership

__all__ = ["NodeAffinitySchedulingStrategy"]


@dataclasses.dataclass
class NodeAffinitySchedulingStrategy:
    """Asks for the node that `get_runtime_context().get_node_id()` or `nodes()` names."""

    node_id: str
    soft: bool
    _spill_on_unavailable: bool = False
    _fail_on_unavailable: bool = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if not (args or kwargs) or not _membership.on_ray():
            return super().__new__(cls)
        from headrace.cluster._ray import ray

        return ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(*args, **kwargs)
