"""The engine of one node, inside its actor."""

import concurrent.futures
import contextlib
import ctypes
import dataclasses
import os
import signal
import tempfile
import threading
import time
from typing import Any

from headrace._native import core
from headrace.cluster import _mail
from headrace.cluster._ray import ray
from headrace.exceptions import EngineError
from headrace.runtime import _errors, _gpus, _job, _membership, _scratch

_ERRANDS_AT_ONCE = 6
_RETRY_SECONDS = 0.2
_LONGEST_GATHERING = 1.0
_ATTEMPT_SECONDS = 60.0
_UNREACHABLE_SECONDS = 170.0
"""Longer than Ray takes, by default, to find that a node is lost."""


@dataclasses.dataclass(frozen=True)
class Settings:
    """What all of a job's nodes are told."""

    job: str
    secret: str
    budget: int | None
    spill_folder: str | None
    records: bool
    """Whether each keeps a timeline."""


class Node:
    def __init__(
        self, settings: Settings, coordinator: Any, number: int, cores: int, gpus: int
    ) -> None:
        node_id = ray.get_runtime_context().get_node_id()
        os.environ.update({_membership.JOB: settings.job, _membership.NODE: node_id})
        spill_folder = settings.spill_folder or tempfile.gettempdir()
        os.makedirs(spill_folder, exist_ok=True)
        self._job = settings.job
        self._launcher = _job.new_launcher(spill_folder)
        self._timeline = tempfile.TemporaryFile(dir=spill_folder) if settings.records else None  # noqa: SIM115
        self._engine = core.Node(
            self._launcher,
            number,
            max(cores, 1),
            settings.budget,
            spill_folder,
            _gpus.find(gpus),
            _job.address_on_node(settings.job, node_id),
            settings.secret,
            self._timeline.fileno() if self._timeline else -1,
        )
        self.budget = core.Session(self._engine.address).budget
        self.inbox = _mail.Inbox(self._engine.give)
        self.has_stopped = threading.Event()
        self.lend = self._engine.lend
        self._peers: dict[int, Any] = {}
        self._failing_since: dict[int, float] = {}
        self._coordinator = coordinator
        _mail.in_background(self._send, number)
        _mail.in_background(self._run_errands)

    def stop(self) -> bytes:
        """Returns the events of its timeline."""
        self._engine.stop()
        self._launcher.stop()
        _scratch.remove()
        # Ray's handler would print a traceback, and `signal.signal` needs the main thread.
        ctypes.CDLL(None).signal(int(signal.SIGTERM), None)
        if self._timeline is None:
            return b""
        self._timeline.seek(0)
        return self._timeline.read()

    def _send(self, number: int) -> None:
        before = None
        try:
            for turn, batch in enumerate(iter(self._engine.take_mail, None), 1):
                call = self._coordinator.receive.remote(number, turn, batch)
                # While the coordinator is behind, mail gathers here and costs it fewer calls.
                if before is not None:
                    ray.wait([before], timeout=_LONGEST_GATHERING, fetch_local=False)
                before = call
        finally:
            self.has_stopped.set()

    def _run_errands(self) -> None:
        threads = concurrent.futures.ThreadPoolExecutor(_ERRANDS_AT_ONCE, "headrace-errand")
        for errands in iter(self._engine.take_errands, None):
            for errand in errands:
                threads.submit(self._fetch, *errand)

    def _fetch(self, ticket: int, number: int, request: bytes) -> None:
        with contextlib.suppress(EngineError):  # the job has ended
            start = time.monotonic()
            try:
                if number not in self._peers:
                    self._peers[number] = ray.get_actor(_mail.actor_name(self._job, number))
                answer = self._peers[number].lend.remote(request)
                parcel = ray.get(answer, timeout=_ATTEMPT_SECONDS)
            except Exception as error:
                time.sleep(_RETRY_SECONDS)  # the coordinator may not know of a loss yet
                self._engine.fail_errand(ticket, self._problem(number, start, error))
            else:
                self._failing_since.pop(number, None)
                self._engine.end_errand(ticket, parcel)

    def _problem(self, number: int, start: float, error: Exception) -> str | None:
        """Returns None if the blocks are worth asking for again."""
        since = self._failing_since.setdefault(number, start)
        # A node that has stopped says so with an EngineError.
        is_refusal = isinstance(error, ray.exceptions.RayTaskError)
        if time.monotonic() - since < _UNREACHABLE_SECONDS and (
            not is_refusal or isinstance(error, EngineError)
        ):
            return None
        self._failing_since.pop(number, None)
        asker = f"node {os.environ[_membership.NODE][:8]} at {ray.util.get_node_ip_address()}"
        cause = _errors.summary(getattr(error, "cause", error))
        return (
            f"{asker} cannot get rows from the actor {_mail.actor_name(self._job, number)}: {cause}"
        )
