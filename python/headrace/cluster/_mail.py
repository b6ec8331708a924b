"""Batches of the engines' messages, as the arguments of Ray's calls.

Ray repeats a call that may have been lost, and need not keep the order of large ones. So each batch
has a number, by which its receiver takes it once and in turn.
"""

import threading
from collections.abc import Callable
from typing import Any

from headrace.cluster._ray import ray

ACTOR_OPTIONS = {"num_cpus": 0, "max_task_retries": -1, "enable_task_events": False}


class Inbox:
    """Takes what one sender sends. Thread-safe."""

    def __init__(self, deliver: Callable[[bytes], None]) -> None:
        self._deliver = deliver
        self._lock = threading.Lock()  # guards the two below
        self._next = 0
        self._early: dict[int, bytes] = {}

    def put(self, number: int, batch: bytes) -> None:
        with self._lock:
            if number >= self._next:
                self._early[number] = batch
            while self._next in self._early:
                self._deliver(self._early.pop(self._next))
                self._next += 1


def on_node(node_id: str) -> Any:
    return ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node_id, soft=False)


def actor_name(job: str, number: int | None = None) -> str:
    """That of a node's engine, or of the coordinator."""
    return f"headrace-{job}-{'coordinator' if number is None else number}"


def in_background(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, name="headrace-mail", daemon=True).start()
