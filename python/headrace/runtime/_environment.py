"""What a child process takes over from the process that asks for it."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterable, Iterator, Mapping

from headrace.runtime import _membership

# Not torch, which takes seconds: those who know that their workers need it ask for it.
_WORTH_PRELOADING = ("pandas", "xgboost", "lightgbm")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# On a cluster a UDF's worker keeps its node's values of these.
_MACHINES_OWN = (_membership.NODE, "CUDA_VISIBLE_DEVICES", "HOME", "HOSTNAME", "TMPDIR")
_FIRST_PATH = tuple(sys.path)
_pool_threads = 1  # the template's setting, which every child starts with


@dataclasses.dataclass(frozen=True)
class Environment:
    variables: dict[str, str]
    folder: str
    path: list[str]
    preload: tuple[str, ...]
    """Modules for the template to import before it forks."""

    @classmethod
    def capture(
        cls, variables: Mapping[str, str] | None = None, preload: Iterable[str] = ()
    ) -> "Environment":
        """Describes this process, with further variables and modules."""
        try:
            folder = os.getcwd()
        except FileNotFoundError:
            folder = "/"
        imported = [name for name in _WORTH_PRELOADING if name in sys.modules]
        variables = {**os.environ, **_from_ray(), **(variables or {})}
        return cls(variables, folder, list(sys.path), (*imported, *preload))

    def search_path(self) -> list[str]:
        """Another node may keep its packages, and the job's `working_dir`, in other folders."""
        if _membership.NODE not in os.environ:
            return self.path
        return list(dict.fromkeys([*self.path, *_FIRST_PATH]))

    def apply(self, threads: int) -> None:
        """Takes the environment on, with native pools of `threads` unless it sets their size."""
        wanted = dict.fromkeys(
            THREAD_VARIABLES, self.variables.get("OMP_NUM_THREADS", f"{threads}")
        )
        wanted |= self.variables
        on_node = _membership.NODE in os.environ
        if on_node:
            wanted = {name: value for name, value in wanted.items() if name not in _MACHINES_OWN}
            wanted |= {name: os.environ[name] for name in _MACHINES_OWN if name in os.environ}
        for name in os.environ.keys() - wanted.keys():
            del os.environ[name]
        os.environ.update({k: v for k, v in wanted.items() if os.environ.get(k) != v})
        with contextlib.suppress(FileNotFoundError):
            os.chdir(self.folder)
        sys.path[:] = self.search_path()
        if on_node:
            from headrace.compat import _cluster_names

            _cluster_names.install()
        asked = wanted["OMP_NUM_THREADS"]
        _resize_thread_pools(max(1, int(asked)) if asked.isdecimal() else threads)


def _from_ray() -> dict[str, str]:
    """Returns the variables that Ray would give a worker, and those that lead a UDF to Ray."""
    if _membership.JOB not in os.environ or _membership.RAY_CORE not in sys.modules:
        return {}
    from headrace.cluster import _guest

    return _guest.variables()


def set_variables(variables: Mapping[str, str | None]) -> None:
    """None removes a variable."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def variables_set(variables: Mapping[str, str | None]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    try:
        set_variables(variables)
        yield
    finally:
        set_variables(before)


def _resize_thread_pools(threads: int) -> None:
    """Reaches the libraries that were loaded before the variables were set."""
    global _pool_threads
    if threads != _pool_threads:
        import pyarrow
        import threadpoolctl

        threadpoolctl.threadpool_limits(threads)
        pyarrow.set_cpu_count(threads)
        if torch := sys.modules.get("torch"):  # it would go back to the number that it first saw
            torch.set_num_threads(threads)
        _pool_threads = threads


def enter_thread() -> None:
    """Gives a new thread the process's pool sizes, since OpenMP keeps one for each thread."""
    if _pool_threads != 1:
        import threadpoolctl

        threadpoolctl.threadpool_limits(_pool_threads, user_api="openmp")
