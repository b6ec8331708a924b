"""Headrace's names for Ray Core, in a job on a cluster."""

import contextlib
import functools
import inspect
import os
from collections.abc import Mapping
from typing import Any

from headrace import exceptions
from headrace.cluster import _connect
from headrace.cluster._ray import ray
from headrace.compat import _cluster_names
from headrace.runtime import _gpus, _membership


def call(name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Calls Ray's function. Its errors are also instances of our classes of the same names."""
    if name == "is_initialized":
        return _membership.JOB in os.environ
    if name == "get_gpu_ids" and _membership.NODE in os.environ:
        return _gpus.own_ids()
    if name in ("remote", "method"):
        if _membership.JOB in os.environ and not ray.is_initialized():
            _cluster_names.install()  # for the first call
    else:
        _connect.ensure()
    try:
        return getattr(ray, name)(*args, **kwargs)
    except ray.exceptions.RayError as error:
        kind: Any = type(error)
        with contextlib.suppress(TypeError):  # a user's class may not mix with ours
            error.__class__ = _also_ours(kind)
        raise


@functools.lru_cache(maxsize=256)
def _also_ours(kind: type) -> type:
    names = (base.__name__ for base in kind.__mro__ if base.__module__ == "ray.exceptions")
    ours = next(filter(None, (vars(exceptions).get(name) for name in names)))
    members = {"__module__": kind.__module__, "cause": None}  # ours is a property, Ray's a field
    return kind if issubclass(kind, ours) else type(kind.__name__, (kind, ours), members)


def remote(code: Any, options: Mapping[str, Any]) -> Any:
    """Returns Ray's form of a function or class that was made remote before `init`."""
    _connect.ensure()
    if isinstance(code, type):
        for _, function in inspect.getmembers(code, inspect.isfunction):
            if given := getattr(function, "_headrace_options", None):
                ray.method(**given)(function)
    return ray.remote(**options)(code) if options else ray.remote(code)
