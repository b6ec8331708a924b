"""Runs a command, and takes its wall time, CPU time and peak memory.

CPU and memory are the whole machine's, less what was in use at the start. That counts every helper
process, and each shared page once, but it needs a machine that is otherwise idle.
"""

import contextlib
import ctypes
import dataclasses
import os
import pathlib
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

_SAMPLE_SECONDS = 0.01
_PR_SET_CHILD_SUBREAPER = 36
_RESERVE_MIB = 400  # below this the kernel would soon choose a process to kill, maybe not ours


@dataclasses.dataclass
class Usage:
    failure: str | None
    wall_s: float
    cpu_s: float
    peak_mib: float


def measure(
    command: Sequence[str],
    *,
    folder: pathlib.Path,
    environment: Mapping[str, str],
    output: IO[bytes],
    timeout: float,
) -> Usage:
    baseline = peak = _settled_mib()
    failure = None
    with _ending_descendants():
        cpu_before, start = _others_cpu_seconds(), time.perf_counter()
        child = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        exited = os.pidfd_open(child.pid)
        try:
            while not failure and not select.select([exited], [], [], _SAMPLE_SECONDS)[0]:
                in_use, available = _memory_mib()
                baseline, peak = min(baseline, in_use), max(peak, in_use)
                if available < _RESERVE_MIB:
                    failure = "ran out of memory"
                elif time.perf_counter() - start > timeout:
                    failure = f"timed out after {timeout:g} s"
            wall, cpu = time.perf_counter() - start, _others_cpu_seconds() - cpu_before
        finally:
            os.close(exited)
            child.kill()
            child.wait()
    if not failure and child.returncode:
        failure = f"exit status {child.returncode}"
    return Usage(failure, wall, max(cpu, 0), peak - baseline)


def process_table() -> dict[int, list[str]]:
    """Gives each process's fields of /proc/PID/stat from its state on: parent, group, session..."""
    table = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            stat = pathlib.Path("/proc", entry, "stat").read_text(errors="replace")
            table[int(entry)] = stat.rpartition(")")[2].split()
    return table


@contextlib.contextmanager
def _ending_descendants() -> Iterator[None]:
    """Adopts what a command leaves behind, and ends it, or it would count against the next one."""

    def children() -> set[int]:
        return {pid for pid, fields in process_table().items() if int(fields[1]) == os.getpid()}

    prctl, earlier = ctypes.CDLL(None).prctl, children()
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        while orphans := children() - earlier:
            for pid in orphans:
                os.kill(pid, signal.SIGKILL)
            for pid in orphans:
                os.waitpid(pid, 0)
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def _memory_mib() -> tuple[float, float]:
    """Returns what processes hold, without the cache of files, and what is left."""
    fields = pathlib.Path("/proc/meminfo").read_text()

    def mib(name: str) -> float:
        return int(fields.partition(f"\n{name}:")[2].split(maxsplit=1)[0]) / 1024

    return mib("AnonPages") + mib("Shmem") + mib("PageTables"), mib("MemAvailable")


def _settled_mib() -> float:
    """Waits while earlier processes give memory back, which they do at gigabytes a second."""
    now = _memory_mib()[0]
    for _ in range(300):
        time.sleep(0.2)
        before, now = now, _memory_mib()[0]
        if before - now < 2:
            break
    return now


def _others_cpu_seconds() -> float:
    with open("/proc/stat") as lines:
        user, nice, system, _, _, irq, softirq = map(int, lines.readline().split()[1:8])
    ticks = user + nice + system + irq + softirq
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()
