"""References to values, and `put`, `get` and `wait`."""

import contextlib
import threading
import time
from collections.abc import Generator, Sequence
from typing import Any, Generic, TypeVar, overload

from headrace.exceptions import EngineError, GetTimeoutError
from headrace.runtime import _client, _membership, _notices, _pickling, _values
from headrace.runtime._client import Client, Request
from headrace.runtime._protocol import Contents, new_id

T = TypeVar("T")
_ELSEWHERE: Any = object()


class ObjectRef(Generic[T]):
    """Names a value that may not be ready yet, and keeps it alive in any process of the job.

    `put` and `.remote()` make references. `get` or `await` gives the value.
    """

    __slots__ = ("__weakref__", "_client", "_id", "_ready", "_value")

    def __init__(self, object_id: int, client: Client | None, value: Any = _ELSEWHERE) -> None:
        self._client = client  # through which the hub counts this instance, once
        self._id = object_id
        self._value = value
        self._ready = value is not _ELSEWHERE

    def hex(self) -> str:
        """Returns the object's identity as text."""
        return f"{self._id:032x}"

    def __repr__(self) -> str:
        return f"ObjectRef({self.hex()})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectRef) and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __copy__(self) -> "ObjectRef[T]":
        return self

    def __deepcopy__(self, memo: object) -> "ObjectRef[T]":
        return self

    def __del__(self) -> None:
        client = getattr(self, "_client", None)
        if client is not None:
            client.send_quietly(("release", self._id))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._value is not _ELSEWHERE and (self._client is None or self._client.closed):
            self._client = _store(self._id, self._value)
        client = connection_of([self])
        if not _pickling.hold(self):
            client.send(("pin", self._id))
        if not _values.through_hub.get():
            client.ask("sync")  # the receiver must not reach the hub before the object does
        return _unpickle, (client.address, self._id)

    def __await__(self) -> Generator[Any, None, T]:
        return _get_async(self).__await__()


def _unpickle(address: str, object_id: int) -> ObjectRef[Any]:
    client = _client.at(address)
    ref = borrow(client, object_id)
    if not _values.through_hub.get():
        client.ask("sync")  # the sender may let go as soon as this returns
    return ref


def connection_of(refs: Sequence[ObjectRef[Any]]) -> Client:
    """Returns a live connection to the hub that has these objects, also in a forked child."""
    addresses = {ref._client.address for ref in refs if ref._client is not None}
    if len(addresses) > 1:
        raise EngineError("These references belong to different jobs.")
    return _client.at(addresses.pop())


def local_ref(value: T) -> ObjectRef[T]:
    """Returns a reference to a value that stays in this process until the reference is pickled."""
    return put(value) if _membership.on_ray() else ObjectRef(new_id(), None, value)


def ref_class() -> type:
    """Returns the class of the references that `put` gives now."""
    if not _membership.on_ray():
        return ObjectRef
    from headrace.cluster._ray import ray

    kind: type = ray.ObjectRef
    return kind


class Parcel:
    """A value that is ready for the hub. Keep it until it has been sent."""

    def __init__(self, client: Client, object_id: int, value: Any) -> None:
        self.blob, self._held = _values.dumps(value)
        references = tuple(each._id for each in self._held if isinstance(each, ObjectRef))
        others = [each for each in self._held if not isinstance(each, ObjectRef)]
        if others:
            client.kept[object_id] = others
        self.contents = Contents(object_id, references, keeps=bool(others))


def _store(object_id: int, value: Any) -> Client:
    client = _client.current()
    parcel = Parcel(client, object_id, value)
    client.send(("put", parcel.contents), parcel.blob)
    return client


def borrow(client: Client, object_id: int) -> ObjectRef[Any]:
    """Returns a new reference to an object that something else keeps alive for now."""
    client.send(("hold", object_id))
    return ObjectRef(object_id, client)


@_membership.rays_on_a_cluster
def put(value: T) -> ObjectRef[T]:
    """Stores a copy of `value` for all the job's processes, until its last reference goes.

    >>> import headrace
    >>> sizes = [3, 5]
    >>> ref = headrace.put(sizes)
    >>> sizes.append(8)
    >>> headrace.get(ref)
    [3, 5]
    """
    if isinstance(value, ObjectRef):
        raise TypeError("put() was given an ObjectRef. Pass it on as it is, or put it in a list.")
    object_id = new_id()
    ref: ObjectRef[T] = ObjectRef(object_id, _store(object_id, value))
    ref._ready = True
    return ref


