"""What each command of `python -m benchmarks` does with its arguments."""

import pathlib
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterable

from benchmarks.harness import comparison, machine, tuning
from benchmarks.harness.catalog import ENGINES, JOBS
from benchmarks.harness.checks import check
from benchmarks.harness.data import ensure
from benchmarks.harness.report import render
from benchmarks.harness.results import Results, Series
from benchmarks.harness.runner import ROOT, Runner
from benchmarks.jobs.inputs import Inputs


def run(arguments: Namespace) -> None:
    runner, path = _runner(arguments), arguments.out / "results.json"
    jobs, engines = arguments.jobs or list(JOBS), arguments.engines or list(ENGINES)
    if arguments.update:
        results = _continued(path, runner)
        known = {name for row in results.jobs.values() for name in row}
        engines = [name for name in engines if name in known] or engines
    else:
        if path.exists():
            path.replace(path.with_suffix(".previous.json"))
        results = _fresh(runner)
    comparison.compare(runner, results, jobs, engines, arguments.rounds, lambda: results.save(path))
    ours = [
        results.jobs[job].get(name, Series())
        for job in jobs
        for name in ("headrace", "headrace-cpp")
    ]
    if arguments.checks:
        check(runner, results, arguments.rounds, lambda: results.save(path))
        ours += results.checks.values()
    results.save(path)
    report(arguments)
    _exit_if_failed(ours, runner)


def checks(arguments: Namespace) -> None:
    runner, path = _runner(arguments), arguments.out / "results.json"
    results = _continued(path, runner) if path.exists() else _fresh(runner)
    check(runner, results, arguments.rounds, lambda: results.save(path))
    report(arguments)
    _exit_if_failed(results.checks.values(), runner)


def tune(arguments: Namespace) -> None:
    runner, jobs = _runner(arguments), arguments.jobs or list(JOBS)
    if reason := runner.why_unavailable("ray"):
        sys.exit(f"Ray is {reason}")
    ensure(runner.inputs, jobs)
    candidates = {
        name: usual if (given := getattr(arguments, name)) is None else given
        for name, usual in tuning.CANDIDATES.items()
    }
    lines = tuning.search(runner, jobs, candidates)
    print(f"\nFor {tuning.TABLE.relative_to(ROOT)}:\n\n{lines}")


def data(arguments: Namespace) -> None:
    ensure(Inputs(arguments.data, arguments.scale), arguments.jobs or JOBS)


def report(arguments: Namespace) -> None:
    path = arguments.out / "results.json"
    results = _load(path)
    path.with_suffix(".md").write_text(render(results))
    print(f"Wrote {path.with_suffix('.md')}")
    for suffix in (".svg", ".png"):
        path.with_suffix(suffix).unlink(missing_ok=True)
    if results.jobs:
        python = arguments.peers / "bin" / "python"
        command = [python, "-m", "benchmarks.harness.chart", path]
        if python.exists() and subprocess.call(command, cwd=ROOT) == 0:
            print(f"Wrote {path.with_suffix('.svg')} and .png, and headline.svg")
        else:
            print(f"No chart was drawn. It needs matplotlib in {arguments.peers}", file=sys.stderr)


def _runner(arguments: Namespace) -> Runner:
    inputs = Inputs(arguments.data, arguments.scale)
    return Runner(inputs, arguments.peers, arguments.out / "logs", arguments.timeout)


def _fresh(runner: Runner) -> Results:
    return Results(runner.inputs.scale, machine.hardware(), machine.versions(runner))


def _load(path: pathlib.Path) -> Results:
    if not path.exists():
        sys.exit(f"There is no {path}. `python -m benchmarks run` writes it.")
    return Results.load(path)


def _continued(path: pathlib.Path, runner: Runner) -> Results:
    """Loads results to add to, if their heading would also be true of the new runs."""
    results, now = _load(path), _fresh(runner)
    for field in ("scale", "machine", "versions"):
        if getattr(results, field) != getattr(now, field):
            sys.exit(
                f"{path} has the {field} {getattr(results, field)}, and this run "
                f"{getattr(now, field)}. Pass --out to keep them apart."
            )
    return results


def _exit_if_failed(ours: Iterable[Series], runner: Runner) -> None:
    if any(series.failures for series in ours):
        sys.exit(f"Headrace failed in a run. Its output is in {runner.logs}")
