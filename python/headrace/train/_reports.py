"""The way of a report: a socket of its own from each worker to the process that called `fit()`.

A message names a method of the Coordinator, and says whether it waits for the result.
"""

import contextlib
import os
import pickle
import socket
import threading
import time
from collections.abc import Container
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from headrace.runtime import _pickling, _wire

if TYPE_CHECKING:
    from headrace.train._coordinator import Coordinator

_PLAIN = frozenset({bool, float, int, str, type(None), np.float32, np.float64, np.int64})


def snapshot(metrics: dict[str, Any]) -> bytes:
    # pickle is several times quicker, but cannot carry the program's own classes.
    plain = type(metrics) is dict and all(type(key) is str for key in metrics)
    plain = plain and _PLAIN.issuperset(map(type, metrics.values()))
    return pickle.dumps(metrics) if plain else _pickling.to_bytes(metrics)


class Outlet(Protocol):
    """A worker's end. Thread-safe."""

    turn: threading.RLock
    """Hold it to keep other threads' messages from coming between two of yours."""

    def tell(self, method: str, *arguments: Any) -> None: ...

    def ask(self, method: str, *arguments: Any) -> Any: ...


def answer(coordinator: "Coordinator", rank: int, method: str, question: Any) -> tuple[bool, bytes]:
    """Returns whether the Coordinator raised, and its error or result."""
    try:
        result = getattr(coordinator, method)(rank, *pickle.loads(question))
        return False, _pickling.to_bytes(result)
    except Exception as error:
        from headrace.runtime import _errors

        return True, _errors.pack(error, "")


def result_of(failed: bool, data: bytes) -> Any:
    if failed:
        from headrace.runtime import _errors

        raise _errors.unpack(data)
    return pickle.loads(data)


class Sender:
    """The Outlet of an embedded worker."""

    def __init__(self, address: str) -> None:
        self.turn = threading.RLock()
        self._socket = _wire.connect(address)
        self._reader = _wire.Reader(self._socket)
        self._unanswered = 0  # above one only if an earlier wait was interrupted

    def tell(self, method: str, *arguments: Any) -> None:
        with self.turn:
            _wire.send(self._socket, (method, arguments))

    def ask(self, method: str, *arguments: Any) -> Any:
        with self.turn:
            _wire.send(self._socket, (method, None), _pickling.to_bytes(arguments))
            self._unanswered += 1
            while self._unanswered:
                if (answers := self._reader.read()) is None:
                    raise RuntimeError("The run is over.")
                self._unanswered -= len(answers)
        assert answers
        return result_of(*answers[-1][0])


class _Receiver:
    """Passes one worker's messages on, from a thread of its own."""

    def __init__(self, connection: socket.socket, rank: int, coordinator: "Coordinator") -> None:
        self._connection = connection
        self._rank = rank
        self._coordinator = coordinator
        self._is_answering = False
        self._thread = threading.Thread(target=self._read, name="headrace-reports", daemon=True)
        self._thread.start()

    def hang_up(self) -> bool:
        """Takes no more messages. Returns whether those sent, but for a question, are handled."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        return self._is_answering or not self._thread.is_alive()

    def close(self) -> None:
        """Returns once all that was sent has been handled."""
        self.hang_up()
        self._thread.join()
        self._connection.close()

    def _read(self) -> None:
        reader = _wire.Reader(self._connection)
        while (messages := reader.read()) is not None:
            self._coordinator.last_heard = time.monotonic()
            for (method, arguments), question in messages:
                if arguments is not None:
                    getattr(self._coordinator, method)(self._rank, *arguments)
                    continue
                self._is_answering = True
                reply = answer(self._coordinator, self._rank, method, question)
                self._is_answering = False
                with contextlib.suppress(OSError):  # the worker has died, which fit() sees
                    _wire.send(self._connection, reply)


class Inbox:
    """The end of `fit()`."""

    def __init__(self, coordinator: "Coordinator") -> None:
        self.address = f"headrace-reports-{os.urandom(16).hex()}"
        self._coordinator = coordinator
        self._receivers: list[_Receiver] = []
        self._listener = _wire.listen(self.address)

    def admit(self) -> None:
        """Takes the next rank's connection, which must have been made."""
        connection = _wire.accept(self._listener)
        self._receivers.append(_Receiver(connection, len(self._receivers), self._coordinator))

    def hang_up(self, ranks: Container[int]) -> bool:
        """Stops hearing these ranks. Returns whether all their reports have been counted."""
        return all(each.hang_up() for rank, each in enumerate(self._receivers) if rank in ranks)

    def close(self) -> None:
        self._listener.close()
        self._coordinator.stop()
        while self._receivers:
            self._receivers.pop().close()
