"""Which GPUs the job has, and which this process was given. Nothing here loads CUDA."""

import glob
import math
import numbers
import os
from collections.abc import Sequence
from typing import Any

from headrace.runtime import _membership

VARIABLE = "CUDA_VISIBLE_DEVICES"

# A container has only its own devices in /dev, but the driver may list all the host's. Outside one,
# /dev has none until the first program has used them.
_DRIVER_FILES = ("/dev/nvidia[0-9]*", "/proc/driver/nvidia/gpus/*")
# Workers take this value from the template, which has the variables that the job began with.
_job_named_them = VARIABLE in os.environ
_assigned: tuple[str, ...] = ()


def find(count: int | None) -> list[str]:
    """Returns the devices of a new job: `count` of them on trust, or else all that there are."""
    if count is not None and (not isinstance(count, numbers.Real) or count < 0 or count % 1):
        raise ValueError(f"num_gpus must be a whole number of at least 0, not {count!r}.")
    named = visible()
    if count is None:
        present = next(filter(None, (len(glob.glob(files)) for files in _DRIVER_FILES)), 0)
        if named is None or not present:
            return [str(index) for index in range(present)]
        return [name for name in named if not name.isdecimal() or int(name) < present]
    if named is not None and count > len(named):
        raise ValueError(f"num_gpus is {count}, but {VARIABLE} is {os.environ[VARIABLE]!r}.")
    return [str(index) if named is None else named[index] for index in range(int(count))]


def visible() -> list[str] | None:
    """Reads the variable as CUDA does, up to the first entry that names no device."""
    if VARIABLE not in os.environ:
        return None
    names = []
    for name in map(str.strip, os.environ[VARIABLE].split(",")):
        if not name.isdecimal() and not name.startswith(("GPU-", "MIG-")):
            break
        names.append(name)
    return list(dict.fromkeys(names))


def checked(amount: Any, name: str) -> float:
    """Returns what one worker asks for."""
    if not isinstance(amount, numbers.Real) or not 0 <= float(amount) < math.inf:
        raise ValueError(f"{name} must be a number of at least 0, not {amount!r}.")
    if float(amount) > 1 and amount % 1:
        raise ValueError(f"{name} must be a fraction of one GPU or a whole number, not {amount!r}.")
    return float(amount)


def require(present: int, asker: str) -> None:
    if not present:
        raise ValueError(
            f"{asker} asks for a GPU (by num_gpus or use_gpu), but this job has none. Check the "
            f"NVIDIA driver and {VARIABLE}, or give the number to init(num_gpus=)."
        )


def adopt(devices: Sequence[str]) -> None:
    """Makes these the GPUs of this process. One that is given none keeps its variable as it is."""
    global _assigned
    _assigned = tuple(devices)
    if devices:
        os.environ[VARIABLE] = ",".join(devices)


def assigned() -> list[str]:
    return list(_assigned)


@_membership.rays_on_a_cluster
def get_gpu_ids() -> list[int] | list[str]:
    """Returns the GPUs that were given to this task, actor, training worker or UDF.

    They are strings from `CUDA_VISIBLE_DEVICES` if the job began with it set, and else integers.

    >>> import headrace
    >>> headrace.get_gpu_ids()
    []
    """
    return own_ids()


def own_ids() -> list[int] | list[str]:
    return assigned() if _job_named_them else [int(name) for name in _assigned]
