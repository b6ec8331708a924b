"""Real Ray, with `ray.data`, `ray.train` and `ray.air` as other names for Headrace's modules."""

import functools
import importlib
import importlib.machinery
import os
import sys
import types
from typing import Any

from headrace.compat import _ray_names
from headrace.runtime import _gpus, _membership

_LIBRARIES = ("air", "data", "train")


def install() -> None:
    """Adapts Ray now, or when it is imported. Only `headrace run --cluster` maps any names."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        if _membership.RAY_CORE in sys.modules:
            _adapt(sys.modules["ray"])
    if _membership.MAPPED in os.environ and _ray_names.SEARCH_PATH not in sys.path:
        sys.path.insert(0, _ray_names.SEARCH_PATH)


def _is_mapped(name: str) -> bool:
    top, _, rest = name.partition(".")
    return (
        top == "ray" and rest.partition(".")[0] in _LIBRARIES and _membership.MAPPED in os.environ
    )


def _adapt(ray: types.ModuleType) -> None:
    rays_own = vars(ray)["__getattr__"]

    def attribute(name: str) -> Any:
        full_name = f"ray.{name}"
        return importlib.import_module(full_name) if _is_mapped(full_name) else rays_own(name)

    @functools.wraps(ray.init)
    def init(address: str | None = None, **arguments: Any) -> Any:
        from headrace.cluster import _connect

        return _connect.init(address, arguments)

    vars(ray)["__getattr__"] = attribute
    vars(ray)["init"] = init  # which Ray also calls at its first use
    if _membership.NODE in os.environ:
        vars(ray)["get_gpu_ids"] = _gpus.own_ids  # a UDF's worker has them from the engine


class _Finder(_ray_names.Finder):
    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if _is_mapped(name):
            return super().find_spec(name, path, target)
        if name != "ray":
            return None
        folders = [each for each in sys.path if not each.endswith(_ray_names.SEARCH_PATH_ENDING)]
        spec = importlib.machinery.PathFinder.find_spec(name, folders)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(_membership.NO_RAY, name=name)
        spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        super().exec_module(module)
        _adapt(module)
