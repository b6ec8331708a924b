"""A report on the job's memory."""

from headrace.runtime import _context, _job, _membership

__all__ = ["memory_summary"]


def memory_summary(
    address: str | None = None,
    group_by: str = "NODE_ADDRESS",
    sort_by: str = "OBJECT_SIZE",
    units: str = "B",
    line_wrap: bool = True,
    stats_only: bool = False,
    num_entries: int | None = None,
) -> str:
    """Returns the totals of the engine's memory and of the runtime's objects, as text.

    On a cluster it describes this node's engine, and leaves the objects to Ray's own function.
    There is no table of single objects, so the arguments that lay one out have no effect.
    """
    if address is not None:
        raise NotImplementedError(f"Headrace does not implement memory_summary({address=}).")
    memory = _job.current().session.memory()
    lines = [
        f"Engine: {_mib(memory.in_use)} in use of a budget of {_mib(memory.budget)}, "
        f"{_mib(memory.peak)} at the peak, {_mib(memory.cached)} cached",
        f"Shared memory: {_mib(memory.arena_in_use)} in use, "
        f"{_mib(memory.arena_resident)} resident",
        f"Spilled: {_mib(memory.spilled)}",
    ]
    if not _membership.on_ray():
        usage = _context.usage()
        lines.append(f"Objects: {usage.objects}, of {_mib(usage.object_bytes)}")
    return "\n".join(lines)


def _mib(size: int) -> str:
    return f"{size / (1 << 20):.1f} MiB"
