"""A folder for the temporary files that need names. It goes with the job, however that ends."""

import contextlib
import glob
import os
import shutil
import tempfile
from typing import Any

from headrace.runtime import _membership

VARIABLE = "_HEADRACE_SCRATCH"
"""Tells the template of the folder. It outlives a killed driver, and so can remove it."""

_LONGEST_FOR_SOCKETS = 80  # the path of a socket has 107 bytes at most

_path: str | None = None  # a child has it from the template


def choose(parent: str) -> str:
    """Returns the folder's path. It is made only when it is first needed."""
    global _path
    fresh = os.path.join(parent, f"headrace-{os.urandom(12).hex()}")
    _path = of_node() if _membership.is_connected() else fresh
    return _path


def of_node() -> str:
    """On a cluster, a worker of Ray's works out the folder that its node's template removes."""
    from headrace.cluster._ray import ray

    parent = os.environ.get(_membership.SPILL) or tempfile.gettempdir()
    node = ray.get_runtime_context().get_node_id()
    return os.path.join(parent, f"headrace-{os.environ[_membership.JOB]}{node[:8]}")


def adopt(path: str) -> None:
    """Gives `multiprocessing`, as under a DataLoader, names that `remove` finds, in children too.

    It cleans up only after a process that exits by itself, and workers are killed.
    """
    import multiprocessing

    global _path
    _path = path
    settings = vars(multiprocessing.current_process())["_config"]
    settings["semprefix"] = f"/{os.path.basename(_path)}"
    if len(os.fsencode(_path)) <= _LONGEST_FOR_SOCKETS:
        settings["tempdir"] = _MadeOnUse()


class _MadeOnUse:
    def __fspath__(self) -> str:
        return folder()

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (folder(),)


def folder() -> str:
    """For any process of a running job."""
    assert _path is not None
    os.makedirs(_path, mode=0o700, exist_ok=True)
    return _path


def temporary_folder(prefix: str) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=prefix, dir=folder())


def remove() -> None:
    """To be called when the job's processes are gone."""
    if _path is not None:
        shutil.rmtree(_path, ignore_errors=True)
        for semaphore in glob.glob(f"/dev/shm/sem.{os.path.basename(_path)}-*"):
            with contextlib.suppress(OSError):
                os.unlink(semaphore)
