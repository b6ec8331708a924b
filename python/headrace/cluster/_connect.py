"""Begins and ends a job on a Ray cluster, in its driver."""

import atexit
import contextlib
import dataclasses
import json
import os
import threading
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from headrace.cluster import _guest, _worker_hook
from headrace.cluster._ray import ray
from headrace.runtime import _job, _membership
from headrace.runtime._environment import variables_set
from headrace.runtime._lifecycle import LoggingConfig

_BUDGET = "HEADRACE_BUDGET"
_ATTRIBUTES = "additional_log_standard_attrs"

_rays_init = ray._private.worker.init  # `ray.init` may be ours
_rays_disconnect = ray._private.worker.disconnect


@dataclasses.dataclass(frozen=True)
class _Running:
    driver: int
    undo: contextlib.ExitStack
    owns_connection: bool


_lock = threading.RLock()  # guards _running
_running: _Running | None = None


def init(address: str | None, arguments: dict[str, Any]) -> Any:
    """Stands in for `ray.init`, and brings this process into the job."""
    with _lock:
        if ray.is_initialized():
            return _rays_init(address, **arguments)  # it raises, unless it is told not to
        if _membership.JOB in os.environ:
            return _guest.join(_rays_init)
        if _membership.MAPPED not in os.environ:
            return _rays_init(address, **arguments)
        budget = arguments.get("object_store_memory")
        return _begin(address, arguments, budget, arguments.get("object_spilling_directory"), {})


def ensure() -> None:
    """Connects to Ray if this process has not: as the driver, or as a guest of a running job."""
    if not ray.is_initialized():
        init(None, {"ignore_reinit_error": True})


def connect(
    address: str | None,
    arguments: dict[str, Any],
    budget: int | None,
    spill_folder: str | os.PathLike[str] | None,
) -> str | None:
    """Does what `headrace.init` promises, with `arguments` for Ray. Returns the dashboard's URL."""
    if isinstance(logging := arguments.get("logging_config"), LoggingConfig):
        fields = vars(logging) | {_ATTRIBUTES: list(getattr(logging, _ATTRIBUTES))}
        arguments = {**arguments, "logging_config": ray.LoggingConfig(**fields)}
    variables = (arguments.get("runtime_env") or {}).get("env_vars") or {}
    with _lock:
        if not ray.is_initialized():
            url: str | None = _begin(
                address, arguments, budget, spill_folder, variables
            ).dashboard_url
            return url
        if given := sorted(arguments.keys() & {"namespace", "num_cpus", "num_gpus", "runtime_env"}):
            raise ValueError(f"Ray is already connected, so give {given[0]} to ray.init().")
        _begin(address, None, budget, spill_folder, {})
        return None


def _begin(
    address: str | None,
    arguments: dict[str, Any] | None,
    budget: int | None,
    spill_folder: str | os.PathLike[str] | None,
    drivers_variables: Mapping[str, str],
) -> Any:
    """Without `arguments`, it uses the connection that the program has made."""
    global _running
    from headrace.cluster import _engines

    name, context = uuid.uuid4().hex[:16], None
    budget = _budget() if budget is None else int(budget)
    spill_folder = None if spill_folder is None else os.path.abspath(spill_folder)
    variables = {_membership.JOB: name, _membership.SPILL: spill_folder or ""}
    with contextlib.ExitStack() as on_failure:
        undo = contextlib.ExitStack()
        if arguments is not None:
            context = _connect_to_ray(address, arguments, variables)
            on_failure.callback(ray.shutdown)
        on_failure.push(undo)
        if arguments is None:
            undo.enter_context(_announced(variables))
        joining = {**variables, _membership.WAY_IN: _guest.way_in()}
        undo.enter_context(variables_set({**drivers_variables, **joining}))
        undo.callback(_job.stop)
        undo.callback(_engines.start(name, budget, spill_folder))
        on_failure.pop_all()
    _running = _Running(os.getpid(), undo, arguments is not None)
    # Every way to shut Ray down passes here, while the engines' actors can still be reached.
    ray._private.worker.disconnect = _disconnect
    return context


def _budget() -> int | None:
    text = os.environ.get(_BUDGET)
    if text and not (text.isdecimal() and int(text)):
        raise ValueError(f"{_BUDGET} must be a positive number of bytes, not {text!r}.")
    return int(text) if text else None


def _connect_to_ray(
    address: str | None, arguments: dict[str, Any], variables: Mapping[str, str]
) -> Any:
    target = os.environ.get("RAY_ADDRESS") if address in (None, "auto") else address
    if target and "://" in target:
        raise ValueError(
            f"Headrace cannot use Ray Client ({target}): a driver reads from the engine of its own "
            "node. Run the program on a node of the cluster, with `ray job submit` or "
            'address="auto".'
        )
    given = arguments.get("runtime_env") or getattr(arguments.get("job_config"), "runtime_env", {})
    runtime_env = dict(given or {})
    runtime_env["env_vars"] = {**(runtime_env.get("env_vars") or {}), **variables}
    with contextlib.ExitStack() as during:
        if _membership.MAPPED in os.environ:
            runtime_env["env_vars"][_membership.MAPPED] = "1"
            hooks = [during.enter_context(_submitted_hook()), runtime_env.get(_guest.HOOK)]
            runtime_env[_guest.HOOK] = _worker_hook.before(
                [hook for hook in hooks if hook is not None]
            )
        return _rays_init(address, **{**arguments, "runtime_env": runtime_env})


@contextlib.contextmanager
def _submitted_hook() -> Iterator[str | None]:
    """Takes the hook out of a submitted job's settings, since Ray would refuse a second one."""
    settings = json.loads(os.environ.get(_guest.SUBMITTED, "{}"))
    runtime_env = settings.get("runtime_env") or {}
    if (hook := runtime_env.pop(_guest.HOOK, None)) is None:
        yield None
        return
    runtime_env.get("env_vars", {}).pop(_worker_hook.VARIABLE, None)
    with variables_set({_guest.SUBMITTED: json.dumps(settings)}):
        yield hook


def _store() -> Any:
    from ray.experimental import internal_kv

    return internal_kv


def _key() -> bytes:
    return f"headrace/{ray.get_runtime_context().get_job_id()}".encode()


@contextlib.contextmanager
def _announced(variables: Mapping[str, str]) -> Iterator[None]:
    """Leaves the job's variables for `discover`: it is too late to give them to Ray."""
    key = _key()
    _store()._internal_kv_put(key, json.dumps(variables).encode())
    try:
        yield
    finally:
        _store()._internal_kv_del(key)


def discover() -> bool:
    """Makes this worker of Ray's a member of the job that its driver has announced, if any."""
    if not ray.is_initialized() or ray._private.worker.global_worker.mode != ray.WORKER_MODE:
        return False
    if found := _store()._internal_kv_get(_key()):
        os.environ.update(json.loads(found))
    return bool(found)


def _end() -> bool:
    """Ends the job, if this is its driver. Returns whether Ray was connected for the job."""
    global _running
    if (running := _running) is None or running.driver != os.getpid():
        return False
    _running = None
    running.undo.close()
    return running.owns_connection


def _disconnect(*args: Any, **kwargs: Any) -> Any:
    try:
        _end()
    finally:
        _rays_disconnect(*args, **kwargs)


def shutdown() -> None:
    """Ends the job, and the connection to Ray unless the program made that itself."""
    if _end():
        ray.shutdown()


atexit.register(_end)  # it runs before Ray's own handler, which was registered earlier
