"""Counts the instructions of small jobs in all their processes, on this build and on another.

The other is a folder that `pip install --target` has put Headrace in. It needs a recent
Valgrind, and at most 8 GiB of usable memory, whose addresses Valgrind must be able to map.
"""

import argparse
import contextlib
import os
import pathlib
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import psutil


def ready_batches(data: Any, size: int) -> int:
    """Batches of one column that are at hand, and an empty loop: the least that a batch costs."""
    return sum(1 for _ in data.range(size * 6_400_000).iter_batches(batch_size=32)) // 200_000


def small_blocks(data: Any, size: int) -> int:
    """Blocks of ten rows through two functions that do nothing: the least that a block costs."""
    rows = data.range(size * 10_000, override_num_blocks=max(size * 1000, 1))
    return int(rows.map_batches(lambda batch: batch).map_batches(lambda b: b).count() // 10_000)


def tensors(data: Any, size: int) -> int:
    """As in `bulk_ingest`."""
    rows = data.range_tensor(size * 40_960, shape=(1280,))
    doubled = rows.map_batches(lambda frame: frame * 2, batch_format="pandas")
    return sum(1 for _ in doubled.iter_batches(batch_size=4096)) // 10


def row_map(data: Any, size: int) -> int:
    rows = data.range(size * 100_000).map(lambda row: {"twice": row["id"] * 2})
    return sum(1 for _ in rows.iter_batches(batch_size=1000)) // 100


JOBS: dict[str, Callable[[Any, int], int]] = {
    job.__name__: job for job in (ready_batches, small_blocks, tensors, row_map)
}
_SIZES = (1, 5)
"""The difference between them leaves out the imports, which each forked process counts again."""
_REPEATABLE = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
"""OpenBLAS's idle threads spin, for a different number of instructions in each run."""


def run_job(name: str, size: int) -> None:
    import tqdm  # noqa: F401  Valgrind makes some runs long enough to show their progress

    import headrace

    headrace.init(num_cpus=1)
    if JOBS[name](headrace.data, size) != size:
        sys.exit(f"{name} gave other rows than it should")
    # The job's end would kill them in a way that leaves Valgrind no time to write.
    children = psutil.Process().children(recursive=True)
    for child in children[1:]:
        with contextlib.suppress(psutil.Error):
            child.send_signal(signal.SIGTERM)
    time.sleep(2)


def count(name: str, size: int, build: str | None) -> int:
    with tempfile.TemporaryDirectory() as folder:
        options = ["-q", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes"]
        command = [sys.executable, __file__, f"--run={name}", f"--size={size}"]
        subprocess.run(
            ["valgrind", *options, f"--cachegrind-out-file={folder}/%p", *command],
            env=os.environ | _REPEATABLE | ({"PYTHONPATH": build} if build else {}),
            check=True,
        )
        texts = [path.read_text(errors="replace") for path in pathlib.Path(folder).iterdir()]
    return sum(int(total) for text in texts for total in re.findall(r"\nsummary: (\d+)", text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--run", help=argparse.SUPPRESS)
    parser.add_argument("--size", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run:
        run_job(arguments.run, arguments.size)
        return
    if not arguments.other:
        parser.error("the other build's folder is needed")
    for name in arguments.jobs:
        ours, theirs = (
            count(name, _SIZES[1], build) - count(name, _SIZES[0], build)
            for build in (None, arguments.other)
        )
        print(f"{name}: {ours:,} beside {theirs:,}, {ours / theirs - 1:+.2%}", flush=True)


if __name__ == "__main__":
    main()
