"""The coordinator's actor: it keeps an engine on each node, and carries the coordinator's mail."""

import collections
import contextlib
import functools
import itertools
import os
import threading
import time
import traceback
from typing import Any

from headrace._native import core
from headrace.cluster import _mail
from headrace.cluster._host import VERSION, host_class
from headrace.cluster._node import Settings
from headrace.cluster._ray import ray
from headrace.runtime import _job, _notices

_LOOK_SECONDS = 1.0
_STOP_SECONDS = 5.0
_MOST_BRIEF_LIVES, _BRIEF_SECONDS = 3, 60.0
"""After so many engines in a row have ended so soon, their node is given up."""
_LOSSES = (ray.exceptions.RayActorError, ray.exceptions.ActorUnschedulableError)
_SEES_ALL_GPUS = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}


class Coordinator:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._self = ray.get_runtime_context().current_actor
        self._head = core.Head()
        self._numbers = itertools.count()
        self._hosts: dict[int, Any] = {}
        self._inboxes: dict[int, _mail.Inbox] = {}
        self._states: dict[str, str | None] = {}
        self._is_stopping = threading.Event()
        self._first_nodes = {node["NodeID"] for node in ray.nodes()}
        self._follow_nodes()
        _mail.in_background(self._send)
        _mail.in_background(self._keep_looking)

    def receive(self, number: int, turn: int, batch: bytes) -> None:
        self._inboxes[number].put(turn, batch)

    def states(self) -> dict[str, str | None]:
        """By node: None while its engine starts, "" once it runs, and otherwise what is wrong."""
        return dict(self._states)

    def stop(self) -> list[bytes]:
        """Returns the timelines of the engines that still answer."""
        self._is_stopping.set()
        hosts = list(self._hosts.values())
        stops = [host.stop.remote() for host in hosts]
        timelines = []
        for stopped in ray.wait(stops, num_returns=len(stops), timeout=_STOP_SECONDS)[0]:
            with contextlib.suppress(ray.exceptions.RayError):
                timelines.append(ray.get(stopped, timeout=_STOP_SECONDS))
        for host in hosts:
            ray.kill(host)
        return timelines

    def _send(self) -> None:
        turns: dict[int, itertools.count[int]] = collections.defaultdict(itertools.count)
        try:
            for mail in iter(self._head.take, None):
                for number, batch in mail:
                    if host := self._hosts.get(number):
                        host.receive.remote(next(turns[number]), batch)
        except Exception:
            traceback.print_exc()
            os._exit(1)  # which ends the engines too, and so every wait for them

    def _keep_looking(self) -> None:
        while not self._is_stopping.wait(_LOOK_SECONDS):
            with contextlib.suppress(Exception):  # Ray's head may be restarting
                self._follow_nodes()

    def _follow_nodes(self) -> None:
        for node in ray.nodes():
            if node["Alive"] and node["NodeID"] not in self._states:
                self._states[node["NodeID"]] = None
                _mail.in_background(self._tend, node)

    def _tend(self, node: dict[str, Any]) -> None:
        """Keeps an engine on a node for as long as that lives."""
        node_id = node["NodeID"]
        try:
            brief_lives = 0
            while brief_lives < _MOST_BRIEF_LIVES:
                start = time.monotonic()
                with contextlib.suppress(*_LOSSES):
                    self._run_engine(node)
                self._states[node_id] = None
                self._first_nodes.discard(node_id)
                brief_lives = brief_lives + 1 if time.monotonic() - start < _BRIEF_SECONDS else 0
                if self._is_stopping.wait(_LOOK_SECONDS) or not _is_alive(node_id):
                    del self._states[node_id]
                    return
            problem = f"its engine has ended {_MOST_BRIEF_LIVES} times in a row"
        except Exception as error:
            problem = str(getattr(error, "cause", error))
        title = f"node {node_id[:8]} at {node['NodeManagerAddress']}"
        self._states[node_id] = f"Headrace cannot run on {title}: {problem}."
        if node_id not in self._first_nodes:  # for those, the driver's init raises
            _notices.warn(f"{self._states[node_id]} The job goes on without that node.")

    def _run_engine(self, node: dict[str, Any]) -> None:
        node_id, resources, number = node["NodeID"], node["Resources"], next(self._numbers)
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        host = (
            host_class()
            .options(
                name=_mail.actor_name(self._settings.job, number),
                scheduling_strategy=_mail.on_node(node_id),
                runtime_env=_SEES_ALL_GPUS if gpus else None,
            )
            .remote()
        )
        self._inboxes[number] = _mail.Inbox(functools.partial(self._head.give, number))
        try:
            _check_version(*ray.get(host.version.remote()))
            budget = ray.get(host.start.remote(self._settings, self._self, number, cores, gpus))
            self._hosts[number] = host
            address = node["NodeManagerAddress"]
            resources = {**resources, _job.resource_of(node_id): 1.0}
            self._head.add_node(number, node_id, address, cores, gpus, budget, resources)
            self._inboxes[number].put(0, b"")  # what the node has sent so far may now be heard
            self._states[node_id] = ""
            ray.get(host.last.remote())
        finally:
            self._head.lose_node(number)
            self._hosts.pop(number, None)
            if not self._is_stopping.is_set():
                ray.kill(host)


def _is_alive(node_id: str) -> bool:
    return any(node["Alive"] and node["NodeID"] == node_id for node in ray.nodes())


def _check_version(version: str | None, reason: str) -> None:
    advice = "Install the driver's version on every node, or name it in runtime_env"
    if version is None:
        raise ImportError(f"it is not installed there ({reason}). {advice}")
    if version != VERSION:
        raise ImportError(f"it has version {version}, and the driver has {VERSION}. {advice}")
