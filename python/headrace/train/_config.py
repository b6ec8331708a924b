"""The settings of a trainer."""

import dataclasses
import numbers
import os
from typing import Any

from headrace.runtime import _options


def refuse(owner: str, **arguments: object) -> None:
    """Raises for the first of these unimplemented arguments that asks for anything."""
    for name, value in arguments.items():
        if value:
            raise NotImplementedError(f"Headrace does not implement {owner}({name}=...).")


def check_type(name: str, value: object, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}.")


def _check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")


@dataclasses.dataclass
class CheckpointConfig:
    """Keeps the `num_to_keep` best checkpoints, and the latest besides. By default all are kept.

    The best are the latest, or those with the highest or lowest `checkpoint_score_attribute`
    among their metrics. `checkpoint_frequency` and `checkpoint_at_end` are for the trainers that
    have no function of yours to call `report`.

    >>> from headrace.train import CheckpointConfig, RunConfig
    >>> lowest_loss = CheckpointConfig(2, "loss", checkpoint_score_order="min")
    >>> RunConfig(checkpoint_config=lowest_loss).checkpoint_config.num_to_keep
    2
    """

    num_to_keep: int | None = None
    checkpoint_score_attribute: str | None = None
    checkpoint_score_order: str = "max"
    checkpoint_frequency: int | None = 0
    checkpoint_at_end: bool | None = None

    def __post_init__(self) -> None:
        if self.num_to_keep is not None:
            _check_count("num_to_keep", self.num_to_keep, 1)
        check_type("checkpoint_score_attribute", self.checkpoint_score_attribute, str)
        if (order := self.checkpoint_score_order) not in ("max", "min"):
            raise ValueError(f"checkpoint_score_order must be 'max' or 'min', not {order!r}.")
        _check_count("checkpoint_frequency", self.checkpoint_frequency or 0, 0)


@dataclasses.dataclass
class FailureConfig:
    """Restarts all the workers from the last checkpoint, up to `max_failures` times; -1 is always.

    The fields about controllers and preemption have no effect.

    >>> from headrace.train import FailureConfig, RunConfig
    >>> RunConfig(failure_config=FailureConfig(max_failures=3)).failure_config.max_failures
    3
    """

    max_failures: int = 0
    fail_fast: bool | str = False
    controller_failure_limit: int = -1
    max_preemption_failures: int = -1
    relax_collectives_on_preemption: bool = False
    preemption_grace_s: float = 0.0

    def __post_init__(self) -> None:
        _check_count("max_failures", self.max_failures, -1)
        refuse("FailureConfig", fail_fast=self.fail_fast == "raise")
        if self.fail_fast and self.max_failures:
            raise ValueError("With fail_fast, max_failures must be 0.")


@dataclasses.dataclass
class LoggingConfig:
    """Has no effect: Headrace logs only warnings, through the logger "headrace"."""

    log_level: str = "INFO"


@dataclasses.dataclass
class RunConfig:
    """Where a run's checkpoints go, which are kept, and what happens when a worker fails.

    The run's folder is `name` in `storage_path`: a local path, a URI, or a path on
    `storage_filesystem`. The workers get the variables in `worker_runtime_env["env_vars"]`. The
    logging options have no effect.
    """

    name: str | None = None
    storage_path: str | os.PathLike[str] | None = None
    storage_filesystem: Any = None
    failure_config: FailureConfig = dataclasses.field(default_factory=FailureConfig)
    checkpoint_config: CheckpointConfig = dataclasses.field(default_factory=CheckpointConfig)
    callbacks: list[Any] | None = None
    worker_runtime_env: dict[str, Any] | None = None
    logging_config: Any = None
    health_config: Any = None
    sync_config: Any = None
    verbose: Any = None
    stop: Any = None
    progress_reporter: Any = None
    log_to_file: Any = None

    def __post_init__(self) -> None:
        refuse(
            "RunConfig",
            callbacks=self.callbacks,
            health_config=self.health_config,
            sync_config=self.sync_config,
            stop=self.stop,
        )
        check_type("name", self.name, str)
        check_type("failure_config", self.failure_config, FailureConfig)
        check_type("checkpoint_config", self.checkpoint_config, CheckpointConfig)
        self.failure_config = self.failure_config or FailureConfig()
        self.checkpoint_config = self.checkpoint_config or CheckpointConfig()
        if self.storage_filesystem is not None and not self.storage_path:
            raise ValueError("storage_filesystem needs a storage_path on that file system.")
        _options.variables_of(self.worker_runtime_env)