@overload
def get(object_refs: ObjectRef[T], *, timeout: float | None = None) -> T: ...
@overload
def get(object_refs: Sequence[ObjectRef[T]], *, timeout: float | None = None) -> list[T]: ...
@_membership.rays_on_a_cluster
def get(object_refs: Any, *, timeout: float | None = None) -> Any:
    """Waits for the value of a reference, or for the values of a list of them.

    A call's error is raised as soon as it is known, as its own type and as a `RayTaskError`.
    After `timeout` seconds `GetTimeoutError` is raised, and the calls carry on.

    >>> import headrace
    >>> power = headrace.remote(lambda exponent: 2**exponent)
    >>> headrace.get([power.remote(3), power.remote(10)])
    [8, 1024]
    """
    single = isinstance(object_refs, ObjectRef)
    refs = [object_refs] if single else _checked(object_refs, "get() takes an ObjectRef or")
    _check_timeout(timeout)
    remote = list({ref._id: ref for ref in refs if ref._value is _ELSEWHERE}.values())
    values = _load(_watch(remote, len(remote), True, timeout), remote, timeout) if remote else {}
    found = [values.get(ref._id, ref._value) for ref in refs]
    return found[0] if single else found


@_membership.rays_on_a_cluster
def wait(
    ray_waitables: Sequence[ObjectRef[T]],
    *,
    num_returns: int = 1,
    timeout: float | None = None,
    fetch_local: bool = True,
) -> tuple[list[ObjectRef[T]], list[ObjectRef[T]]]:
    """Waits until `num_returns` references are ready, or for `timeout` seconds.

    Returns at most `num_returns` ready ones and the rest, both in the order given. A call that
    failed is ready. `fetch_local` is a placement hint.

    >>> import headrace
    >>> ready, rest = headrace.wait([headrace.put("a"), headrace.put("b")])
    >>> headrace.get(ready), len(rest)
    (['a'], 1)
    """
    refs = _checked(ray_waitables, "wait() takes")
    _check_timeout(timeout)
    if not refs:
        return [], []
    if len({ref._id for ref in refs}) < len(refs):
        raise ValueError("wait() was given the same reference twice.")
    if not 0 < num_returns <= len(refs):
        raise ValueError(f"num_returns must be from 1 to {len(refs)}, not {num_returns}.")
    unready = [ref for ref in refs if not ref._ready]
    if (needed := num_returns - (len(refs) - len(unready))) > 0:
        finished = set(_watch(unready, needed, False, timeout).answer())
        for ref in unready:
            ref._ready = ref._id in finished
    ready: list[ObjectRef[T]] = []
    rest: list[ObjectRef[T]] = []
    for ref in refs:
        (ready if ref._ready and len(ready) < num_returns else rest).append(ref)
    return ready, rest


def _checked(refs: Any, expectation: str) -> Sequence[ObjectRef[Any]]:
    if not isinstance(refs, list | tuple):
        raise TypeError(f"{expectation} a list of ObjectRefs, not {type(refs).__name__}.")
    for ref in refs:
        if not isinstance(ref, ObjectRef):
            raise TypeError(f"{expectation} a list of ObjectRefs, not of {type(ref).__name__}.")
    return refs


def _check_timeout(timeout: float | None) -> None:
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout must be None or at least 0, not {timeout}.")


def _watch(refs: list[ObjectRef[Any]], needed: int, fetch: bool, timeout: float | None) -> Request:
    """Returns when `needed` objects are ready or the time is up. The answer lists the ready."""
    client, ids = connection_of(refs), [ref._id for ref in refs]
    patience, start = _notices.PATIENCE_SECONDS, time.monotonic()
    limit = threading.TIMEOUT_MAX if timeout is None else min(timeout, threading.TIMEOUT_MAX)
    request = Request()
    try:
        client.begin(request, "watch", ids, needed if limit else 0, fetch)
        if not request.wait(min(limit, patience) or None) and limit > patience:
            if awaited := client.ask("describe", ids):
                _notices.warn(f"Still waiting after {patience:g} s for {awaited}.")
            request.wait(max(0, limit - (time.monotonic() - start)))
    finally:
        if not request.wait(0):
            client.send_quietly(("expire", request.token))
    return request


def _load(request: Request, refs: list[ObjectRef[Any]], timeout: float | None) -> dict[int, Any]:
    ready = request.answer()
    if request.failure is not None:
        from headrace.runtime import _errors

        raise _errors.unpack(request.failure, as_task_error=True)
    if len(ready) < len(refs):
        late = len(refs) - len(ready)
        raise GetTimeoutError(f"{late} of {len(refs)} objects were not ready after {timeout} s.")
    return {object_id: _values.loads(data) for object_id, data in request.values.items()}


async def _get_async(ref: ObjectRef[Any]) -> Any:
    import asyncio

    if ref._value is not _ELSEWHERE:
        return ref._value
    loop, answered, client = asyncio.get_running_loop(), asyncio.Event(), connection_of([ref])

    def notify() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has been closed
            loop.call_soon_threadsafe(answered.set)

    request = client.begin(Request(notify), "watch", [ref._id], 1, True)
    try:
        await answered.wait()
    finally:
        if not request.wait(0):
            client.send_quietly(("expire", request.token))
    return _load(request, [ref], None)[ref._id]
