"""The command line of every engine's program: it times one job, checks it, and prints a line."""

import argparse
import dataclasses
import importlib
import json
import pathlib
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import numpy as np

from benchmarks.jobs import expected, work
from benchmarks.jobs.inputs import DATA_SETS, Inputs
from benchmarks.jobs.work import Array, Columns, Tally


@dataclasses.dataclass
class Outcome:
    """For a job that has more to say than a tally."""

    tally: Callable[[], Tally]
    """Called after the clock has stopped."""
    figures: dict[str, float | str] = dataclasses.field(default_factory=dict)


Job: TypeAlias = Callable[[Inputs], Tally | Outcome]


def parser(description: str | None, jobs: Iterable[str]) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("job", choices=list(jobs))
    made.add_argument("data", type=pathlib.Path, help="the folder of `python -m benchmarks data`")
    made.add_argument("--scale", type=float, default=1.0, help="the share of the full size")
    return made


def inputs_of(arguments: argparse.Namespace) -> Inputs:
    job, inputs = arguments.job, Inputs(arguments.data.resolve(), arguments.scale)
    if job in DATA_SETS and not inputs.facts_file(DATA_SETS[job]).exists():
        sys.exit(
            f"{inputs.folder(DATA_SETS[job])} has not been written. Run: python -m benchmarks data "
            f"--data {arguments.data} --jobs {job} --scale {inputs.scale:g}"
        )
    return inputs


def by_name(*jobs: Job) -> dict[str, Job]:
    return {job.__name__: job for job in jobs}


def preload(modules: Iterable[str]) -> None:
    """Keeps imports out of a job's time, without loading them for jobs that do not use them."""
    for module in modules:
        importlib.import_module(module)


def run(
    job: Job, inputs: Inputs, spilled_mib: Callable[[], float | None] = lambda: None
) -> dict[str, float | str]:
    start = time.perf_counter()
    outcome = job(inputs)
    end, cpu_at_end = time.perf_counter(), time.process_time()
    tally, figures = (
        (outcome.tally(), outcome.figures) if isinstance(outcome, Outcome) else (outcome, {})
    )
    expected.verify(job.__name__, inputs, tally)
    figures = {"job_s": end - start, **figures, "rows": tally.rows}
    figures["checksum"] = tally.total % 2**32 if isinstance(tally.total, int) else tally.total
    if tally.waits:
        p50, p95, longest = (np.percentile(tally.waits, [50, 95, 100]) * 1000).tolist()
        figures |= {"delay_p50_ms": p50, "delay_p95_ms": p95, "delay_max_ms": longest}
    if (spilled := spilled_mib()) is not None:
        figures["spilled_mib"] = spilled
    figures["check_s"] = time.perf_counter() - end
    figures["check_cpu_s"] = time.process_time() - cpu_at_end
    return figures


def print_result(figures: Mapping[str, float | str]) -> None:
    print("RESULT", json.dumps(figures), flush=True)


def main(
    description: str | None, jobs: Mapping[str, Job], imports: Mapping[str, list[str]] | None = None
) -> None:
    arguments = parser(description, jobs).parse_args()
    inputs = inputs_of(arguments)
    preload((imports or {}).get(arguments.job, []))
    print_result(run(jobs[arguments.job], inputs))


def consume_shuffled(inputs: Inputs, batches: Iterable[Columns]) -> Outcome:
    """The consumer of `small_batches`, whose check is too slow to be inside the job's time."""
    kept: list[tuple[Array, Array]] = []
    one, other = expected.SAMPLED
    waits = work.drain(batches, lambda batch: kept.append((batch[one].copy(), batch[other].copy())))
    return Outcome(lambda: dataclasses.replace(expected.tally_shuffled(inputs, kept), waits=waits))
