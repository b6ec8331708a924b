"""Settings for the datasets that are created from now on."""

import contextlib
import copy
import dataclasses
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from headrace._missing import missing
from headrace._native import core
from headrace.data import _checks, _retries
from headrace.data._ray_settings import DEFAULTS, FIXED, AutoscalingConfig, ShuffleStrategy

__all__ = [
    "AutoscalingConfig",
    "DataContext",
    "DatasetContext",
    "ExecutionOptions",
    "ExecutionResources",
    "ShuffleStrategy",
]


@dataclasses.dataclass
class ExecutionResources:
    """A tuning setting of Ray's. Headrace takes its cores and budget from `init`."""

    cpu: float | None = None
    gpu: float | None = None
    object_store_memory: float | None = None
    memory: float | None = None

    @classmethod
    def for_limits(cls, *args: float | None, **kwargs: float | None) -> "ExecutionResources":
        given = dataclasses.astuple(cls(*args, **kwargs))
        return cls(*(math.inf if limit is None else limit for limit in given))

    @classmethod
    def inf(cls) -> "ExecutionResources":
        return cls.for_limits()

    @classmethod
    def zero(cls) -> "ExecutionResources":
        return cls(0, 0, 0, 0)

    def copy(self, **changes: float | None) -> "ExecutionResources":
        return dataclasses.replace(self, **changes)


@dataclasses.dataclass
class ExecutionOptions:
    """`preserve_order=False` lets blocks pass a slow one. The others are hints, with no effect."""

    resource_limits: ExecutionResources = dataclasses.field(default_factory=ExecutionResources.inf)
    exclude_resources: ExecutionResources = dataclasses.field(
        default_factory=ExecutionResources.zero
    )
    preserve_order: bool = True
    actor_locality_enabled: bool = True
    verbose_progress: bool | None = None
    label_selector: dict[str, str] | None = None
    locality_with_output: bool | list[str] = False


@dataclasses.dataclass
class DataContext:
    """The settings that a dataset copies when its source is created.

    Any other attribute may be set. Ray's logging and tuning settings can be read and set but have
    no effect, and one that would change results raises. A UDF sees its dataset's copy as the
    current context.

    >>> context = headrace.data.DataContext.get_current()
    >>> context.execution_options.preserve_order
    True
    """

    target_max_block_size: int | None = core.DEFAULT_BLOCK_BYTES
    """The bytes in a source's blocks. None stands for the default."""
    execution_options: ExecutionOptions = dataclasses.field(default_factory=ExecutionOptions)
    max_errored_blocks: int = 0
    """How many blocks and files a pass may skip for their errors; negative for any number."""
    actor_task_retry_on_errors: bool | list[type[BaseException]] = False
    """The `retry_exceptions` of classes that are given none."""
    enable_progress_bars: bool = dataclasses.field(
        default_factory=lambda: os.environ.get("RAY_DATA_DISABLE_PROGRESS_BARS", "0") in ("", "0")
    )
    """Whether long passes show how far they have come."""
    _configs: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)

    @staticmethod
    def get_current() -> "DataContext":
        return _current

    @staticmethod
    @contextlib.contextmanager
    def current(context: "DataContext") -> Iterator[None]:
        """Makes `context` the current one inside a `with` block."""
        before = _current
        DataContext._set_current(context)
        try:
            yield
        finally:
            DataContext._set_current(before)

    def copy(self) -> "DataContext":
        return copy.deepcopy(self)

    def set_config(self, key: str, value: Any) -> None:
        """Keeps a value of your own, which the functions of later datasets can read."""
        self._configs[key] = value

    def get_config(self, key: str, default: Any = None) -> Any:
        return self._configs.get(key, default)

    def remove_config(self, key: str) -> None:
        self._configs.pop(key, None)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in FIXED and value != FIXED[name]:
            raise NotImplementedError(f"Headrace does not implement DataContext.{name}={value!r}")
        if name == "target_max_block_size" and value is not None and not value >= 1:
            raise ValueError(f"target_max_block_size must be positive, not {value!r}")
        if name == "max_errored_blocks":
            value = _checks.integer(name, value, -_checks.MOST_ROWS)
        if name == "actor_task_retry_on_errors":
            _retries.error_classes(name, value)
        if name == "shuffle_strategy":
            value = ShuffleStrategy(value)
        super().__setattr__(name, value)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name not in DEFAULTS:
                raise missing("headrace.data.DataContext", name)
            # Kept, since a list or a group of settings may be edited in place.
            return vars(self).setdefault(name, copy.deepcopy(DEFAULTS[name]))

    @property
    def _block_bytes(self) -> int:
        return int(min(self.target_max_block_size or core.DEFAULT_BLOCK_BYTES, 1 << 40))

    @staticmethod
    def _set_current(context: "DataContext") -> None:
        global _current
        _current = context


DatasetContext = DataContext

_current = DataContext()
