"""Describes what the benchmark ran on."""

import datetime
import json
import os
import pathlib
import platform
import subprocess

from benchmarks.harness.runner import ROOT, Runner
from benchmarks.jobs.inputs import cores

_SHARED = ["numpy", "pyarrow", "pandas", "pillow", "torch", "xgboost-cpu", "lightgbm"]
_PEERS = ["ray", "daft", "torchvision", "spdl", "polars"]
_LIST_PACKAGES = """
import importlib.metadata, json, platform
versions = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
print(json.dumps({"python": platform.python_version(), **versions}))
"""


def hardware() -> dict[str, str]:
    lines = pathlib.Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "processor": next(models, platform.machine()),
        "cores": str(cores()),
        "memory": f"{memory / 2**30:.1f} GiB",
        "kernel": f"{platform.system()} {platform.release()}",
    }


def versions(runner: Runner) -> dict[str, dict[str, str]]:
    return {
        "Headrace and the floor": _installed(runner.python(False), ["headrace", *_SHARED]),
        "Peers": _installed(runner.python(True), [*_PEERS, *_SHARED]),
    }


def stamp() -> str:
    """The time, and the revision of the checkout if it is one."""
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC")
    if not (ROOT / ".git").exists():
        return now
    revision = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=ROOT)
    return f"{now}, revision {revision.decode().strip()}"


def _installed(python: str, packages: list[str]) -> dict[str, str]:
    if not os.path.exists(python):
        return {}
    found = json.loads(subprocess.check_output([python, "-c", _LIST_PACKAGES]))
    return {name: found[name] for name in ["python", *packages] if name in found}
