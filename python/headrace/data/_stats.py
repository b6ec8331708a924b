"""What happened in a pass over a dataset, as text."""

from headrace._native import core


def describe_pass(stream: core.Stream, batches: int) -> str:
    """Describes a stream that has been closed, of which the user took `batches`."""
    stats = stream.stats
    lines = []
    for number, stage in enumerate(stats.stages, 1):
        lines += [
            f"Stage {number} {stage.name}:",
            f"  {stage.rows:,} rows, {_size(stage.bytes)}, in {stage.blocks:,} blocks "
            f"from {stage.tasks:,} tasks; workers busy for {stage.busy_seconds:.3f} s",
        ]
        if stage.retries:
            lines.append(f"  Retries: {stage.retries:,}")
        if stage.limited_by_order:
            lines.append(
                "  Keeping the order left workers idle behind a slow or long task; "
                "execution_options.preserve_order=False would not"
            )
    lines.append(
        f"Consumer: {batches:,} batches; waited {stream.waited_seconds:.3f} s "
        f"of the pass's {stats.seconds:.3f} s"
    )
    if stats.nodes:
        share = stats.crossed_bytes / max(stats.handed_bytes, 1)
        lines.append(
            f"Nodes: {stats.nodes:,}; crossed between them: {_size(stats.crossed_bytes)} "
            f"of {_size(stats.handed_bytes)} ({share:.2%})"
        )
    if stats.dropped_rows:
        lines.append(f"Dropped to make the shares equal: {stats.dropped_rows:,} rows")
    if stats.skips:
        lines.append(f"Skipped for their errors: {stats.skips:,} blocks or files")
        lines += [f"  {note}" for note in stats.skipped]
        if unlisted := stats.skips - len(stats.skipped):
            lines.append(f"  and {unlisted:,} more")
    cause = "on the nodes" if stats.nodes else "for absent consumers"
    lines.append(f"Spilled {cause}: {_size(stats.spilled_bytes)}")
    return "\n".join(lines) + "\n"


def _size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} TiB"
