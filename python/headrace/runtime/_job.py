"""The job that this process belongs to: its machine's engine, and the template of workers."""

import atexit
import contextlib
import dataclasses
import json
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence

from headrace._native import core
from headrace.exceptions import EngineError
from headrace.runtime import _door, _gpus, _membership, _scratch, _timeline
from headrace.runtime._environment import THREAD_VARIABLES, Environment

# These keep the template's imports from starting threads, which a fork would not copy.
_TEMPLATE_VARIABLES = {
    **dict.fromkeys(THREAD_VARIABLES, "1"),
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}
# The template only imports, where the collector finds little and takes a fifth of the time.
_TEMPLATE_PROGRAM = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[1:]; "
    "from headrace.runtime._template import main; main()"
)
_CLUSTER = "cluster/"
"""It and a job's name make an address that leads each process to its own node's engine."""


@dataclasses.dataclass(frozen=True)
class Launch:
    """Tells a new child to call `entry(channel_fd, argument)`; `entry` is "module:function"."""

    entry: str
    argument: bytes
    address: str
    environment: Environment
    threads: int = 1
    gpus: Sequence[str] = ()


class Job:
    """The driver's job owns the engine and the launcher. Other processes only know the address."""

    def __init__(
        self,
        address: str,
        engine: core.Engine | None = None,
        launcher: core.Launcher | None = None,
    ) -> None:
        self.address = address
        self.preload: tuple[str, ...] = ()
        """Modules for the template to import before it forks for a task or an actor."""
        self._engine = engine
        self._launcher = launcher
        self._owner = os.getpid() if engine else None
        self._on_stop: list[Callable[[], None]] = []

    @property
    def is_driver(self) -> bool:
        """False in workers, and in a child that the user forked from the driver."""
        return self._owner == os.getpid()

    @property
    def session(self) -> core.Session:
        return session_at(self.address)

    @property
    def gpus(self) -> core.Gpus:
        """The job's one allocator of GPUs. Only the driver has it."""
        assert self.is_driver and self._engine is not None
        return self._engine.gpus

    def launch(
        self,
        entry: str,
        argument: bytes = b"",
        *,
        threads: int = 1,
        variables: Mapping[str, str] | None = None,
        gpus: Sequence[str] = (),
    ) -> core.Child:
        """Forks a child from the template, without waiting for it. Only the driver can."""
        assert self.is_driver and self._launcher is not None
        launch = Launch(
            entry,
            argument,
            self.address,
            Environment.capture(variables, self.preload),
            threads,
            gpus,
        )
        return self._launcher.launch(pickle.dumps(launch))

    def on_stop(self, callback: Callable[[], None]) -> None:
        """Has the driver call `callback` just before the job ends."""
        self._on_stop.append(callback)

    def _stop(self) -> None:
        if not self.is_driver or self._engine is None or self._launcher is None:
            return
        try:
            while self._on_stop:
                self._on_stop.pop()()
        finally:
            self._engine.stop()
            self._launcher.stop()
            _scratch.remove()  # a template that was still starting has not


_lock = threading.RLock()  # guards _job and _sessions
_job: Job | None = None
_sessions: dict[str, core.Session] = {}
_secrets: set[str] = set()


def active() -> Job | None:
    return _job


def current() -> Job:
    """Returns this process's job, starting one with the default settings if there is none."""
    if _job is None and _membership.on_ray():
        if cluster_name() is None:
            from headrace.cluster import _connect

            _connect.ensure()
        attach(f"{_CLUSTER}{cluster_name()}")
    with _lock:
        return _job or start()


def cluster_name() -> str | None:
    """Returns the name of the job, if it runs on a cluster."""
    return os.environ.get(_membership.JOB)


def is_cluster(address: str) -> bool:
    return address.startswith(_CLUSTER)


def address_on_node(name: str, node_id: str) -> str:
    return f"headrace-{name}-{node_id}"


def new_launcher(spill_folder: str) -> core.Launcher:
    """Starts a template."""
    variables = {**os.environ, **_TEMPLATE_VARIABLES}
    variables[_scratch.VARIABLE] = _scratch.choose(spill_folder)
    return core.Launcher(
        [os.fsencode(word) for word in (sys.executable, "-c", _TEMPLATE_PROGRAM, *sys.path)],
        [os.fsencode(f"{name}={value}") for name, value in variables.items()],
    )


def start(
    cores: int | None = None,
    budget: int | None = None,
    spill_folder: str | None = None,
    gpus: int | None = None,
) -> Job:
    """Makes this process the driver of a new job."""
    global _job
    with _lock:
        assert _job is None
        devices = _gpus.find(gpus)
        spill_folder = os.path.abspath(spill_folder or tempfile.gettempdir())
        launcher = new_launcher(spill_folder)
        engine = core.Engine(launcher, cores, budget, spill_folder, devices, _timeline.descriptor())
        _job = Job(engine.address, engine, launcher)
        _door.of(_job)  # a worker may be the first to want tasks, actors or objects
        return _job


def attach(address: str) -> None:
    """Makes this process a member of the job whose engine is at `address`."""
    global _job
    _job = Job(address)


@atexit.register
def stop() -> None:
    """Ends the driver's job and all its processes. Elsewhere it only forgets a cluster's."""
    global _job
    job = _job
    if job is not None and (job.is_driver or is_cluster(job.address)):
        try:
            job._stop()
        finally:
            with _lock:
                _job = None
                _sessions.pop(job.address, None)


def session_at(address: str) -> core.Session:
    """Returns this process's connection to an engine, which need not be that of its own job."""
    with _lock:
        if address not in _sessions:
            _sessions[address] = (_on_node if is_cluster(address) else core.Session)(address)
            _secrets.add(_sessions[address].secret)
        return _sessions[address]


def _asks_ray() -> bool:
    if _membership.NODE in os.environ or _membership.RAY_CORE not in sys.modules:
        return False
    return bool(sys.modules["ray"].is_initialized())


def node_id() -> str:
    """Returns that of this process's node, on a cluster."""
    if cluster_name() is None and _membership.on_ray():
        current()  # which connects
    if _asks_ray():
        return str(sys.modules["ray"].get_runtime_context().get_node_id())
    way_in = json.loads(os.environ.get(_membership.WAY_IN, "{}"))
    return str(os.environ.get(_membership.NODE, way_in.get("node", "")))


def resource_of(node: str) -> str:
    """Returns the name of a resource that only this node has."""
    return f"node:{node}"


def _on_node(address: str) -> core.Session:
    name, node = address.removeprefix(_CLUSTER), node_id()
    if _asks_ray():
        from headrace.cluster import _engines, _guest

        _guest.show_way()
        with contextlib.suppress(EngineError):
            return core.Session(address_on_node(name, node))
        _engines.await_node(name, node)
    return core.Session(address_on_node(name, node))


def secret() -> str:
    """Returns a random mark that only this job's processes know, and so no data file holds."""
    return current().session.secret


def is_secret(mark: str) -> bool:
    """Whether `mark` is the secret of a job that this process has been connected to."""
    return mark in _secrets or (_job is not None and mark == secret())


_forking = threading.local()


def _before_fork() -> None:
    _forking.pins = []
    for session in list(_sessions.values()):
        _forking.pins.append(session.keep_pins_for_child())


def _in_parent() -> None:
    for descriptor in _forking.pins:
        os.close(descriptor)


def _in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _sessions.clear()
    core.make_inherited_private()


os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
