"""How the workers of a TorchTrainer form their process group."""

import contextlib
import dataclasses
import datetime
import fcntl
import os
import socket
import struct
import threading
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist

from headrace.data._torch._devices import own_devices, settle_devices
from headrace.runtime import _gpus, _notices
from headrace.train._session import get_context
from headrace.train.backend import Backend, BackendConfig

if TYPE_CHECKING:
    from headrace.train._workers import WorkerGroup

__all__ = ["TorchConfig"]

_INTERFACE_VARIABLES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")
_SIOCGIFADDR = 0x8915
_LEAVING_SECONDS = 5.0


@dataclasses.dataclass
class TorchConfig(BackendConfig):
    """The process group's `backend`, by default "nccl" with GPUs and otherwise "gloo".

    A collective fails after `timeout_s`. With either `init_method`, "env" or "tcp", the workers
    meet at `MASTER_ADDR` and `MASTER_PORT`.

    >>> from headrace.train.torch import TorchConfig
    >>> TorchConfig(backend="gloo", timeout_s=60)
    TorchConfig(backend='gloo', init_method='env', timeout_s=60)
    """

    backend: str | None = None
    init_method: str = "env"
    timeout_s: int = 1800

    def __post_init__(self) -> None:
        if self.init_method not in ("env", "tcp"):
            raise ValueError(f"init_method must be 'env' or 'tcp', not {self.init_method!r}.")
        if not self.timeout_s > 0:
            raise ValueError(f"timeout_s must be positive, not {self.timeout_s!r}.")

    @property
    def backend_cls(self) -> type[Backend]:
        return _TorchBackend


class _TorchBackend(Backend):
    def on_start(self, worker_group: "WorkerGroup", backend_config: TorchConfig) -> None:
        places: list[tuple[int, list[str]]] = worker_group.execute(_node_and_gpus)
        gpus = [[f"{node}/{name}" if node else name for name in names] for node, names in places]
        backend = _choose_backend(backend_config.backend, gpus)
        host, port = worker_group.execute_single(0, _listen)
        worker_group.execute(_join, backend, host, port, places, backend_config.timeout_s)

    def on_shutdown(self, worker_group: "WorkerGroup", backend_config: TorchConfig) -> None:
        worker_group.execute(_leave)


def _node_and_gpus() -> tuple[int, list[str]]:
    return get_context().get_node_rank(), _gpus.assigned()


def _choose_backend(asked: str | None, gpus: list[list[str]]) -> str:
    ranks_share_a_gpu = len({names[0] for names in gpus if names}) < sum(map(bool, gpus))
    if asked is None:
        if ranks_share_a_gpu:
            _notices.warn("Some workers share a GPU, which NCCL does not allow, so they use gloo.")
        return "nccl" if gpus[0] and not ranks_share_a_gpu else "gloo"
    if asked.lower() == "nccl" and not gpus[0]:
        raise ValueError("The backend 'nccl' needs GPUs: pass ScalingConfig(use_gpu=True).")
    if "nccl" in asked.lower() and ranks_share_a_gpu:
        raise ValueError(f"NCCL needs a GPU for each worker, but they were given {gpus}.")
    return asked


_listener: socket.socket | None = None
# It outlives the group. If the function made another, a rank might else reach a closing server.
_store: object = None


def _listen() -> tuple[str, int]:
    """Left to itself, torch would listen on every interface, at a port that may have been taken."""
    global _listener
    host = get_context()._host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    _listener = socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)
    return host, int(_listener.getsockname()[1])


def _interface_of(host: str) -> str | None:
    """Left to itself, gloo would take whatever address the machine's name has, often loopback."""
    with socket.socket() as control:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):  # it has no IPv4 address
                reply = fcntl.ioctl(control, _SIOCGIFADDR, struct.pack("40s", os.fsencode(name)))
                if socket.inet_ntoa(reply[20:24]) == host:
                    return name
    return None


def _join(
    backend: str, host: str, port: int, places: list[tuple[int, list[str]]], timeout_s: float
) -> None:
    global _store
    context = get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    # NCCL's direct transfers need each rank to see the GPUs of the others on its node.
    visible = [name for node, names in places if node == context.get_node_rank() for name in names]
    if visible:
        os.environ[_gpus.VARIABLE] = ",".join(dict.fromkeys(visible))
    device = settle_devices()[0]
    variables = {
        "RANK": rank,
        "WORLD_SIZE": size,
        "LOCAL_RANK": context.get_local_rank(),
        "LOCAL_WORLD_SIZE": context.get_local_world_size(),
        "NODE_RANK": context.get_node_rank(),
        "MASTER_ADDR": host,
        "MASTER_PORT": port,
        "ACCELERATE_TORCH_DEVICE": device,
    }
    os.environ.update({name: str(value) for name, value in variables.items()})
    if interface := _interface_of(context._host):
        for name in _INTERFACE_VARIABLES:
            os.environ.setdefault(name, interface)
    if device.type == "cuda":
        if not torch.cuda.is_available():
            raise RuntimeError(
                f"This worker was given GPU {_gpus.assigned()[0]}, but torch {torch.__version__} "
                "finds none that it can use. Check the driver, and that torch was built with CUDA."
            )
        torch.cuda.set_device(device)
    timeout = datetime.timedelta(seconds=timeout_s)
    _store = store = dist.TCPStore(  # type: ignore[attr-defined]
        host,
        port,
        size,
        is_master=rank == 0,
        timeout=timeout,
        multi_tenant=True,  # so that the function may make a group of its own at this port
        master_listen_fd=None if _listener is None else _listener.detach(),
    )
    dist.init_process_group(backend, timeout=timeout, world_size=size, rank=rank, store=store)


def _leave() -> None:
    """A collective that no other rank joined would hold this up until the group's timeout."""

    def destroy() -> None:
        if (device := own_devices()[0]).type == "cuda":
            torch.cuda.set_device(device)  # a new thread starts on the first GPU
        dist.destroy_process_group()

    if dist.is_initialized():
        thread = threading.Thread(target=destroy, daemon=True)
        thread.start()
        thread.join(_LEAVING_SECONDS)
