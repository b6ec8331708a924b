"""Runs each job on each engine in turn, round after round."""

from collections.abc import Callable, Sequence

from benchmarks.harness import data, machine, tuning
from benchmarks.harness.catalog import ENGINES
from benchmarks.harness.results import Results, Series
from benchmarks.harness.runner import Runner, describe


def compare(
    runner: Runner,
    results: Results,
    jobs: Sequence[str],
    engines: Sequence[str],
    rounds: int,
    save: Callable[[], None],
) -> None:
    """Replaces what `results` has for the jobs.

    A job's rounds follow one another, so that the figures in a ratio are minutes apart at most.
    """
    data.ensure(runner.inputs, jobs)
    unavailable = {engine: runner.why_unavailable(engine) for engine in engines}
    tuned = tuning.load()
    for job in jobs:
        row = {name: _planned(job, name, unavailable[name], tuned.get(job)) for name in engines}
        results.jobs[job], results.measured[job] = row, machine.stamp()
        for _ in range(rounds):
            for engine, series in row.items():
                timed_out = any(run["failure"].startswith("timed out") for run in series.failures)
                if series.skipped or timed_out:
                    continue
                run = runner.run(job, engine, tuned[job] if engine == "ray-tuned" else None)
                series.note = run.pop("note", series.note)
                series.runs.append(run)
                print(f"{job:18} {engine:11} {describe(run)}", flush=True)
                save()


def _planned(job: str, name: str, unavailable: str | None, tuned: tuning.Settings | None) -> Series:
    engine = ENGINES[name]
    if job not in engine.jobs:
        return Series(skipped=engine.why_not_the_others)
    if unavailable:
        return Series(skipped=unavailable)
    if name == "ray-tuned":
        if tuned is None:
            return Series(skipped="no search was made")
        if not tuned:
            return Series(skipped="no setting that was tried beat the defaults")
        return Series(note=tuning.describe(tuned))
    return Series(note=engine.notes.get(job))
