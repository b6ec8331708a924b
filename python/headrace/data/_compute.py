"""How many workers a stage gets, from the arguments that Ray offers for saying so."""

import dataclasses
from typing import Any

from headrace.data import _checks, _retries
from headrace.runtime import _gpus, _job

# Where and how eagerly Ray would place a task.
HINTS = {
    "fallback_strategy",
    "label_selector",
    "max_calls",
    "memory",
    "name",
    "scheduling_strategy",
}
_NOT_IMPLEMENTED = {"ray_remote_args_fn", "runtime_env"}
_IMPLEMENTED = {
    "accelerator_type",
    "max_concurrency",
    "num_cpus",
    "num_gpus",
    "resources",
    *_retries.ARGUMENTS,
}
_POOL_TUNING = {
    "max_input_bytes_per_actor",
    "max_num_output_bytes_per_actor",
    "max_num_outputs_per_actor",
    "max_tasks_in_flight_per_actor",
}
_MOST_WORKERS_PER_CORE = 8  # for a tiny num_cpus; a size can ask for more
_TRACE = 0.001  # of a resource that only marks its nodes
_ASYNC_BATCHES = 4
_ASYNC_ROWS = 16
_MOST_LANES = 128  # each is a thread and a socket
_MOST_ROW_LANES = 32  # the blocks of a small input


@dataclasses.dataclass
class TaskPoolStrategy:
    """Runs a function on `size` workers at most; by default on one for each core."""

    size: int | None = None

    def __post_init__(self) -> None:
        _checks.optional_count("size", self.size)


@dataclasses.dataclass(init=False)
class ActorPoolStrategy:
    """Runs a class on `size` workers, each with its own instance.

    Without `size`, the pool starts with `initial_size` or `min_size` workers and grows, while there
    is input waiting, to `max_size` or the number of cores. An `async def` class has
    `max_concurrent_calls_per_actor` calls in flight in each worker. So has any other, on as many
    threads, with `enable_true_multi_threading`. Ray's other tuning arguments are accepted.
    """

    min_size: int
    max_size: float
    initial_size: int
    max_concurrent_calls_per_actor: int | None
    enable_true_multi_threading: bool

    def __init__(
        self,
        *,
        size: int | None = None,
        min_size: int | None = None,
        max_size: int | None = None,
        initial_size: int | None = None,
        max_concurrent_calls_per_actor: int | None = None,
        enable_true_multi_threading: bool | None = None,
        **tuning: Any,
    ) -> None:
        for name in tuning.keys() - _POOL_TUNING:
            raise TypeError(f"ActorPoolStrategy() got an unexpected keyword argument {name!r}")
        if size is not None:
            if (min_size, max_size, initial_size) != (None, None, None):
                raise ValueError("size cannot be given with min_size, max_size or initial_size")
            min_size = max_size = _checks.integer("size", size, 1)
        self.min_size = _checks.optional_count("min_size", min_size) or 1
        self.max_size = _checks.optional_count("max_size", max_size) or float("inf")
        self.initial_size = _checks.optional_count("initial_size", initial_size) or self.min_size
        _checks.optional_count("max_concurrent_calls_per_actor", max_concurrent_calls_per_actor)
        self.max_concurrent_calls_per_actor = max_concurrent_calls_per_actor
        self.enable_true_multi_threading = bool(enable_true_multi_threading)
        if not self.min_size <= self.initial_size <= self.max_size:
            raise ValueError(f"the sizes must satisfy min_size <= initial_size <= max_size: {self}")


Compute = TaskPoolStrategy | ActorPoolStrategy | str | None
Concurrency = int | tuple[int, ...] | None
Placement = tuple[Compute, Concurrency, dict[str, Any]]
"""The last arguments of `workers_for`."""


