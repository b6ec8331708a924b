"""Keeps the engines off the network.

Left alone, Ray and the AWS SDK ask cloud metadata addresses where they are, Daft reports its use,
and the tree trainers listen on every interface.
"""

import contextlib
import ctypes
import fcntl
import os
import pathlib
import socket
import struct
import sys
import tempfile
from collections.abc import Iterator

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_IFREQ = struct.Struct("16sH22x")

_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # nodes take 127.0.0.1 as their address
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_DEFAULT_REGION": "us-west-2",
    "DAFT_ANALYTICS_ENABLED": "0",
    "SCARF_NO_ANALYTICS": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
}


def enter() -> None:
    """Moves this process to a new network that has only loopback, or exits.

    Without root that takes a user namespace, which a process can only make before it has threads.
    """
    user, group = os.getuid(), os.getgid()
    if not _unshare(_CLONE_NEWNET):
        if not _unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
            sys.exit(
                f"Cannot make a network namespace ({os.strerror(ctypes.get_errno())}), and the "
                "engines are not run without one. Run as root, or allow user namespaces."
            )
        pathlib.Path("/proc/self/setgroups").write_text("deny")
        pathlib.Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        pathlib.Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, _IFREQ.pack(b"lo", _IFF_UP))


def require() -> None:
    """Exits unless loopback is all that there is. A peer's program calls it before it starts."""
    if interfaces := _interfaces_up() - {"lo"}:
        sys.exit(
            f"This engine is not started with a network ({', '.join(sorted(interfaces))}). "
            "Put `python -m benchmarks isolate` before the command."
        )


@contextlib.contextmanager
def environment() -> Iterator[dict[str, str]]:
    """Gives the variables for one run, with a home and a temporary folder that go after it."""
    with tempfile.TemporaryDirectory(prefix="b", ignore_cleanup_errors=True) as home:
        # Ray asks who its cloud provider is unless it finds this file.
        pathlib.Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("AWS_")
            and not name.lower().endswith("_proxy")
            and name not in ("RAY_ADDRESS", "PYTHONDONTWRITEBYTECODE")
        }
        yield inherited | _SETTINGS | {"HOME": home, "TMPDIR": home, "RAY_TMPDIR": home}


def _unshare(flags: int) -> bool:
    return bool(ctypes.CDLL(None, use_errno=True).unshare(flags) == 0)


def _interfaces_up() -> set[str]:
    def is_up(name: str) -> bool:
        reply = fcntl.ioctl(control, _SIOCGIFFLAGS, _IFREQ.pack(name.encode(), 0))
        return bool(_IFREQ.unpack(reply)[1] & _IFF_UP)

    with socket.socket() as control:
        return {name for _, name in socket.if_nameindex() if is_up(name)}
