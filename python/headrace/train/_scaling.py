"""How many workers train, and what each of them has."""

import dataclasses
import numbers

from headrace.runtime import _gpus, _options
from headrace.train._config import refuse


@dataclasses.dataclass
class ScalingConfig:
    """How many workers train, and what each has: `resources_per_worker={"CPU": n, "GPU": x}`.

    A worker's CPUs size its native thread pools. `use_gpu` gives each one GPU, or `x`, which may be
    a fraction. On one machine, workers start even if they ask for more than it has, and the
    fields that place them have no effect. On a cluster they wait for a placement group.

    >>> from headrace.train import ScalingConfig
    >>> ScalingConfig(num_workers=3, resources_per_worker={"CPU": 2}).total_resources
    {'CPU': 6}
    """

    trainer_resources: dict[str, float] | None = None
    num_workers: int = 1
    use_gpu: bool = False
    resources_per_worker: dict[str, float] | None = None
    placement_strategy: str = "PACK"
    accelerator_type: str | None = None
    label_selector: dict[str, str] | list[dict[str, str]] | None = None
    use_tpu: bool = False
    topology: str | None = None
    elastic_resize_monitor_interval_s: float = 60.0
    _max_cpu_fraction_per_node: float | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        refuse("ScalingConfig", use_tpu=self.use_tpu)
        if (self.resources_per_worker or {}).get("TPU"):
            raise NotImplementedError("Headrace does not implement resources_per_worker['TPU'].")
        gpus = _gpus.checked(self.num_gpus_per_worker, "resources_per_worker['GPU']")
        if bool(gpus) != bool(self.use_gpu):
            raise ValueError(
                f"use_gpu is {self.use_gpu}, but resources_per_worker['GPU'] is {gpus:g}."
            )
        workers: object = self.num_workers
        if isinstance(workers, tuple):
            raise NotImplementedError("Headrace does not implement a range for num_workers.")
        if not isinstance(workers, numbers.Integral) or int(workers) < 1:
            raise ValueError(f"num_workers must be an integer of at least 1, not {workers!r}.")
        _options.check_cpus(self.num_cpus_per_worker, "resources_per_worker['CPU']")

    @property
    def num_cpus_per_worker(self) -> float:
        """One, or none with `use_gpu`, unless `resources_per_worker` says otherwise."""
        return (self.resources_per_worker or {}).get("CPU", 0 if self.use_gpu else 1)

    @property
    def num_gpus_per_worker(self) -> float:
        """One with `use_gpu`, unless `resources_per_worker` says otherwise."""
        return (self.resources_per_worker or {}).get("GPU", 1 if self.use_gpu else 0)

    @property
    def total_resources(self) -> dict[str, float]:
        """What all the workers ask for together."""
        each = self._worker_resources()
        return {name: amount * self.num_workers for name, amount in each.items() if amount}

    def _worker_resources(self) -> dict[str, float]:
        each = {"CPU": self.num_cpus_per_worker, "GPU": self.num_gpus_per_worker}
        each |= self.resources_per_worker or {}
        return each
