"""Describes a plan in plain data, so that a saved position can tell whether it still fits.

Users keep these descriptions. A later release may add keys, since only those that both sides have
are compared, but must not change what a key's value is made of.
"""

import dataclasses
import datetime
import functools
import hashlib
import inspect
import itertools
import json
import numbers
import os
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from headrace.data._file_origins import WholeFiles
from headrace.data._origins import FileSource, Provenance, Seed, Source
from headrace.data._plan import Apply, Derived, Plan
from headrace.data._recipes import Recipe
from headrace.data._stored import Stored

_FILE_GROUPS = 16
_LONGEST_SHOWN = 60
_CODE = "code in Python {}.{}".format(*sys.version_info)
# These change no row or block, or are described apart.
_NO_SETTINGS = {"name", "title", "workers", "files"}
_USERS_NAMES = {"parts": "override_num_blocks"}
_CALL_COLUMN = "udf [0-9a-f]{32}"
"""The name of a column that a function in an expression makes, which is new in each run."""
_ZERO_FOR_NOW = "0 (the default)"
"""A saved setting that any other may follow."""


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    description: dict[str, Any]
    """What is saved. It can be written as JSON."""
    file_names: list[list[str]]
    """For each source, what to call each group of its files."""

    @classmethod
    def of(cls, plan: Plan) -> "Fingerprint":
        sources = [source for source in _sources(plan) if source.paths]
        names = [list(map(_group_name, _groups(source.paths))) for source in sources]
        return cls({"steps": list(_steps(plan)), "files": list(map(_files, sources))}, names)

    def difference(self, saved: dict[str, Any]) -> str | None:
        """Says what has changed since a description was saved, if anything has."""
        now = self.description
        old_names, new_names = (
            "->".join(step["name"] for step in of["steps"]) for of in (saved, now)
        )
        if old_names != new_names:
            return f"the pipeline was {old_names}, and is now {new_names}"
        files = zip(saved.get("files", ()), now["files"], self.file_names, strict=False)
        changes = itertools.chain(
            itertools.starmap(_changed_files, files),
            map(_changed_step, saved["steps"], now["steps"]),
        )
        return next(filter(None, changes), None)


