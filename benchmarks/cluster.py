"""Times two jobs on a cluster of two nodes on this machine, beside Ray Data on the same.

It also counts the bytes that cross nodes with one consumer on each, and the coordinator's CPU time.
It fails if Headrace is less than 3 times as fast, or 5% of the bytes cross.
"""

import argparse
import json
import pathlib
import statistics
import subprocess
import sys
from typing import Any

from benchmarks.harness import isolation
from benchmarks.harness.data import ensure
from benchmarks.harness.runner import ROOT, Run, Runner, describe, search_path
from benchmarks.jobs.inputs import Inputs, cores

JOBS = ("bulk_ingest", "parquet_split")
LEAST_RATIO, MOST_CROSSED = 3, 0.05
RAYS_STORE_MIB = 3072
"""For each node. Together they have what Ray would take on one."""


def launcher(runner: Runner, on_ray: bool) -> list[str]:
    options = ["--ray", f"--store-mib={RAYS_STORE_MIB}"] if on_ray else []
    script = ROOT / "tests" / "python" / "clusters.py"
    return [runner.python(on_ray), str(script), f"--cpus={cores()}", *options]


def compare(runner: Runner, job: str, rounds: int) -> bool:
    runs: dict[str, list[Run]] = {"headrace": [], "ray": []}
    for _ in range(rounds):
        for engine, series in runs.items():
            series.append(runner.run_under(launcher(runner, engine == "ray"), job, engine))
            print(f"{job}, {engine}: {describe(series[-1])}", flush=True)
            if "failure" in series[-1]:
                return False
    ours, rays = (
        [statistics.median(run[name] for run in series) for name in ("job_s", "peak_mib")]
        for series in runs.values()
    )
    print(
        f"== {job}: {ours[0]:.2f} s and {ours[1]:.0f} MiB, beside Ray's {rays[0]:.2f} s and "
        f"{rays[1]:.0f} MiB: {rays[0] / ours[0]:.1f} times as fast"
    )
    return bool(rays[0] / ours[0] >= LEAST_RATIO)


def count_crossings(runner: Runner, job: str, rounds: int) -> bool:
    inputs = runner.inputs
    program = [
        str(ROOT / "benchmarks" / "jobs" / "crossing.py"),
        job,
        str(inputs.root),
        f"--scale={inputs.scale}",
    ]
    shares: list[float] = []
    for _ in range(rounds):
        with isolation.environment() as environment:
            output = subprocess.check_output(
                [*launcher(runner, False), *program],
                env=environment | {"PYTHONPATH": search_path()},
                text=True,
            )
        figures: dict[str, Any] = json.loads(output.rpartition("RESULT ")[2].splitlines()[0])
        print(f"== {job}, one consumer a node: {figures}", flush=True)
        shares += [share for name, share in figures.items() if name.startswith("crossed")]
    return max(shares) < MOST_CROSSED


def main() -> None:
    out = ROOT / "build" / "bench"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=pathlib.Path, default=out / "data")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    isolation.enter()
    inputs = Inputs(arguments.data.resolve(), arguments.scale)
    runner = Runner(inputs, out / "peers", out / "cluster-logs", timeout=600)
    ensure(inputs, arguments.jobs)
    met = [
        check(runner, job, arguments.rounds)
        for job in arguments.jobs
        for check in (compare, count_crossings)
    ]
    if not all(met):
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
