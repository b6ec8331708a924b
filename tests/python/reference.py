"""Writes docs/python.md from the signatures and docstrings of the installed package."""

import dataclasses
import enum
import functools
import importlib
import inspect
import pathlib
import re
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

PAGE = pathlib.Path(__file__).parents[2] / "docs/python.md"

INTRODUCTION = """\
# Python reference

`help()` on a name gives its whole docstring, often with an example. In a signature, a bare `name=`
defaults to None. [A script](../tests/python/reference.py) writes this page from the package.

The package is typed, so mypy checks your calls. It ignores a class's decorator, so make an actor
with `headrace.remote(Counter)`.
"""

# A name that several of these export is listed under the first.
MODULES = """
    headrace headrace.exceptions headrace.actor headrace.remote_function headrace.runtime_context
    headrace.runtime_env headrace.util.annotations headrace.util.scheduling_strategies
    headrace.data headrace.data.aggregate headrace.data.block headrace.data.collate_fn
    headrace.data.context headrace.data.datasource headrace.data.datasource.partitioning
    headrace.data.datatype headrace.data.exceptions headrace.data.expressions
    headrace.data.extensions headrace.data.grouped_data headrace.data.preprocessor
    headrace.data.preprocessors
    headrace.train headrace.train.backend headrace.train.collective
    headrace.train.data_parallel_trainer headrace.train.error headrace.train.lightgbm
    headrace.train.torch headrace.train.xgboost headrace.air headrace.air.util.check_ingest
"""
WITH_MEMBERS = """
    ActorClass Checkpoint DataContext DataIterator DataParallelTrainer DataType Dataset Datasink
    Datasource Expr GroupedData LightGBMTrainer MaterializedDataset Preprocessor RemoteFunction
    Result RuntimeContext TrainContext XGBoostTrainer
"""
# Headrace makes these, so their constructors are not shown.
NOT_BUILT = """
    ActorClass ActorHandle ActorMethod ActorProxy DataIterator Dataset DatasetIterator Expr
    GroupedData MaterializedDataset ObjectRef RemoteFunction Result RuntimeContext TrainContext
"""


def is_ours(thing: Any) -> bool:
    is_code = inspect.isclass(thing) or inspect.isfunction(thing)
    return is_code and thing.__module__.startswith("headrace")


def public_names(module: ModuleType) -> dict[str, Any]:
    """Returns its functions and classes: those of `__all__`, or else those that it defines."""
    own = [
        name for name, x in vars(module).items() if is_ours(x) and x.__module__ == module.__name__
    ]
    names = sorted(name for name in vars(module).get("__all__", own) if not name.startswith("_"))
    return {name: getattr(module, name) for name in names if is_ours(getattr(module, name))}


def members(kind: type) -> dict[str, Any]:
    """Returns its methods and properties, but not those of a base that has a section too."""
    found: dict[str, Any] = {}
    for base in filter(is_ours, kind.__mro__):
        if base is not kind and base.__name__ in WITH_MEMBERS.split():
            break
        for name, member in vars(base).items():
            if isinstance(member, property | functools.cached_property):
                found.setdefault(name, member)
            elif inspect.isroutine(member):
                found.setdefault(name, getattr(kind, name))
    return {name: found[name] for name in sorted(found) if not name.startswith("_")}


def parameter_words(function: Any) -> Iterator[str]:
    has_star = False
    for name, parameter in inspect.signature(function).parameters.items():
        default = parameter.default
        if name == "self" or name.startswith("_"):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and not has_star:
            has_star = True
            yield "*"
        if parameter.kind is parameter.VAR_POSITIONAL:
            has_star = True
            yield f"*{name}"
        elif parameter.kind is parameter.VAR_KEYWORD:
            yield f"**{name}"
        elif default is parameter.empty:
            yield name
        elif default is None:
            yield f"{name}="
        elif type(default) in (bool, int, float, str):
            yield f"{name}={default!r}".replace("'", '"')
        else:
            yield f"{name}=..."


def signature(name: str, thing: Any) -> str:
    if inspect.isclass(thing):
        is_built = is_ours(thing.__init__) or dataclasses.is_dataclass(thing)
        if (
            not is_built
            or issubclass(thing, BaseException | enum.Enum)
            or name in NOT_BUILT.split()
        ):
            return name
    elif not inspect.isroutine(thing):
        return name
    return f"{name}({', '.join(parameter_words(thing))})"


def first_sentence(thing: Any) -> str:
    text = " ".join(inspect.cleandoc(thing.__doc__ or "").partition("\n\n")[0].split())
    if text.startswith(
        (">>>", f"{getattr(thing, '__name__', '')}(")
    ):  # the latter is a dataclass's
        return ""
    return re.split(r"(?<=\.) (?=[A-Z`\"])", text)[0].removesuffix(".").replace("|", r"\|")


def table(things: dict[str, Any]) -> str:
    """What has no docstring shares a line below it."""
    rows, others = [], []
    for name, thing in things.items():
        if sentence := first_sentence(thing):
            rows.append(f"| `{signature(name, thing)}` | {sentence} |\n")
        else:
            others.append(f"`{signature(name, thing)}`")
    parts = ["| Name | What it is or does |\n|---|---|\n" + "".join(rows)] if rows else []
    if others:
        parts.append(f"{'Also: ' if rows else ''}{', '.join(others)}.\n")
    return "\n".join(parts)


def sections(modules: Iterable[str]) -> Iterator[str]:
    listed: set[tuple[str, Any]] = set()
    for path in modules:
        things = public_names(importlib.import_module(path))
        things = {name: thing for name, thing in things.items() if (name, thing) not in listed}
        listed.update(things.items())
        if things:
            yield f"## `{path}`\n\n{table(things)}"
        classes = {name: thing for name, thing in things.items() if name in WITH_MEMBERS.split()}
        if path == "headrace.data":
            classes["What `stats()` returns"] = importlib.import_module(f"{path}._stats").Stats
        for name, kind in classes.items():
            yield f"### {f'`{name}`' if name.isidentifier() else name}\n\n{table(members(kind))}"


def render(modules: Iterable[str]) -> str:
    return "\n".join([INTRODUCTION, *sections(modules)])


if __name__ == "__main__":
    PAGE.write_text(render(MODULES.split()))
