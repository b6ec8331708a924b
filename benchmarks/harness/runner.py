"""Runs one job on one engine, in a process of its own, and returns its figures."""

import contextlib
import dataclasses
import json
import os
import pathlib
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from benchmarks.harness import isolation
from benchmarks.harness.catalog import ENGINES
from benchmarks.harness.measure import measure
from benchmarks.jobs.inputs import DATA_SETS, Inputs

ROOT = pathlib.Path(__file__).resolve().parents[2]

Run: TypeAlias = dict[str, Any]
"""The figures of one run, or else its "failure"."""


@dataclasses.dataclass
class Runner:
    inputs: Inputs
    peers: pathlib.Path
    logs: pathlib.Path
    timeout: float

    def python(self, is_peer: bool) -> str:
        return str(self.peers / "bin" / "python") if is_peer else sys.executable

    def why_unavailable(self, engine: str) -> str | None:
        """Imports the engine, which also leaves its bytecode on disk and its files in the cache."""
        python = self.python(ENGINES[engine].is_peer)
        if not os.path.exists(python):
            return "not installed: the peers have no environment"
        program = f"import benchmarks.jobs.program, {ENGINES[engine].imports}"
        with isolation.environment() as environment:
            done = subprocess.run(
                [python, "-c", program], cwd=ROOT, env=environment, capture_output=True, text=True
            )
        return f"not installed: {_last_line(done.stderr)}" if done.returncode else None

    def run(self, job: str, engine: str, settings: Mapping[str, int] | None = None) -> Run:
        launcher = ["-m", "headrace", "run"] if engine == "headrace" else []
        options = [f"--{name.replace('_', '-')}={mib}" for name, mib in (settings or {}).items()]
        python = [self.python(ENGINES[engine].is_peer), *launcher]
        command = [*python, "-m", f"benchmarks.jobs.{ENGINES[engine].module}"]
        return self._run(command, job, options, f"{job}.{engine}")

    def run_under(self, launcher: list[str], job: str, engine: str) -> Run:
        """The launcher is given the program's file."""
        program = ROOT / "benchmarks" / "jobs" / f"{ENGINES[engine].module}.py"
        command = ["env", f"PYTHONPATH={search_path()}", *launcher, str(program)]
        return self._run(command, job, [], f"{job}.{engine}")

    def probe(self, name: str) -> Run:
        return self._run([sys.executable, "-m", "benchmarks.jobs.probes"], name, [], name)

    def _run(self, command: list[str], job: str, options: list[str], name: str) -> Run:
        if job in DATA_SETS:
            _read_into_cache(self.inputs.files(DATA_SETS[job]))
        arguments = [job, str(self.inputs.root), f"--scale={self.inputs.scale}", *options]
        self.logs.mkdir(parents=True, exist_ok=True)
        log = self.logs / f"{name}.log"
        with isolation.environment() as environment, log.open("wb") as output:
            usage = measure(
                [*command, *arguments],
                folder=ROOT,
                environment=environment,
                output=output,
                timeout=self.timeout,
            )
        text = log.read_text(errors="replace")
        results = re.findall(r"RESULT (\{.*?\})", text)  # a progress bar may share its line
        if usage.failure or not results:
            log.replace(log.with_suffix(".failed.log"))  # or the next round would overwrite it
            return {"failure": usage.failure or "printed no result", "output": _last_line(text)}
        figures: Run = json.loads(results[-1])
        return figures | {
            "wall_s": usage.wall_s - figures.pop("check_s", 0),
            "cpu_s": usage.cpu_s - figures.pop("check_cpu_s", 0),
            "peak_mib": usage.peak_mib,
        }


def search_path() -> str:
    """For a program that is run as a file, and for its workers."""
    return os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))


def describe(run: Run) -> str:
    if "failure" in run:
        return f"FAILED, {run['failure']}: {run['output']}"
    shown = [name for name in run if name.endswith(("_s", "_us", "peak_mib"))]
    return "  ".join(f"{name} {run[name]:.4g}" for name in shown)


@contextlib.contextmanager
def pinned(cores: int) -> Iterator[None]:
    """Limits this process, and so the runs that it starts, to some of its cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _read_into_cache(paths: list[str]) -> None:
    """An earlier run may have pushed the files out, and the disk is not what is being measured."""
    buffer = bytearray(1 << 20)
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:300]
