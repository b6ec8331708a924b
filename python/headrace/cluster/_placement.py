"""Reserves room for a trainer's workers, or says what the cluster is short of."""

import dataclasses
import math
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from headrace.cluster._ray import ray
from headrace.runtime import _notices
from headrace.train._scaling import ScalingConfig

_WAIT_VARIABLE = "HEADRACE_WAIT_FOR_NODES"
_LOOK_SECONDS = 1.0
_TOLERANCE = 1e-6


@dataclasses.dataclass(frozen=True)
class Request:
    resources: dict[str, float]
    """For each worker."""
    selectors: list[dict[str, str]]
    """One a worker."""
    strategy: str

    @classmethod
    def of(cls, scaling: ScalingConfig) -> "Request":
        each = scaling._worker_resources()
        if scaling.accelerator_type:
            each.setdefault(f"accelerator_type:{scaling.accelerator_type}", 0.001)
        given, count = scaling.label_selector or {}, int(scaling.num_workers)
        selectors = given if isinstance(given, list) else [given] * count
        if len(selectors) != count:
            raise ValueError(f"label_selector has {len(selectors)} entries for {count} workers.")
        resources = {name: float(amount) for name, amount in each.items() if amount}
        return cls(resources, selectors, scaling.placement_strategy)

    def __str__(self) -> str:
        each = ", ".join(f"{amount:g} {name}" for name, amount in self.resources.items())
        return f"{len(self.selectors)} training workers with {each or 'no resources'} each"


def reserve(request: Request, is_restart: bool) -> Any:
    """Returns a placement group that is ready, with a bundle for each worker.

    It raises only if the nodes are too few even when idle, and none is to be expected. A run that
    has lost a node expects its replacement.
    """
    patience = _patience()
    group = ray.util.placement_group(
        [request.resources or {"memory": 1}] * len(request.selectors),  # Ray takes no empty bundle
        request.strategy,
        bundle_label_selector=request.selectors if any(request.selectors) else None,
    )
    try:
        start = time.monotonic()
        told, told_at = None, start
        while not group.wait(_LOOK_SECONDS):
            now = time.monotonic()
            short = shortage(request, [node for node in ray.nodes() if node["Alive"]])
            if short and now - start >= patience and not is_restart and not _may_grow():
                raise ValueError(
                    f"The cluster cannot hold {request}: {short}. Ask for less in ScalingConfig, "
                    f"add nodes, or set {_WAIT_VARIABLE} to the seconds to wait for them."
                )
            if (short and short != told) or now - told_at >= _notices.PATIENCE_SECONDS:
                _notices.warn(f"Waiting for room for {request}: {short or _in_use(request)}.")
                told, told_at = short, now
    except BaseException:
        ray.util.remove_placement_group(group)
        raise
    return group


def _patience() -> float:
    text = os.environ.get(_WAIT_VARIABLE)
    try:
        return float(text) if text else _notices.PATIENCE_SECONDS
    except ValueError:
        raise ValueError(f"{_WAIT_VARIABLE} must be a number of seconds, not {text!r}.") from None


def _may_grow() -> bool:
    """Whether an autoscaler has told Ray that it may add nodes."""
    config = ray._private.state.state.get_cluster_config()
    limits = [group.max_count for group in config.node_group_configs] if config else []
    alive = sum(node["Alive"] for node in ray.nodes())
    return any(limit < 0 for limit in limits) or sum(limits) > alive


def shortage(request: Request, nodes: Sequence[Mapping[str, Any]]) -> str | None:
    """Says why the workers would not fit these nodes, even with nothing else on them."""
    wanted = request.selectors
    for selector in [each for index, each in enumerate(wanted) if each not in wanted[:index]]:
        chosen = [node["Resources"] for node in nodes if _matches(node["Labels"], selector)]
        if selector and not chosen:
            return f"no node has the labels {selector}"
        where = f"the nodes with the labels {selector}" if selector else "the nodes"
        if problem := _too_small(request, wanted.count(selector), chosen, where):
            return problem
    return _too_small(request, len(wanted), [node["Resources"] for node in nodes], "the nodes")


def _too_small(
    request: Request, workers: int, nodes: Sequence[Mapping[str, float]], where: str
) -> str | None:
    for name, each in request.resources.items():
        amounts = [node.get(name, 0.0) for node in nodes]
        if workers * each > sum(amounts) + _TOLERANCE:
            return f"they need {workers * each:g} {name}, and {where} have {sum(amounts):g}"
        if each > max(amounts) + _TOLERANCE:
            return f"each needs {each:g} {name}, and {where} have at most {max(amounts):g} each"
    room = [
        min(
            (
                math.floor(node.get(n, 0) / each + _TOLERANCE)
                for n, each in request.resources.items()
            ),
            default=workers,
        )
        for node in nodes
    ]
    if request.strategy == "STRICT_PACK" and max(room, default=0) < workers:
        return (
            f"STRICT_PACK needs one node for all, and none holds more than {max(room, default=0)}"
        )
    if request.strategy == "STRICT_SPREAD" and (usable := sum(map(bool, room))) < workers:
        return f"STRICT_SPREAD needs {workers} nodes, and only {usable} can hold a worker"
    if sum(room) < workers:
        return f"a worker cannot span nodes, so {where} hold only {sum(room)}"
    return None


def _matches(labels: Mapping[str, str], selector: Mapping[str, str]) -> bool:
    """A condition is a value or `in(a,b)`, and `!` before it turns it round."""
    for key, condition in selector.items():
        text = condition.removeprefix("!")
        values = text[3:-1].split(",") if text.startswith("in(") else [text]
        if (labels.get(key) in values) == condition.startswith("!"):
            return False
    return True


def _in_use(request: Request) -> str:
    free, workers = ray.available_resources(), len(request.selectors)
    amounts = (
        f"{workers * each:g} {name} with {free.get(name, 0):g} free"
        for name, each in request.resources.items()
    )
    return f"they need {', '.join(amounts)}, and other actors or tasks are in the way"
