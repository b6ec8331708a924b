"""Makes `ray` and each of its modules another name for Headrace's module."""

import importlib
import importlib.machinery
import os
import sys
import types

import headrace
from headrace._missing import lacks, missing

SEARCH_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_search_path")
SEARCH_PATH_ENDING = os.path.join("headrace", "compat", "_search_path")

# Modules of Ray's whose public names Headrace keeps in another.
_OTHER_HOMES = {
    "ray.air.result": "headrace.train",
    "ray.train.base_trainer": "headrace.train",
    "ray.train.context": "headrace.train",
    "ray.train.trainer": "headrace.train",
    "ray.train.v2": "headrace.train",
    "ray.train.v2.api": "headrace.train",
    "ray.train.v2.api.config": "headrace.train",
    "ray.train.v2.api.context": "headrace.train",
    "ray.train.v2.api.data_parallel_trainer": "headrace.train.data_parallel_trainer",
    "ray.train.v2.api.exceptions": "headrace.train",
    "ray.train.v2.api.result": "headrace.train",
}


def install() -> None:
    """Maps the names in this process, and in the children that take over its `sys.path`."""
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
    if SEARCH_PATH not in sys.path:
        sys.path.insert(0, SEARCH_PATH)


def _our_name(ray_name: str) -> str:
    if ray_name in _OTHER_HOMES:
        return _OTHER_HOMES[ray_name]
    _, *parts = ray_name.split(".")
    if parts:
        parts[0] = headrace._MODULES.get(parts[0], parts[0])
    return ".".join(["headrace", *parts])


def _exists(name: str) -> bool:
    parent = name.rpartition(".")[0]
    if name in sys.modules or not parent:
        return True
    if not _exists(parent):
        return False
    folders = getattr(importlib.import_module(parent), "__path__", [])
    return importlib.machinery.PathFinder.find_spec(name, folders) is not None


class Finder:
    """The finder and the loader of every `ray` module."""

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "ray":
            return None
        if _exists(_our_name(name)):
            return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]
        asker: types.FrameType | None = sys._getframe(1)
        while asker is not None and asker.f_globals["__name__"].startswith("headrace.compat."):
            asker = asker.f_back
        asker = asker and asker.f_back
        if asker is not None and asker.f_code.co_name == "find_spec":
            return None  # importlib.util.find_spec only asks whether the module is there
        raise ModuleNotFoundError(lacks(name), name=name)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: types.ModuleType) -> None:
        name = placeholder.__name__
        module = importlib.import_module(_our_name(name))

        def refuse(attribute: str) -> object:
            raise missing(name, attribute)

        vars(module).setdefault("__getattr__", refuse)
        sys.modules[name] = module  # the import system returns whatever it finds here
