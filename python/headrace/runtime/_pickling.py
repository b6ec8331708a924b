"""Pickling that keeps handles to shared things alive while their bytes are on the way."""

import collections
import contextvars
import io
import marshal
import pickle
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import cloudpickle

from headrace.runtime import _membership

_BufferCallback = Callable[[pickle.PickleBuffer], bool] | None

_held: contextvars.ContextVar[list[object] | None] = contextvars.ContextVar("held", default=None)


def _reduce_code(code: types.CodeType) -> tuple[Any, ...]:
    return marshal.loads, (marshal.dumps(code),)  # a job's processes run the same interpreter


_reducers: dict[type, Any] = {types.CodeType: _reduce_code}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    dispatch_table: ClassVar[Mapping[type, Any]] = collections.ChainMap(
        _reducers, *cloudpickle.Pickler.dispatch_table.maps
    )


def to_bytes(value: Any, buffer_callback: _BufferCallback = None) -> bytes:
    """Like `cloudpickle.dumps`, but code keeps its file name, which tracebacks need."""
    # A child that multiprocessing has spawned knows the script by a name that no worker does.
    if (main := sys.modules["__main__"]).__name__ == "__mp_main__":
        cloudpickle.register_pickle_by_value(main)
    if _membership.RAY_CORE in sys.modules and len(_reducers) == 1:
        from headrace.cluster import _references

        _reducers.update(dict.fromkeys(_references.KINDS, _references.reduce))
    file = io.BytesIO()
    _Pickler(file, protocol=5, buffer_callback=buffer_callback).dump(value)
    return file.getvalue()


def dumps(value: Any, buffer_callback: _BufferCallback = None) -> tuple[bytes, list[object]]:
    """Returns the pickle and the handles in it, which must outlive the pickle's last use."""
    held: list[object] = []
    token = _held.set(held)
    try:
        return to_bytes(value, buffer_callback), held
    finally:
        _held.reset(token)


def hold(handle: object) -> bool:
    """Called by a handle's `__reduce__`, to be kept alive by the caller of `dumps`.

    Returns False in anyone else's pickle, where nobody knows how long the bytes will live: the
    handle must then keep what it names until the job ends.
    """
    held = _held.get()
    if held is not None:
        held.append(handle)
    return held is not None
