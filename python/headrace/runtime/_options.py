"""The options of remote functions and classes: which are honoured, accepted or refused."""

import math
import numbers
import os
from collections.abc import Mapping
from typing import Any

from headrace.runtime import _gpus, _job, _membership
from headrace.runtime._protocol import Needs

NAMESPACE_VARIABLE = "_HEADRACE_NAMESPACE"
"""Carries `init(namespace=)` to every process of the job."""

_HINTS = frozenset(
    {
        "_labels",
        "_metadata",
        "accelerator_type",
        "enable_task_events",
        "fallback_strategy",
        "label_selector",
        "memory",
        "object_store_memory",
        "placement_group",
        "placement_group_bundle_index",
        "placement_group_capture_child_tasks",
        "resources",
        "scheduling_strategy",
    }
)
_COMMON = _HINTS | {"name", "num_cpus", "num_gpus", "runtime_env"}
TASK = _COMMON | {"max_calls", "max_retries", "num_returns", "retry_exceptions"}
ACTOR = _COMMON | {
    "allow_out_of_order_execution",
    "concurrency_groups",
    "get_if_exists",
    "lifetime",
    "max_concurrency",
    "max_pending_calls",
    "max_restarts",
    "max_task_retries",
    "namespace",
}
METHOD = frozenset(
    {
        "concurrency_group",
        "enable_task_events",
        "max_task_retries",
        "name",
        "num_returns",
        "retry_exceptions",
    }
)
# Each may be given only a value that turns it off.
_UNIMPLEMENTED = (
    "concurrency_group",
    "concurrency_groups",
    "max_restarts",
    "max_task_retries",
)
_LEAST = {"max_calls": 0, "max_concurrency": 1, "max_retries": -1, "num_returns": 0}


def checked(options: Mapping[str, Any], known: frozenset[str], owner: str) -> dict[str, Any]:
    """Returns the options that are set, or raises for the first that cannot be honoured."""
    if unknown := sorted(options.keys() - known):
        raise ValueError(f"{owner} has no option {unknown[0]!r}. It has {sorted(known)}.")
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if (
            (name in _UNIMPLEMENTED and value)
            or (name == "max_pending_calls" and value != -1)
            or (name == "num_returns" and value in ("streaming", "dynamic"))
        ):
            raise NotImplementedError(
                f"Headrace does not implement {name}={value!r} on one machine. On a cluster Ray "
                "does, for what is made remote after init(address=)."
            )
        if name in _LEAST and not (isinstance(value, int) and value >= _LEAST[name]):
            raise ValueError(
                f"{name} must be an integer of at least {_LEAST[name]}, not {value!r}."
            )
    check_cpus(given.get("num_cpus", 0), "num_cpus")
    _gpus.checked(given.get("num_gpus", 0), "num_gpus")
    variables_of(given.get("runtime_env"))
    retried_errors(given)
    if given.get("lifetime") not in (None, "detached", "non_detached"):
        raise ValueError(f"lifetime must be 'detached' or None, not {given['lifetime']!r}.")
    return given


def check_cpus(cpus: Any, name: str) -> None:
    if not isinstance(cpus, numbers.Real) or not 0 <= float(cpus) < math.inf:
        raise ValueError(f"{name} must be a number of at least 0, not {cpus!r}.")


def variables_of(runtime_env: Mapping[str, Any] | None) -> dict[str, str]:
    """Returns the environment variables of a `runtime_env`, and refuses what it cannot have."""
    for key, value in ({} if _membership.on_ray() else runtime_env or {}).items():
        if key == "working_dir" and value and os.path.realpath(value) == os.getcwd():
            continue  # the workers are there already
        if key not in ("env_vars", "config", "excludes") and value:
            raise NotImplementedError(
                f"Headrace does not implement runtime_env[{key!r}]: its workers share the "
                "driver's packages and folder. Only 'env_vars' is supported, and a "
                "'working_dir' that is the current folder."
            )
    variables = dict((runtime_env or {}).get("env_vars") or {})
    if not all(isinstance(text, str) for pair in variables.items() for text in pair):
        raise TypeError("runtime_env['env_vars'] must map strings to strings.")
    return variables


def retried_errors(options: Mapping[str, Any]) -> tuple[type[BaseException], ...]:
    wanted = options.get("retry_exceptions", False)
    if isinstance(wanted, bool):
        return (Exception,) if wanted else ()
    if isinstance(wanted, list | tuple) and all(
        isinstance(kind, type) and issubclass(kind, Exception) for kind in wanted
    ):
        return tuple(wanted)
    raise TypeError(f"retry_exceptions must be a bool or a list of classes, not {wanted!r}.")


def needs(
    asker: str, options: Mapping[str, Any], default_cpus: float, inherited: Needs | None
) -> Needs:
    if gpus := float(options.get("num_gpus", 0)):
        _gpus.require(_job.current().session.gpus, asker)
    variables = dict(inherited.variables if inherited else ())
    variables |= variables_of(options.get("runtime_env"))
    return Needs(
        float(options.get("num_cpus", default_cpus)), tuple(sorted(variables.items())), gpus
    )
