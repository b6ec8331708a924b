"""Carries an exception to another process, with its type, attributes, causes and traceback.

Each part is pickled alone, so one that cannot travel costs only itself: an attribute becomes its
repr, and a class becomes a class of the same name on the nearest base that did arrive.
"""

import contextlib
import dataclasses
import functools
import pickle
import types
from collections.abc import Callable
from typing import Any

from headrace.exceptions import RayError, RayTaskError
from headrace.runtime import _pickling, _tracebacks

_LONGEST_REPR = 1000
# Headrace raises these on purpose. Any other with no frame but ours is a bug, and keeps its frames.
_DELIBERATE = (RayError, ValueError, TypeError, OSError, ImportError, NotImplementedError)


@dataclasses.dataclass
class _Part:
    data: bytes | None
    text: str
    """Stands in for a value that cannot be pickled or unpickled."""


@dataclasses.dataclass
class _Record:
    classes: list[_Part]
    """The exception's class, then its bases."""
    whole: _Part | None
    """The exception itself, if its class has its own way to be pickled."""
    args: list[_Part]
    attributes: dict[str, _Part]
    message: str
    notes: list[str]
    frames: list[_tracebacks.Frame]
    suppress_context: bool
    # These are indexes into the list of records, since a chain may have loops.
    members: list[int]
    cause: int | None
    context: int | None


def pack(error: BaseException, where: str) -> bytes:
    """Serialises any exception, with the note "Raised in {where}." unless `where` is empty."""
    errors, indexes = [error], {id(error): 0}

    def index_of(linked: BaseException) -> int:
        if id(linked) not in indexes:
            indexes[id(linked)] = len(errors)
            errors.append(linked)
        return indexes[id(linked)]

    records = [_record(each, index_of) for each in errors]  # `errors` grows on the way
    if where:
        records[0].notes.append(f"Raised in {where}.")
    return pickle.dumps(records)


def summary(error: BaseException) -> str:
    """Returns an exception's class and message, on one short line that can be encoded."""
    message = " ".join(_text(str, error)[:_LONGEST_REPR].split())
    line = f"{type(error).__name__}: {message}" if message else type(error).__name__
    return line.encode(errors="backslashreplace").decode()


def unpack(data: bytes, *, as_task_error: bool = False) -> BaseException:
    """Returns the exception that `pack` was given, ready to be raised.

    With `as_task_error` it is also a RayTaskError, if its class allows that.
    """
    records: list[_Record] = pickle.loads(data)
    errors: dict[int, BaseException] = {}
    for index in range(len(records)):
        _build(records, index, errors, as_task_error and index == 0)
    for index, record in enumerate(records):
        for name, link in (("__cause__", record.cause), ("__context__", record.context)):
            _set(errors[index], name, None if link is None else errors[link])
        _set(errors[index], "__suppress_context__", record.suppress_context)
        _set(errors[index], "__traceback__", _tracebacks.rebuild(record.frames))
    return errors[0]


def _record(error: BaseException, index_of: Callable[[BaseException], int]) -> _Record:
    kind: type[BaseException] = vars(type(error)).get("_own_class", type(error))
    base = _builtin_base(kind)
    frames = _tracebacks.describe(error.__traceback__)
    if isinstance(error, _DELIBERATE) or not all(frame.is_ours for frame in frames):
        frames = [frame for frame in frames if not frame.is_ours]
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    reduced: Any = base.__reduce__(error)  # `args` lacks, for one, an OSError's file name
    attributes = {**_slots(error), **(reduced[2] if len(reduced) > 2 else {})}
    notes = attributes.pop("__notes__", None)
    pickles_itself = kind.__reduce__ is not base.__reduce__ and kind is type(error)
    return _Record(
        classes=[
            _Part(_dumps(c), c.__name__) for c in kind.__mro__ if issubclass(c, BaseException)
        ],
        whole=_part(error) if pickles_itself and not members else None,
        args=[_part(arg) for arg in (reduced[1][:1] if members else reduced[1])],
        attributes={name: _part(value) for name, value in attributes.items()},
        message=_text(str, error),
        notes=[_text(str, note) for note in notes] if isinstance(notes, list | tuple) else [],
        frames=frames,
        suppress_context=error.__suppress_context__,
        members=[index_of(member) for member in members],
        cause=None if error.__cause__ is None else index_of(error.__cause__),
        context=None if error.__context__ is None else index_of(error.__context__),
    )


