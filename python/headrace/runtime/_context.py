"""Where the calling code runs, and what the job has to run it with."""

import contextvars
import os
from typing import TYPE_CHECKING, Any, NoReturn

from headrace._missing import missing
from headrace.runtime import _client, _door, _gpus, _job, _membership, _objects
from headrace.runtime._protocol import ActorInfo, Call, Needs, Usage

if TYPE_CHECKING:
    from headrace.runtime._actors import ActorHandle

running_call: contextvars.ContextVar[Call | None] = contextvars.ContextVar("call", default=None)
_actor: ActorInfo | None = None
_actor_needs: Needs | None = None


def become_actor(actor: ActorInfo, creation: Call) -> None:
    global _actor, _actor_needs
    _actor, _actor_needs = actor, creation.needs


def own_needs() -> Needs | None:
    """Returns what the running actor or task asked for."""
    call = running_call.get()
    return _actor_needs or (call.needs if call else None)


def _digest(text: str, size: int) -> str:
    import hashlib  # loads OpenSSL, which would slow the start of every worker

    return hashlib.blake2b(text.encode(), digest_size=size).hexdigest()


class RuntimeContext:
    """Identifies the job, and the process, actor and call that ask."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise missing("RuntimeContext", name)

    def get_job_id(self) -> str:
        """Returns an id that all the job's processes share."""
        return _digest(_job.current().address, 4)

    def get_node_id(self) -> str:
        """Returns the id of the job's one machine."""
        return _digest(_job.current().address, 28)

    def get_worker_id(self) -> str:
        """Returns an id of this process."""
        return _digest(f"{_job.current().address}/{os.getpid()}", 28)

    def get_task_id(self) -> str | None:
        """Returns the id of the running task or method call, if any."""
        call = running_call.get()
        return None if call is None else f"{call.id:032x}"

    def get_actor_id(self) -> str | None:
        """Returns the id of this actor, or None outside one."""
        return None if _actor is None else f"{_actor.id:032x}"

    def get_actor_name(self) -> str | None:
        """Returns the `name` option of this actor, if any."""
        return None if _actor is None or _actor.name is None else _actor.name[1]

    def get_assigned_resources(self) -> dict[str, float]:
        """Returns the CPUs and GPUs that this actor or task asked for."""
        needs = own_needs() or Needs(0)
        return {name: n for name, n in (("CPU", needs.cpus), ("GPU", needs.gpus)) if n}

    def get_accelerator_ids(self) -> dict[str, list[str]]:
        """Returns the GPUs that this process was given."""
        return {"GPU": _gpus.assigned()}

    @property
    def current_actor(self) -> "ActorHandle[Any]":
        """A handle to this actor."""
        from headrace.runtime._actors import ActorHandle

        if _actor is None:
            raise RuntimeError("current_actor is only available inside an actor.")
        return ActorHandle(_objects.borrow(_client.current(), _actor.id), _actor)


@_membership.rays_on_a_cluster
def get_runtime_context() -> RuntimeContext:
    """Returns the ids of the job, and of the process, actor and call that ask.

    >>> import headrace
    >>> where = headrace.remote(lambda: headrace.get_runtime_context().get_node_id())
    >>> headrace.get(where.remote()) == headrace.get_runtime_context().get_node_id()
    True
    """
    return RuntimeContext()


def usage() -> Usage:
    """Asks the hub, but does not start one in order to ask."""
    job = _job.current()
    if job.is_driver and not _door.of(job).has_hub:
        return Usage(gpus=job.gpus.in_use)
    answer: Usage = _client.current().ask("usage")
    return answer


@_membership.rays_on_a_cluster
def cluster_resources() -> dict[str, float]:
    """Returns the job's cores and any GPUs, the machine's memory, and the budget in bytes.

    >>> import headrace
    >>> sorted(headrace.cluster_resources().keys() - {"GPU"})
    ['CPU', 'memory', 'object_store_memory']
    """
    session = _job.current().session
    return {
        "CPU": float(session.cores),
        **({"GPU": float(session.gpus)} if session.gpus else {}),
        "memory": float(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")),
        "object_store_memory": float(session.budget),
    }


@_membership.rays_on_a_cluster
def available_resources() -> dict[str, float]:
    """Returns `cluster_resources()` less the CPUs of actors and tasks, and what else is in use."""
    resources, taken, memory = cluster_resources(), usage(), _job.current().session.memory()
    used = {"CPU": taken.cpus, "GPU": taken.gpus, "object_store_memory": memory.in_use}
    return {name: max(0.0, total - used.get(name, 0)) for name, total in resources.items()}


@_membership.rays_on_a_cluster
def nodes() -> list[dict[str, Any]]:
    """Describes the job's one machine.

    >>> import headrace
    >>> [node["Resources"] for node in headrace.nodes()] == [headrace.cluster_resources()]
    True
    """
    return [
        {
            "NodeID": RuntimeContext().get_node_id(),
            "Alive": True,
            "alive": True,
            "NodeManagerAddress": "127.0.0.1",
            "NodeManagerHostname": os.uname().nodename,
            "NodeName": "127.0.0.1",
            "Resources": cluster_resources(),
            "Labels": {},
        }
    ]
