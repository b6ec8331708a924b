"""Costs of Headrace that no whole job shows: a ready batch, a report, and doing nothing."""

import contextlib
import os
import pathlib
import tempfile
import threading
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa

import headrace
from benchmarks.harness.measure import process_table
from benchmarks.jobs import program, work
from benchmarks.jobs.inputs import Inputs
from benchmarks.jobs.work import WrongOutputError


def ready_batch(inputs: Inputs) -> dict[str, float]:
    return {f"columns_{width}_us": _batch_microseconds(inputs, width) for width in (1, 41, 1000)}


def report(inputs: Inputs) -> dict[str, float]:
    from headrace.train.data_parallel_trainer import DataParallelTrainer

    reports = inputs.scaled(20_000)

    def loop() -> None:
        start = time.perf_counter()
        for step in range(reports):
            headrace.train.report({"step": step, "loss": 1 / (step + 1)})
        headrace.train.report({"seconds": time.perf_counter() - start})

    with tempfile.TemporaryDirectory() as storage:
        result = DataParallelTrainer(
            loop,
            scaling_config=headrace.train.ScalingConfig(num_workers=1),
            run_config=headrace.train.RunConfig(storage_path=storage),
        ).fit()
    if result.metrics is None:
        raise WrongOutputError("no report arrived")
    return {"report_us": 1e6 * result.metrics["seconds"] / reports}


def at_rest(inputs: Inputs) -> dict[str, float]:
    """Watches a job between two passes, and in a pass whose consumer has stopped asking."""
    seconds = max(0.1, 3 * inputs.scale)

    def batches(rows: int) -> headrace.data.Dataset:
        return headrace.data.range(rows).map_batches(lambda batch: {"id": batch["id"] + 1})

    batches(1_000_000).take_batch(1_000_000)
    idle = _cpu_ms_per_second(seconds)
    unfinished = iter(batches(10**12).iter_batches())
    next(unfinished)
    return {"idle_ms_per_s": idle, "blocked_ms_per_s": _cpu_ms_per_second(seconds)}


def _batch_microseconds(inputs: Inputs, width: int) -> float:
    """The mean over a materialised dataset, with the steps from block to block and the freeing."""
    count = 1 + inputs.scaled(min(200_000, 1_500_000 // width))
    rows = work.BATCH_ROWS["small_batches"]
    values = np.random.default_rng(0).random((width, count * rows), np.float32)
    table = pa.table({f"column_{index}": column for index, column in enumerate(values)})
    batches = iter(headrace.data.from_arrow(table).materialize().iter_batches(batch_size=rows))
    batch = next(batches)
    start = time.perf_counter()
    for _ in range(count - 1):
        batch = next(batches)
    seconds = time.perf_counter() - start
    if not np.array_equal(list(batch.values()), values[:, -rows:]):
        raise WrongOutputError(f"the last batch of {width} columns is not the last rows")
    return 1e6 * seconds / (count - 1)


def _cpu_ms_per_second(seconds: float) -> float:
    time.sleep(seconds / 3)  # lets the stages fill their queues
    before = _thread_nanoseconds()
    time.sleep(seconds)
    used = sum(now - before.get(thread, 0) for thread, now in _thread_nanoseconds().items())
    return used / 1e6 / seconds


def _thread_nanoseconds() -> dict[int, int]:
    """The CPU time of each thread of this process and its descendants, but for the caller."""
    parents = {pid: int(fields[1]) for pid, fields in process_table().items()}
    family = [os.getpid()]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    times = {}
    for pid in family:
        for task in pathlib.Path("/proc", str(pid), "task").glob("*"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                times[int(task.name)] = int((task / "schedstat").read_text().split()[0])
    if not times.pop(threading.get_native_id(), 0):
        raise OSError("this kernel does not count time in /proc/PID/task/TID/schedstat")
    return times


PROBES: dict[str, Callable[[Inputs], dict[str, float]]] = {
    probe.__name__: probe for probe in (ready_batch, report, at_rest)
}

if __name__ == "__main__":
    arguments = program.parser(__doc__, PROBES).parse_args()
    program.print_result(PROBES[arguments.job](program.inputs_of(arguments)))
