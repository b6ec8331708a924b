"""A trainer's workers as Ray actors in a placement group."""

import contextlib
import dataclasses
import functools
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace.cluster import _connect, _guest, _placement, _train_reports
from headrace.cluster._ray import ray
from headrace.runtime import _errors, _gpus, _membership, _pickling, _scratch
from headrace.train import _files, _session, _workers
from headrace.train._coordinator import Coordinator
from headrace.train._scaling import ScalingConfig

_LEAVING_SECONDS = 10.0  # a node that is cut off never confirms a worker's end
_OWN_OPTIONS = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}

_sender: _train_reports.Sender | None = None  # in a worker


@dataclasses.dataclass(frozen=True)
class _Place:
    node_id: str
    address: str


class TrainWorker:
    def __init__(self, path: list[str], folder: str) -> None:
        _membership.on_ray()  # which finds the job, if Ray could not be given its variables
        _guest.show_way()
        sys.path += [entry for entry in path if entry not in sys.path]
        with contextlib.suppress(OSError):  # this node has no such folder
            os.chdir(folder)
        _gpus.adopt(ray.get_runtime_context().get_accelerator_ids().get("GPU", []))
        _scratch.adopt(_scratch.of_node())

    def execute(self, pickled: bytes, where: str) -> tuple[bool, bytes]:
        """Our own pickles bring an error back as it was raised, which Ray's would wrap."""
        try:
            return False, _pickling.to_bytes(pickle.loads(pickled)())
        except Exception as error:
            return True, _errors.pack(error, where)
        finally:
            if _sender is not None:
                _sender.flush()
            sys.stdout.flush()

    def linger(self) -> None:
        """Never returns, so the call fails exactly when the process has gone."""
        threading.Event().wait()


def _place() -> _Place:
    return _Place(ray.get_runtime_context().get_node_id(), ray.util.get_node_ip_address())


def _begin(
    mailbox: Any,
    context: _session.TrainContext,
    shards: Mapping[str, Any],
    folder: _files.Folder,
    with_marks: bool,
) -> None:
    global _sender
    _sender = _train_reports.Sender(mailbox, context.get_world_rank())
    _session.begin(context, shards, folder, _sender, with_marks)


def _result_of(call: Any) -> Any:
    failed, data = ray.get(call)
    if failed:
        raise _errors.unpack(data, as_task_error=True)
    return pickle.loads(data)


class RayWorkers:
    """It implements `train._workers.Workers`."""

    def __init__(
        self,
        scaling: ScalingConfig,
        runtime_env: Mapping[str, Any] | None,
        coordinator: Coordinator,
        is_restart: bool,
    ) -> None:
        _connect.ensure()
        request = _placement.Request.of(scaling)
        self.handles: list[Any] = []
        self._coordinator = coordinator
        self._held: list[object] = []
        self._undo = contextlib.ExitStack()
        try:
            group = _placement.reserve(request, is_restart)
            self._undo.callback(_release, group)
            self._inbox = _train_reports.Inbox(coordinator, scaling.num_workers)
            self._undo.callback(self._inbox.close)
            self._undo.callback(self._end_workers)
            self._launch(request, group, runtime_env)
            places: list[_Place] = self.call(dict.fromkeys(range(len(self.handles)), _place))
        except BaseException:
            self.close()
            raise
        found = [place.node_id for place in places]
        order = sorted(range(len(places)), key=lambda index: found.index(found[index]))
        self.handles = [self.handles[index] for index in order]
        self.node_ids = [found[index] for index in order]
        is_spread = len(set(found)) > 1
        self.hosts = [places[index].address if is_spread else _session.LOOPBACK for index in order]

    def _launch(
        self, request: _placement.Request, group: Any, runtime_env: Mapping[str, Any] | None
    ) -> None:
        custom = dict(request.resources)
        options = {option: custom.pop(name, 0) for name, option in _OWN_OPTIONS.items()}
        worker = ray.remote(**options, resources=custom, runtime_env=dict(runtime_env or {}))(
            TrainWorker
        )
        in_bundle = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy
        for index in range(len(request.selectors)):
            placed = worker.options(scheduling_strategy=in_bundle(group, index))
            self.handles.append(placed.remote(list(sys.path), os.getcwd()))

    def begin(
        self,
        contexts: Sequence[_session.TrainContext],
        shards: Sequence[Mapping[str, Any]],
        folder: _files.Folder,
        with_marks: bool,
    ) -> None:
        self._check_sharing(folder)
        begin = functools.partial(_begin, self._inbox.mailbox)
        self.call(
            {
                rank: functools.partial(begin, context, shards[rank], folder, with_marks)
                for rank, context in enumerate(contexts)
            }
        )

    def call(self, functions: Mapping[int, Callable[[], Any]]) -> list[Any]:
        pickles: dict[int, Any] = {}  # ranks that have one function share its pickle
        calls = {}
        for rank, function in functions.items():
            if id(function) not in pickles:
                pickled, held = _pickling.dumps(function)
                pickles[id(function)] = ray.put(pickled)
                self._held += held
            where = f"training rank {rank}"
            calls[rank] = self.handles[rank].execute.remote(pickles[id(function)], where)
        return _workers.gather(
            calls, _result_of, self._coordinator, self._inbox.hang_up, self.close
        )

    def close(self) -> None:
        try:
            self._undo.close()
        finally:
            self.handles = []
            self._held.clear()

    def _end_workers(self) -> None:
        if self.handles and ray.is_initialized():  # or the job's end has taken them already
            ends = [worker.linger.remote() for worker in self.handles]
            for worker in self.handles:
                ray.kill(worker)
            ray.wait(ends, num_returns=len(ends), timeout=_LEAVING_SECONDS)

    def _check_sharing(self, folder: _files.Folder) -> None:
        """The default folder is made only by a checkpoint, whose commit has a check of its own."""
        here = ray.get_runtime_context().get_node_id()
        ranks = {self.node_ids.index(node) for node in self.node_ids if node != here}
        if not ranks or not folder.is_local or not os.path.isdir(folder.path):
            return
        with tempfile.NamedTemporaryFile(dir=folder.path, prefix=_files.DRAFT_PREFIX) as probe:
            look = functools.partial(os.path.exists, probe.name)
            seen = dict(zip(ranks, self.call(dict.fromkeys(ranks, look)), strict=True))
        if blind := sorted(rank for rank in ranks if not seen[rank]):
            raise FileNotFoundError(
                f"Training rank {blind[0]}, on node {self.node_ids[blind[0]]}, cannot see "
                f"{folder}. RunConfig(storage_path=) must name a folder that every node has "
                "mounted, or a bucket."
            )


def _release(group: Any) -> None:
    if ray.is_initialized():
        ray.util.remove_placement_group(group)
