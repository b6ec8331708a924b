"""Streams data from storage, through transforms, into training workers, with Ray's API.

Importing the package loads nothing else: each name is imported when it is first used.
"""

from importlib import import_module as _import

__version__ = "0.1.0"

TYPE_CHECKING = False  # importing `typing` would take longer than everything else here
if TYPE_CHECKING:
    from headrace import (
        actor,
        air,
        data,
        exceptions,
        remote_function,
        runtime_context,
        runtime_env,
        train,
        types,
        util,
    )
    from headrace.runtime._actors import get_actor, kill, method
    from headrace.runtime._context import (
        available_resources,
        cluster_resources,
        get_runtime_context,
        nodes,
    )
    from headrace.runtime._functions import remote
    from headrace.runtime._gpus import get_gpu_ids
    from headrace.runtime._lifecycle import LoggingConfig, init, is_initialized, shutdown
    from headrace.runtime._objects import ObjectRef, get, put, wait

__all__ = [
    "LoggingConfig",
    "ObjectRef",
    "actor",
    "air",
    "available_resources",
    "cluster_resources",
    "data",
    "exceptions",
    "get",
    "get_actor",
    "get_gpu_ids",
    "get_runtime_context",
    "init",
    "is_initialized",
    "kill",
    "method",
    "nodes",
    "put",
    "remote",
    "remote_function",
    "runtime_context",
    "runtime_env",
    "shutdown",
    "train",
    "types",
    "util",
    "wait",
]

_MODULES = {
    "_private": "compat._private",
    "actor": "actor",
    "air": "air",
    "data": "data",
    "exceptions": "exceptions",
    "remote_function": "remote_function",
    "runtime_context": "runtime_context",
    "runtime_env": "runtime_env",
    "train": "train",
    "types": "types",
    "util": "util",
}
_RUNTIME_NAMES = {
    "LoggingConfig": "_lifecycle",
    "available_resources": "_context",
    "cluster_resources": "_context",
    "get": "_objects",
    "get_actor": "_actors",
    "get_gpu_ids": "_gpus",
    "get_runtime_context": "_context",
    "init": "_lifecycle",
    "is_initialized": "_lifecycle",
    "kill": "_actors",
    "method": "_actors",
    "nodes": "_context",
    "put": "_objects",
    "remote": "_functions",
    "shutdown": "_lifecycle",
    "wait": "_objects",
}


if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        value: object
        if name == "ObjectRef":  # not kept, since it is Ray's in a job on a cluster
            return _import("headrace.runtime._objects").ref_class()
        if name in _MODULES:
            value = _import(f"headrace.{_MODULES[name]}")
        elif name in _RUNTIME_NAMES:
            value = getattr(_import(f"headrace.runtime.{_RUNTIME_NAMES[name]}"), name)
        else:
            from headrace._missing import missing

            raise missing(__name__, name)
        globals()[name] = value
        return value


del TYPE_CHECKING


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