@dataclasses.dataclass(frozen=True)
class Workers:
    """A stage's request, which becomes numbers once the cores are known."""

    strategy: TaskPoolStrategy | ActorPoolStrategy = dataclasses.field(
        default_factory=TaskPoolStrategy
    )
    cpus: float = 1
    gpus: float = 0
    max_concurrency: int | None = None
    retries: _retries.Retries = dataclasses.field(default_factory=_retries.Retries)
    resources: tuple[tuple[str, float], ...] = ()
    """What each needs of a cluster's node. One machine has no use for them."""

    @property
    def fixed_size(self) -> int | None:
        strategy = self.strategy
        if isinstance(strategy, TaskPoolStrategy):
            return strategy.size
        return strategy.min_size if strategy.min_size == strategy.max_size else None

    def on(self, node: str | None) -> "Workers":
        """Keeps them to one node of a cluster, if it is given."""
        marks = () if node is None else ((_job.resource_of(node), _TRACE),)
        return dataclasses.replace(self, resources=(*self.resources, *marks))

    def needs(self) -> dict[str, float]:
        """Returns the resources that count in this job."""
        return dict(self.resources) if _job.cluster_name() else {}

    def within(self, gpus: int) -> "Workers":
        """A function's size is only an upper limit, so it gives way to the job's GPUs."""
        size = self.strategy.size if isinstance(self.strategy, TaskPoolStrategy) else None
        if not size or not self.gpus:
            return self
        size = min(size, max(self._fitting(gpus), 1))
        return dataclasses.replace(self, strategy=TaskPoolStrategy(size))

    def _fitting(self, gpus: float) -> int:
        whole = max(self.gpus, 1)  # a fraction cannot span two GPUs
        return int(gpus / whole * int(whole / self.gpus + 1e-6) + 1e-6)

    def calls(self, is_async: bool, of_rows: bool) -> int:
        """Returns how many calls each worker may have in flight."""
        pool = self.strategy if isinstance(self.strategy, ActorPoolStrategy) else None
        asked = (pool and pool.max_concurrent_calls_per_actor) or self.max_concurrency
        if is_async:
            return asked or (_ASYNC_ROWS if of_rows else _ASYNC_BATCHES)
        return (asked or 1) if pool and pool.enable_true_multi_threading else 1

    def lanes(self, is_async: bool, of_rows: bool) -> int:
        """Returns how many tasks each worker has at once. Async rows overlap within one too."""
        most = _MOST_ROW_LANES if is_async and of_rows else _MOST_LANES
        return min(self.calls(is_async, of_rows), most)

    def counts(self, cores: int, gpus: float = 0) -> tuple[int, int]:
        """Returns the workers to start with and the most to have, where 0 means one a core.

        `gpus` is how many the stage may grow into.
        """
        fitting = _MOST_WORKERS_PER_CORE * cores
        if self.cpus:
            fitting = min(fitting, int(cores / self.cpus))
        if self.gpus:
            fitting = min(fitting, self._fitting(gpus))
        fitting = max(fitting, 1)
        default = 0 if self.cpus == 1 and not self.gpus else fitting
        if isinstance(self.strategy, TaskPoolStrategy):
            return 0, self.strategy.size or default
        first, most = self.strategy.initial_size, self.strategy.max_size
        if most == float("inf") and first == 1:
            return first, default
        return first, max(first, int(min(most, fitting)))


def workers_for(
    function: str,
    is_class: bool,
    compute: Compute,
    concurrency: Concurrency,
    remote_args: dict[str, Any],
) -> Workers:
    for name in remote_args.keys() - HINTS - _NOT_IMPLEMENTED - _IMPLEMENTED:
        raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
    _checks.refuse(function, **{name: remote_args.get(name) or None for name in _NOT_IMPLEMENTED})
    gpus = _gpus.checked(remote_args.get("num_gpus") or 0, "num_gpus")
    calls = _checks.optional_count("max_concurrency", remote_args.get("max_concurrency"))
    cpus = remote_args.get("num_cpus") or (0 if gpus else 1)
    if not cpus >= 0:
        raise ValueError(f"num_cpus must not be negative, but is {cpus!r}")
    if compute in ("tasks", "actors"):
        compute = TaskPoolStrategy() if compute == "tasks" else ActorPoolStrategy()
    # concurrency= is the older way to say it, and gives way.
    strategy = _from_concurrency(is_class, concurrency) if compute is None else compute
    if not isinstance(strategy, TaskPoolStrategy | ActorPoolStrategy):
        raise ValueError(f"compute must be a TaskPoolStrategy or ActorPoolStrategy: {compute!r}")
    if is_class and isinstance(strategy, TaskPoolStrategy):
        raise ValueError("a class keeps state in its workers, so it needs an ActorPoolStrategy")
    retries = _retries.Retries.of(remote_args)
    return Workers(strategy, cpus, gpus, calls or None, retries, _resources(remote_args))


def _resources(remote_args: dict[str, Any]) -> tuple[tuple[str, float], ...]:
    asked = dict(remote_args.get("resources") or {})
    if kind := remote_args.get("accelerator_type"):
        asked[f"accelerator_type:{kind}"] = _TRACE
    return tuple((name, float(amount)) for name, amount in sorted(asked.items()) if amount > 0)


def _from_concurrency(
    is_class: bool, concurrency: Concurrency
) -> TaskPoolStrategy | ActorPoolStrategy:
    if not isinstance(concurrency, tuple):
        size = _checks.optional_count("concurrency", concurrency) or None
        return ActorPoolStrategy(size=size) if is_class else TaskPoolStrategy(size)
    if not is_class or len(concurrency) not in (2, 3):
        raise ValueError(
            "concurrency must be an integer or, for a class, (min, max) or (min, max, initial), "
            f"not {concurrency!r}"
        )
    least, most, initial = (*concurrency, None)[:3]
    return ActorPoolStrategy(min_size=least, max_size=most, initial_size=initial)
