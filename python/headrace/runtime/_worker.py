"""A worker process: it runs the tasks, or is the actor, that the hub sends it."""

import contextlib
import ctypes
import gc
import inspect
import itertools
import os
import queue
import socket
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from headrace.exceptions import ActorDiedError
from headrace.runtime import (
    _arguments,
    _blobs,
    _client,
    _concurrency,
    _context,
    _exits,
    _job,
    _objects,
    _values,
)
from headrace.runtime._blobs import Blob
from headrace.runtime._protocol import ActorInfo, Call, Contents
from headrace.runtime._wire import Message

_IDLE_SECONDS = 1.0


class _Order(NamedTuple):
    call: Call
    actor: ActorInfo | None
    arguments: memoryview


class _WorkerClient(_client.SocketClient):
    def __init__(self, address: str, channel: socket.socket) -> None:
        self.orders: queue.SimpleQueue[_Order | None] = queue.SimpleQueue()
        self.functions: dict[int, Any] = {}
        super().__init__(address, channel)

    def receive(self, message: Message, blob: Blob = b"") -> None:
        match message:
            case "run", call, actor:
                self.orders.put(_Order(call, actor, _blobs.view(blob)))
            case ("exit",):
                self.orders.put(None)
            case "drop", object_id:
                self.functions.pop(object_id, None)
                super().receive(message, blob)
            case _:
                super().receive(message, blob)

    def close(self, reason: str = _client.ENDED) -> None:
        os._exit(1)  # at once, so that calls in progress do not report the job's end as an error


class _Worker:
    def __init__(self, client: _WorkerClient) -> None:
        self._client = client
        self._instance: Any = None
        self._run_method: Callable[[_Order], object] = self._call_method

    def serve(self) -> None:
        while self._obey(self._next_order()):
            pass
        self._instance = None
        gc.collect()  # the actor's destructor may have files to close

    def _next_order(self) -> _Order | None:
        with contextlib.suppress(queue.Empty):
            return self._client.orders.get(timeout=_IDLE_SECONDS)
        # A worker's allocator keeps the pages that it frees, which an idle one has no use for.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(ctypes.c_size_t(0))
        return self._client.orders.get()

    def _obey(self, order: _Order | None) -> bool:
        if order is None:
            return False
        if order.actor is not None:
            return self._construct(order, order.actor)
        if order.call.method is None:
            self._call_function(order)
        else:
            self._run_method(order)
        return True

    def _call_function(self, order: _Order) -> None:
        call = order.call
        with self._answering(call):
            if call.target not in self._client.functions:
                self._client.functions[call.target] = self._fetch(call.target)
            function, retried = self._client.functions[call.target]
            for attempt in itertools.count():
                args, kwargs = _load_arguments(order)
                try:
                    value = function(*args, **kwargs)
                    break
                except retried:
                    if attempt == call.max_retries:
                        raise
            self._send_results(call, value)

    def _construct(self, order: _Order, actor: ActorInfo) -> bool:
        _context.become_actor(actor, order.call)
        loop = _concurrency.EventLoop() if actor.is_async else None
        try:
            kind = self._fetch(order.call.target)
            args, kwargs = _load_arguments(order)
            if loop is None:
                self._instance = kind(*args, **kwargs)
            else:
                self._instance = loop.call(lambda: kind(*args, **kwargs))
        except Exception as cause:
            error = ActorDiedError(f"The constructor of {actor.class_name} raised {cause!r}.")
            error.__cause__ = cause
            self._send_failure(order.call, error, "")
            return False
        if loop is not None:
            self._run_method = loop.limited(self._await_method, actor.max_concurrency)
        elif actor.max_concurrency > 1:
            self._run_method = _concurrency.on_threads(self._call_method, actor.max_concurrency)
        self._send_results(order.call, None)
        return True

    def _call_method(self, order: _Order) -> None:
        with self._answering(order.call):
            self._send_results(order.call, self._invoke(order))

    async def _await_method(self, order: _Order) -> None:
        with self._answering(order.call):
            value = self._invoke(order)
            self._send_results(order.call, await value if inspect.iscoroutine(value) else value)

    def _fetch(self, object_id: int) -> Any:
        return _objects.get(_objects.borrow(self._client, object_id))

    def _invoke(self, order: _Order) -> Any:
        assert order.call.method is not None
        if order.call.method == "__ray_ready__":
            return True
        args, kwargs = _load_arguments(order)
        return getattr(self._instance, order.call.method)(*args, **kwargs)

    @contextlib.contextmanager
    def _answering(self, call: Call) -> Iterator[None]:
        """Makes the body's exception the call's result."""
        token = _context.running_call.set(call)
        try:
            yield
        except SystemExit as request:  # it must end the process from any thread
            _exit(request.code)
        except BaseException as error:
            self._send_failure(call, error, f"the remote call {call.name}")
        finally:
            _context.running_call.reset(token)

    def _send_results(self, call: Call, value: Any) -> None:
        values = [value] if len(call.results) == 1 else list(value)
        if len(values) != len(call.results):
            raise ValueError(
                f"{call.name} returned {len(values)} values for num_returns={len(call.results)}."
            )
        parcels = [
            _objects.Parcel(self._client, result, each)
            for result, each in zip(call.results, values, strict=True)
        ]
        _exits.flush_output()
        for parcel in parcels:
            self._client.send(("result", call.id, parcel.contents, False), parcel.blob)

    def _send_failure(self, call: Call, error: BaseException, where: str) -> None:
        from headrace.runtime import _errors

        packed = _errors.pack(error, where)
        _exits.flush_output()
        for result in call.results:
            self._client.send(("result", call.id, Contents(result), True), packed)


def _load_arguments(order: _Order) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return _arguments.resolve(*_values.loads(order.arguments))


def _exit(code: object) -> NoReturn:
    if code is not None and not isinstance(code, int):
        print(code, file=sys.stderr)
    _exits.flush_output()
    os._exit(_exits.status_for(code))


def main(channel: int, _: bytes) -> None:
    connection = socket.socket(fileno=channel)
    connection.setblocking(True)
    connection.set_inheritable(False)
    client = _WorkerClient(_job.current().address, connection)
    _client.adopt(client)
    _Worker(client).serve()
