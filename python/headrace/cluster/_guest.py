"""Ray's API in a process that Ray did not start, such as a UDF's worker.

At its first use of Ray, such a process connects to its own node as one more driver, with the job's
namespace and runtime environment.
"""

import json
import logging
import os
from collections.abc import Callable
from typing import Any

from headrace.cluster._ray import ray
from headrace.runtime import _membership
from headrace.runtime._environment import variables_set

HOOK = "worker_process_setup_hook"
"""A key of a `runtime_env`."""
SUBMITTED = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""Holds what `ray job submit` was given."""


def way_in() -> str:
    """Describes the connection of this process, for those that take over its variables."""
    context = ray.get_runtime_context()
    runtime_env = dict(context.runtime_env)
    runtime_env.pop(HOOK, None)  # only a label: a variable names the hook
    return json.dumps(
        {
            "address": context.gcs_address,
            "namespace": context.namespace,
            "node": context.get_node_id(),
            "runtime_env": runtime_env,
        }
    )


def show_way() -> None:
    """Lets the children of this worker of Ray's find its node, and Ray."""
    if _membership.WAY_IN not in os.environ:
        os.environ[_membership.WAY_IN] = way_in()


def variables() -> dict[str, str]:
    """Returns what the workers of this process's UDFs need beyond its own variables."""
    if not ray.is_initialized():
        return {}
    way = way_in()
    given = json.loads(way)["runtime_env"].get("env_vars", {})
    # A worker of Ray's has these already, and may have changed them since.
    is_driver = ray._private.worker.global_worker.mode == ray.SCRIPT_MODE
    jobs = {name: os.path.expandvars(value) for name, value in given.items()} if is_driver else {}
    return {**jobs, _membership.WAY_IN: way}


def join(rays_init: Callable[..., Any]) -> Any:
    """Connects this process to Ray, and starts no engines."""
    if _membership.WAY_IN not in os.environ:
        raise RuntimeError(
            "This process cannot reach Ray: the worker that started it had not used Headrace yet."
        )
    way = json.loads(os.environ[_membership.WAY_IN])
    runtime_env = way["runtime_env"]
    runtime_env.setdefault("env_vars", {})[_membership.JOB] = os.environ[_membership.JOB]
    services = ray._private.services
    find_node_ids = services.find_node_ids
    # Ray would take any node whose process it can see, and the head by choice.
    services.find_node_ids = lambda: {os.environ.get(_membership.NODE, way["node"])}
    try:
        with variables_set({SUBMITTED: None}):  # it is merged in already
            return rays_init(
                way["address"],
                namespace=way["namespace"],
                runtime_env=runtime_env,
                logging_level=logging.ERROR,
                _skip_env_hook=True,
            )
    finally:
        services.find_node_ids = find_node_ids
