"""The bytes of a value: a `bytes` if they are few, otherwise a file in memory."""

import ctypes
import functools
import mmap
import os
import resource
import weakref
from collections.abc import Sequence
from typing import TypeAlias

_SMALLEST_SEGMENT = 256 << 10


class Segment:
    """Owns a memfd that is never written again. The kernel frees it with its last user."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        _segments.add(self)

    def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)

    __del__ = close


Blob: TypeAlias = bytes | Segment
_segments: "weakref.WeakSet[Segment]" = weakref.WeakSet()


def join(parts: Sequence[bytes | memoryview]) -> Blob:
    if sum(map(len, parts)) < _SMALLEST_SEGMENT:
        return b"".join(parts)
    segment = Segment(os.memfd_create("headrace-object"))
    if not _can_spare(segment):
        segment.close()
        return b"".join(parts)
    with open(segment.fd, "wb", closefd=False) as file:
        file.writelines(parts)
    return segment


def adopt(fd: int) -> Blob:
    """Takes over a segment's descriptor from another process."""
    segment = Segment(fd)
    return segment if _can_spare(segment) else bytes(view(segment))


def size(blob: Blob) -> int:
    return len(blob) if isinstance(blob, bytes) else os.fstat(blob.fd).st_size


def view(blob: Blob) -> memoryview:
    """Returns the bytes. A segment's are mapped copy-on-write, and need no descriptor."""
    if isinstance(blob, bytes):
        return memoryview(blob)
    # The mmap module would keep a descriptor open for as long as any array views the mapping.
    libc, length = _libc(), size(blob)
    access = mmap.PROT_READ | mmap.PROT_WRITE
    address = libc.mmap(None, length, access, mmap.MAP_PRIVATE, blob.fd, 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), f"cannot map an object of {length} bytes")
    pages = (ctypes.c_char * length).from_address(address)
    weakref.finalize(pages, libc.munmap, address, length).atexit = False
    return memoryview(pages).cast("B")


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    pointer, length, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.argtypes = [pointer, length, integer, integer, integer, ctypes.c_long]
    libc.mmap.restype = pointer
    libc.munmap.argtypes = [pointer, length]
    return libc


def _can_spare(segment: Segment) -> bool:
    """Whether its descriptor may stay open. All lower ones are in use, the program's own too."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return len(_segments) <= limit // 4 and segment.fd < limit // 2


def _close_after_fork() -> None:
    for segment in list(_segments):
        segment.close()


os.register_at_fork(after_in_child=_close_after_fork)
