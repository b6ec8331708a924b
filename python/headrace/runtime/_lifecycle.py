"""Starting and ending the job."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from headrace._missing import missing
from headrace.runtime import _job, _membership, _options
from headrace.runtime._environment import set_variables

# Placement hints, logging options and tuning settings: none of them changes a result.
_ACCEPTED = frozenset(
    {
        "_driver_object_store_memory",
        "_enable_object_reconstruction",
        "_memory",
        "_metrics_export_port",
        "_node_ip_address",
        "_node_name",
        "_plasma_directory",
        "_redis_password",
        "_redis_username",
        "_skip_env_hook",
        "_system_config",
        "cgroup_path",
        "configure_logging",
        "dashboard_host",
        "dashboard_port",
        "enable_resource_isolation",
        "include_dashboard",
        "labels",
        "log_to_driver",
        "logging_config",
        "logging_format",
        "logging_level",
        "resources",
        "system_reserved_cpu",
        "system_reserved_memory",
    }
)
_UNIMPLEMENTED = frozenset(
    {"_tracing_startup_hook", "job_config", "local_mode", "proxy_server_url", "storage"}
)


@dataclasses.dataclass
class LoggingConfig:
    """Has no effect: Headrace logs only warnings, through the logger "headrace"."""

    encoding: str = "TEXT"
    log_level: str | int = "INFO"
    additional_log_standard_attrs: Sequence[str] = ()


class RayContext:
    """What `init` returns. Leaving it, as a context manager, ends the job."""

    dashboard_url: str | None = None

    def __enter__(self) -> "RayContext":
        return self

    def __exit__(self, *exception: object) -> None:
        shutdown()

    def disconnect(self) -> None:
        """Ends the job."""
        shutdown()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            raise missing("RayContext", name)


def init(
    address: str | None = None,
    *,
    num_cpus: int | None = None,
    num_gpus: int | None = None,
    object_store_memory: int | None = None,
    ignore_reinit_error: bool = False,
    namespace: str | None = None,
    runtime_env: Mapping[str, Any] | None = None,
    object_spilling_directory: str | os.PathLike[str] | None = None,
    _temp_dir: str | os.PathLike[str] | None = None,
    **kwargs: Any,
) -> RayContext:
    """Starts a job. Without this call, the first use starts one here, with the defaults.

    `num_cpus` is the engine's cores and `object_store_memory` its budget in bytes. `num_gpus`
    replaces the number of GPUs that is detected. The variables in `runtime_env["env_vars"]` are set
    in the driver and all its workers until `shutdown`. Spill files go to
    `object_spilling_directory`, or else `_temp_dir`. Ray's logging, dashboard, placement and tuning
    arguments are accepted and have no effect.

    With an `address`, such as "auto", the job runs on that Ray cluster. The budget and the spill
    folder are then each node's, and the other arguments are Ray's.

    >>> import headrace
    >>> headrace.shutdown()
    >>> with headrace.init(num_cpus=3):
    ...     headrace.cluster_resources()["CPU"]
    3.0
    >>> headrace.is_initialized()
    False
    """
    if object_store_memory is not None and not object_store_memory >= 1:
        raise ValueError(f"object_store_memory must be positive, not {object_store_memory!r}.")
    if _job.active() is not None or _membership.is_connected():
        if ignore_reinit_error:
            return RayContext()
        raise RuntimeError(
            "A job is already running: init() was called twice, or after the first use. "
            "Call shutdown() first, or pass ignore_reinit_error=True."
        )
    if _membership.JOB in os.environ:
        _membership.leave()
    if address not in (None, "local") or _membership.MAPPED in os.environ:
        from headrace.cluster import _connect

        for_ray = {
            "num_cpus": num_cpus,
            "num_gpus": num_gpus,
            "namespace": namespace,
            "runtime_env": runtime_env,
            "_temp_dir": None if _temp_dir is None else os.fspath(_temp_dir),
            **kwargs,
        }
        given = {name: value for name, value in for_ray.items() if value is not None}
        context = RayContext()
        context.dashboard_url = _connect.connect(
            address, given, object_store_memory, object_spilling_directory
        )
        return context
    for name, value in kwargs.items():
        if name not in _ACCEPTED | _UNIMPLEMENTED:
            raise TypeError(f"init() got an unexpected keyword argument {name!r}")
        if name in _UNIMPLEMENTED and value:
            raise NotImplementedError(f"Headrace does not implement init({name}={value!r}).")
    variables = _options.variables_of(runtime_env)
    if num_cpus is not None:
        _options.check_cpus(num_cpus, "num_cpus")
    spill_folder = object_spilling_directory or _temp_dir
    if spill_folder is not None:
        os.makedirs(spill_folder, exist_ok=True)
    if namespace is not None:
        variables[_options.NAMESPACE_VARIABLE] = namespace
    restore = functools.partial(set_variables, {name: os.environ.get(name) for name in variables})
    try:
        set_variables(variables)
        job = _job.start(
            None if num_cpus is None else max(1, int(num_cpus)),
            None if object_store_memory is None else int(object_store_memory),
            None if spill_folder is None else os.fspath(spill_folder),
            num_gpus,
        )
    except BaseException:
        restore()
        raise
    job.on_stop(restore)
    return RayContext()


def shutdown(*, wait_for_processes: bool = False) -> None:
    """Ends the job. It always waits until the job's processes are gone, and runs at exit too.

    `init` may be called again afterwards. In any process but the driver it does nothing.
    """
    if _membership.is_connected():
        from headrace.cluster import _connect

        _connect.shutdown()
    else:
        _job.stop()


@_membership.rays_on_a_cluster
def is_initialized() -> bool:
    """Returns whether this process belongs to a running job."""
    return _job.active() is not None
