"""Whether this process belongs to a job on a Ray cluster. Nothing here imports Ray."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

JOB = "HEADRACE_CLUSTER"
"""The job's name, in each of its processes."""
MAPPED = "HEADRACE_ON_CLUSTER"
"""Set by `headrace run --cluster`, where `ray.data`, `ray.train` and `ray.air` are Headrace's."""
NODE = "HEADRACE_NODE"
"""The id of the node, in the processes that its engine forks."""
SPILL = "_HEADRACE_SPILL"
"""The spill folder that the job was given, if any."""
WAY_IN = "_HEADRACE_RAY"
"""Tells a process that Ray did not start how to connect to it."""

RAY_CORE = "ray._raylet"
"""In `sys.modules` once the real Ray has been imported. `ray` itself may be Headrace."""
NO_RAY = "A job on a cluster needs Ray, which is not installed: pip install headrace[ray]"


def on_ray() -> bool:
    """Whether Ray's runtime stands in for the embedded one, or will at the first use."""
    return JOB in os.environ or MAPPED in os.environ or discover()


def is_connected() -> bool:
    """Whether this process belongs to a job on a cluster, and is connected to Ray."""
    return JOB in os.environ and RAY_CORE in sys.modules and sys.modules["ray"].is_initialized()


def discover() -> bool:
    """Finds the job in a worker of a program that connected to Ray before it told Headrace."""
    if RAY_CORE not in sys.modules or "RAY_JOB_ID" not in os.environ:
        return False
    from headrace.cluster import _connect

    return _connect.discover()


def leave() -> None:
    """Forgets the job that this process's parent belongs to, in order to begin another."""
    for name in (JOB, NODE, SPILL, WAY_IN):
        os.environ.pop(name, None)


def rays_on_a_cluster(function: _Function) -> _Function:
    """Makes a function of the embedded runtime give way to Ray's of the same name."""

    @functools.wraps(function)
    def either(*args: Any, **kwargs: Any) -> Any:
        if not on_ray():
            return function(*args, **kwargs)
        from headrace.cluster import _core_api

        return _core_api.call(function.__name__, args, kwargs)

    return cast(_Function, either)
