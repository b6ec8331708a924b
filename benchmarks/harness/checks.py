"""Measures Headrace alone: its fixed costs, and how it grows with cores and with its input."""

import dataclasses
import json
import subprocess
from collections.abc import Callable

from benchmarks.harness import data, machine
from benchmarks.harness.results import Results, Series
from benchmarks.harness.runner import ROOT, Run, Runner, describe, pinned
from benchmarks.jobs.inputs import Inputs, cores

MICRO_BENCHMARKS = ROOT / "build/release/benchmarks/cpp/micro_benchmarks"
PROBES = ["ready_batch", "report", "at_rest"]
CPU_BOUND = ["row_map", "jpeg_loader"]
# What grows tenfold: the job before, its share of the scale, and the job after.
TENFOLD = {
    "rows": ("bulk_ingest", 0.1, "bulk_ingest"),
    "files": ("small_files", 0.1, "small_files"),
    "columns": ("narrow_table", 1.0, "wide_table"),
}


def check(runner: Runner, results: Results, rounds: int, save: Callable[[], None]) -> None:
    """Replaces the checks in `results`."""

    def job(name: str, share: float = 1.0, on_cores: int = cores()) -> Callable[[], Run]:
        inputs = Inputs(runner.inputs.root, runner.inputs.scale * share)
        data.ensure(inputs, [name])

        def run() -> Run:
            with pinned(on_cores):
                return dataclasses.replace(runner, inputs=inputs).run(name, "headrace")

        return run

    def probe(name: str) -> Callable[[], Run]:
        return lambda: runner.probe(name)

    plan = {name: probe(name) for name in PROBES}
    if MICRO_BENCHMARKS.exists():
        plan["scheduler"] = _scheduler
    if cores() >= 2:
        plan |= {f"{name} on {n}": job(name, on_cores=n) for name in CPU_BOUND for n in (1, 2)}
    for what, (before, share, after) in TENFOLD.items():
        plan |= {f"{what} x1": job(before, share), f"{what} x10": job(after)}

    results.checks = {name: Series() for name in plan}
    results.measured["checks"] = machine.stamp()
    for _ in range(rounds):
        for name, start in plan.items():
            run = start()
            results.checks[name].runs.append(run)
            print(f"{name:30} {describe(run)}", flush=True)
            save()


def _scheduler() -> Run:
    """The rate of the slowest of Google Benchmark's cases."""
    options = ["--benchmark_filter=^schedule", "--benchmark_format=json"]
    done = subprocess.run([MICRO_BENCHMARKS, *options], capture_output=True, text=True)
    cases = json.loads(done.stdout)["benchmarks"] if done.returncode == 0 else []
    if not cases or any(case.get("error_occurred") for case in cases):
        return {"failure": "a case failed", "output": done.stderr.strip()[-300:]}
    return {"blocks_per_s": min(case["items_per_second"] for case in cases)}
