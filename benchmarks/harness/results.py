"""The results file, and the statistics of the runs in it."""

import dataclasses
import json
import pathlib
import statistics
from typing import Any, NamedTuple

from benchmarks.harness.runner import Run


class Spread(NamedTuple):
    median: float
    least: float
    most: float


@dataclasses.dataclass
class Series:
    """The runs of one job on one engine, or the reason that there are none."""

    runs: list[Run] = dataclasses.field(default_factory=list)
    skipped: str | None = None
    note: str | None = None

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.runs if "failure" in run]

    def spread(self, figure: str) -> Spread | None:
        """Covers the runs that finished."""
        values = [run[figure] for run in self.runs if figure in run]
        return Spread(statistics.median(values), min(values), max(values)) if values else None

    def median(self, figure: str) -> float | None:
        spread = self.spread(figure)
        return spread.median if spread else None


@dataclasses.dataclass
class Results:
    scale: float
    machine: dict[str, str]
    versions: dict[str, dict[str, str]]
    """By environment and package."""
    jobs: dict[str, dict[str, Series]] = dataclasses.field(default_factory=dict)
    """By job and engine."""
    checks: dict[str, Series] = dataclasses.field(default_factory=dict)
    measured: dict[str, str] = dataclasses.field(default_factory=dict)
    """When each job and the checks were run, and at which revision."""

    def save(self, path: pathlib.Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")
        partial.replace(path)

    @classmethod
    def load(cls, path: pathlib.Path) -> "Results":
        def revive(stored: dict[str, Any]) -> dict[str, Series]:
            return {name: Series(**fields) for name, fields in stored.items()}

        fields = json.loads(path.read_text())
        fields["jobs"] = {job: revive(engines) for job, engines in fields["jobs"].items()}
        fields["checks"] = revive(fields["checks"])
        return cls(**fields)


def time_figure(job: str) -> str:
    """A job's time leaves out imports and the engine's start, unless those are its subject."""
    return "wall_s" if job == "first_batch" else "job_s"
