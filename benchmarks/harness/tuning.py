"""Searches for the block size and object store size that give Ray its best time."""

import math
import tomllib
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from benchmarks.harness import runner as running
from benchmarks.harness.results import time_figure

Settings: TypeAlias = dict[str, int]

TABLE = running.ROOT / "benchmarks" / "ray_tuning.toml"
CANDIDATES = {"block_mib": [8, 32], "store_mib": [1024, 18000]}
_LEAST_GAIN = 1.05  # between single runs, a smaller one is noise


def load() -> dict[str, Settings]:
    return tomllib.loads(TABLE.read_text())


def describe(settings: Settings) -> str:
    return ", ".join(f"{name} = {value}" for name, value in settings.items()) or "defaults"


def best(seconds: Callable[[Settings], float], candidates: Mapping[str, list[int]]) -> Settings:
    """Tries the settings one after the other, each on top of the best so far."""
    chosen: Settings = {}
    least = seconds(chosen)
    for name, values in candidates.items():
        trials = [(seconds(chosen | {name: value}), value) for value in values]
        time, value = min(trials, default=(math.inf, 0))
        if time * _LEAST_GAIN < least:
            chosen, least = chosen | {name: value}, time
    return chosen


def search(runner: running.Runner, jobs: Iterable[str], candidates: Mapping[str, list[int]]) -> str:
    """Returns the jobs' lines of the table."""

    def seconds(settings: Settings) -> float:
        run = runner.run(job, "ray", settings)
        print(f"{job:18} {describe(settings):34} {running.describe(run)}", flush=True)
        return float(run.get(time_figure(job), math.inf))

    lines = []
    for job in jobs:
        chosen = best(seconds, candidates)
        lines.append(f"{job} = {{ {describe(chosen)} }}" if chosen else f"{job} = {{}}")
    return "\n".join(lines)