def _changed_step(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    for key in sorted(old.keys() & new.keys()):
        if old[key] in (new[key], _ZERO_FOR_NOW):
            continue
        if old[key].startswith("#") or new[key].startswith("#"):
            return f"{old['name']} differs in its {key}"
        return f"{old['name']} had {key} {old[key]}, and now has {new[key]}"
    return None


def digest(value: object) -> str:
    text = value if isinstance(value, bytes) else ascii(value).encode()
    return "#" + hashlib.blake2s(text, digest_size=4).hexdigest()


def checksum(record: Mapping[str, Any]) -> str:
    """By this a saved state or a write's log is known to be whole."""
    return digest(json.dumps(record, sort_keys=True))


def _sources(plan: Plan) -> Iterator[Provenance]:
    for each in plan.inputs:
        yield from _sources(each)
    readers = [step.reads for step in plan.steps if isinstance(step, Apply) and step.reads]
    yield from readers
    if isinstance(plan.origin, FileSource) and not readers:
        yield Provenance.of(plan.origin.files)


def _steps(plan: Plan, is_mixed: bool = False) -> Iterator[dict[str, Any]]:
    """`is_mixed` says that a later step's order depends on where this plan's blocks end."""
    origin = plan.origin
    mixes = isinstance(origin, Derived) and origin.recipe.kind in ("ShuffleStream", "ShuffleBlocks")
    for each in plan.inputs:
        yield from _steps(each, is_mixed or mixes)
    settings: dict[str, Any]
    if isinstance(origin, Derived):
        settings = {"inputs": len(origin.inputs), "arguments": origin.recipe}
        if origin.recipe.kind == "ShuffleStream":
            settings["input with concurrency"] = list(map(_concurrency, origin.inputs))
    elif isinstance(origin, Stored):
        settings = {"rows": origin.rows, "data": digest(origin.content), "shuffle": origin.shuffle}
    else:
        settings = _fields(origin)
        if isinstance(origin, FileSource):
            settings["shuffle"] = origin.files.shuffle
            settings["columns from paths"] = origin.files.listing.label_names
    if isinstance(origin, WholeFiles) and (origin.expansion > 1 or origin.row_bytes):
        # If errors are tolerated, each file to decode is a block. Otherwise a task is one, and its
        # start can be found either way, unless its files are compressed.
        off = "0" if is_mixed or origin.codec else _ZERO_FOR_NOW
        settings["max_errored_blocks"] = "not 0" if plan.context.max_errored_blocks else off
    yield _step(origin.name, {**settings, "target_max_block_size": plan.context._block_bytes})
    for step in plan.steps:
        yield _step(step.name, _function(step) if isinstance(step, Apply) else _fields(step))


def _concurrency(plan: Plan) -> str:
    """A streaming shuffle may read tasks side by side only by default, and that sets its order.

    This follows `lanes_for` in src/plan/planner.cc. It does not ask the planner, since saved states
    hold these three words.
    """
    functions = [step for step in plan.steps if isinstance(step, Apply)]
    if not isinstance(plan.origin, Source) or any(step.batch_rows for step in functions):
        return "any"
    is_chosen = any(step.stateful or step.workers.counts(1)[1] for step in functions)
    return "chosen" if is_chosen else "default"


def _step(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": name} | {key: shown(value) for key, value in settings.items()}


def _fields(item: Any) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(item) if field.name not in _NO_SETTINGS]
    fields = {_USERS_NAMES.get(name, name): getattr(item, name) for name in names}
    if "invalid_row_handler" in fields.get("settings", ()):  # its pickle has the script's path
        fields["settings"] = fields["settings"] | {"invalid_row_handler": True}
    return fields


def shown(value: object) -> str:
    """Returns a setting as text, or if that is long, as a digest."""
    text = _text(value)
    return text if len(text) <= _LONGEST_SHOWN and not isinstance(value, bytes) else digest(text)


def _text(value: object) -> str:
    if isinstance(value, Seed):
        return f"seed {value.value}" + (" by epoch" if value.reseeds else "")
    if isinstance(value, Recipe):
        return value.kind + _text(value.arguments)
    if isinstance(value, Mapping):
        return _text(sorted(f"{key}: {_text(item)}" for key, item in value.items()))
    if isinstance(value, set | frozenset):
        return _text(sorted(map(_text, value)))
    if isinstance(value, list | tuple):
        return "(" + ", ".join(map(_text, value)) + ")"
    if isinstance(value, bytes):
        return digest(re.sub(_CALL_COLUMN.encode(), b"udf", value))
    if isinstance(value, str):
        return re.sub(_CALL_COLUMN, "udf", value)
    if isinstance(value, types.CodeType):
        return _text([value.co_code, value.co_names, value.co_consts])
    if value is None or isinstance(value, numbers.Number | datetime.date):
        return str(value)
    return type(value).__name__


def _function(step: Apply) -> dict[str, Any]:
    """Strings are left out, and so is all that the function captures: a rerun has its own paths."""
    udf = step.udf
    fn = udf.fn if step.wrapped is None else step.wrapped
    given = [*udf.fn_args, *udf.fn_constructor_args]
    named = {**udf.fn_kwargs, **udf.fn_constructor_kwargs}
    while isinstance(fn, functools.partial):
        given, named, fn = [*fn.args, *given], {**fn.keywords, **named}, fn.func
    by_place = [value for value in given if isinstance(value, numbers.Real)]
    by_name = {name: value for name, value in named.items() if isinstance(value, numbers.Real)}
    settings: dict[str, Any] = {
        "batch_size": step.batch_rows or None,
        "arguments": [by_place, by_name],
        **(step.reads.settings if step.reads else {}),
    }
    if code := _code_of(fn):
        settings[_CODE] = digest(_text(code))
    return settings


def _code_of(fn: Callable[..., Any]) -> types.CodeType | None:
    fn = _unwrapped(fn)
    if not hasattr(fn, "__code__"):
        fn = _unwrapped((fn if isinstance(fn, type) else type(fn)).__call__)
    # Headrace's own functions change from release to release.
    is_ours = (getattr(fn, "__module__", None) or "").partition(".")[0] == "headrace"
    code = getattr(fn, "__code__", None)
    return code if isinstance(code, types.CodeType) and not is_ours else None


def _unwrapped(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Looks through decorators, whose code is the same for every function."""
    try:
        inner: Callable[..., Any] = inspect.unwrap(fn)
    except ValueError:  # an object that has every attribute
        return fn
    return inner if callable(inner) else fn


def _relative_paths(paths: Sequence[str]) -> list[str]:
    folder = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071
    return [path[folder:] for path in paths]


def _groups(items: Sequence[Any]) -> list[Sequence[Any]]:
    count = min(len(items), _FILE_GROUPS)
    return [items[len(items) * at // count : len(items) * (at + 1) // count] for at in range(count)]


def _files(source: Provenance) -> dict[str, Any]:
    groups = _groups(list(zip(_relative_paths(source.paths), source.stamps, strict=True)))
    return {"count": len(source.paths), "digests": "".join(map(digest, groups))}


def _group_name(paths: Sequence[str]) -> str:
    return (
        f"one of the files from {paths[0]} to {paths[-1]}" if paths[1:] else f"the file {paths[0]}"
    )


def _changed_files(old: dict[str, Any], new: dict[str, Any], names: list[str]) -> str | None:
    if old["count"] != new["count"]:
        return f"it read {old['count']} files, and there are now {new['count']}"
    digests = (files["digests"].split("#")[1:] for files in (old, new))
    for name, was, now in zip(names, *digests, strict=True):
        if was != now:
            return f"{name} has another name, size or time of change"
    return None
