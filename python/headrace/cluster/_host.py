"""The actor that holds a node's engine."""

import functools
from typing import Any

import headrace
from headrace._native import core
from headrace.cluster import _mail
from headrace.cluster._ray import ray

_LOANS_AT_ONCE = 4
VERSION = f"{headrace.__version__} (protocol {core.PROTOCOL_VERSION})"


@functools.cache
def host_class() -> Any:
    # A nested class travels by value, so it starts even where Headrace is missing or another.
    class HeadraceNode:
        def version(self) -> tuple[str | None, str]:
            """Returns Headrace's version here, or None and why there is none."""
            try:
                import headrace
                from headrace._native import core
            except ImportError as error:
                return None, str(error)
            return f"{headrace.__version__} (protocol {getattr(core, 'PROTOCOL_VERSION', 0)})", ""

        def start(self, settings: Any, coordinator: Any, *numbers: int) -> int:
            """Returns the engine's budget."""
            from headrace.cluster._node import Node

            if not hasattr(self, "_node"):  # Ray may repeat a call
                self._node = Node(settings, coordinator, *numbers)
            return self._node.budget

        def receive(self, turn: int, batch: bytes) -> None:
            self._node.inbox.put(turn, batch)

        @ray.method(concurrency_group="loans")  # type: ignore[untyped-decorator]
        def lend(self, request: bytes) -> Any:
            return self._node.lend(request)

        @ray.method(concurrency_group="watch")  # type: ignore[untyped-decorator]
        def last(self) -> None:
            """Returns when the engine has stopped."""
            self._node.has_stopped.wait()

        def stop(self) -> bytes:
            return self._node.stop()

    groups = {"loans": _LOANS_AT_ONCE, "watch": 1}
    return ray.remote(**_mail.ACTOR_OPTIONS, concurrency_groups=groups)(HeadraceNode)