def _slots(error: BaseException) -> dict[str, Any]:
    """Returns the attributes that classes other than the built-in ones keep outside `__dict__`."""
    return {
        name: getattr(error, name)
        for kind in type(error).__mro__
        if kind.__module__ != "builtins"
        for name, member in vars(kind).items()
        if isinstance(member, types.MemberDescriptorType) and hasattr(error, name)
    }


def _part(value: Any) -> _Part:
    return _Part(_dumps(value), _text(repr, value)[:_LONGEST_REPR])


def _dumps(value: Any) -> bytes | None:
    try:
        return _pickling.to_bytes(value)
    except Exception:
        return None


def _text(convert: Callable[[Any], str], value: Any) -> str:
    try:
        return convert(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def _build(
    records: list[_Record], index: int, errors: dict[int, BaseException], as_task_error: bool
) -> BaseException:
    if index in errors:
        return errors[index]
    record = records[index]
    lost: list[_Part] = []

    def load(part: _Part) -> Any:
        with contextlib.suppress(Exception):
            if part.data is not None:
                return pickle.loads(part.data)
        lost.append(part)
        return part.text

    args = [load(arg) for arg in record.args]
    if record.members:
        args.append([_build(records, member, errors, False) for member in record.members])
    error = None if record.whole is None else load(record.whole)
    if not isinstance(error, BaseException):
        error = _instantiate(record.classes, load, args, as_task_error)
    elif as_task_error:
        kind: Any = type(error)
        _set(error, "__class__", _task_error_class(kind))  # a native class's instance declines
    for name, part in record.attributes.items():
        _set(error, name, load(part))
    changed = bool(lost) and _text(str, error) != record.message
    if notes := [record.message] * changed + record.notes:
        _set(error, "__notes__", notes)
    errors[index] = error
    return error


def _instantiate(
    classes: list[_Part], load: Callable[[_Part], Any], args: list[Any], as_task_error: bool
) -> BaseException:
    """Skips the class's own `__init__`, whose parameters need not be the exception's `args`."""
    for part in classes:
        with contextlib.suppress(Exception):
            kind = load(part)
            if part is not classes[0]:
                kind = type(classes[0].text, (kind,), {"__module__": "__main__"})
            base = _builtin_base(kind)
            error = base.__new__(_task_error_class(kind) if as_task_error else kind, *args)
            base.__init__(error, *args)
            return error
    return Exception(*args)


def _builtin_base(kind: type[BaseException]) -> type[BaseException]:
    """Returns the built-in class that holds the exception's native fields, such as `errno`."""
    bases = [c for c in kind.__mro__ if c.__module__ == "builtins" and issubclass(c, BaseException)]
    return max(bases, key=lambda base: base.__basicsize__)


def _set(error: BaseException, name: str, value: Any) -> None:
    with contextlib.suppress(AttributeError, TypeError):
        BaseException.__setattr__(error, name, value)  # also reaches a frozen dataclass


@functools.lru_cache(maxsize=256)
def _task_error_class(kind: type[BaseException]) -> type[BaseException]:
    if issubclass(kind, RayError) or not issubclass(kind, Exception):
        return kind
    members = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__reduce__": lambda self: (_unpack_task_error, (pack(self, ""),)),
        "_own_class": kind,
    }
    try:
        return type(kind.__name__, (kind, RayTaskError), members)
    except Exception:  # the class refuses subclasses
        return kind


def _unpack_task_error(data: bytes) -> BaseException:
    return unpack(data, as_task_error=True)
