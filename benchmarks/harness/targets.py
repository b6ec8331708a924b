"""Holds the results against the project's targets, each a ratio within one run or a fixed cost."""

import dataclasses
from collections.abc import Iterator

from benchmarks.harness.catalog import ENGINES
from benchmarks.harness.checks import CPU_BOUND, TENFOLD
from benchmarks.harness.results import Results, Series, time_figure

# How many times as fast as Ray for each time, and in how many times less memory.
_AGAINST_RAY: dict[str, dict[str, float]] = {
    "first_batch": {"wall_s": 10, "peak_mib": 4},
    "slow_consumer": {"job_s": 2, "peak_mib": 3},
    "training_prefetch": {"job_s": 10, "peak_mib": 3},
    "parquet_split": {"job_s": 7, "peak_mib": 3},
    "check_ingest": {"job_s": 12, "peak_mib": 4},
    "bulk_ingest": {"job_s": 7, "peak_mib": 4},
    "small_batches": {"job_s": 12, "peak_mib": 4},
    "xgboost_job": {"train_s": 3, "predict_s": 3, "peak_mib": 4},
    "lightgbm_job": {"train_s": 2, "predict_s": 3, "peak_mib": 4},
}
_ON_OTHER_JOBS = {"job_s": 3, "peak_mib": 2}
_NEAR_THE_FLOOR = 1.25
_NEAR_POLARS = 1.5
_NEAR_THE_CPP_FLOOR = 1.5
_AT_REST_MS_PER_S = 0.1
_NAMES = {
    "wall_s": "whole-process time",
    "job_s": "time",
    "train_s": "training time",
    "predict_s": "prediction time",
    "peak_mib": "memory",
}


@dataclasses.dataclass(frozen=True)
class Verdict:
    target: int
    subject: str
    measure: str
    value: float | None
    """None if it was not measured."""
    limit: float
    at_least: bool = False
    failed: bool = False
    """Whether a run of Headrace failed, which no figure from its other runs makes up for."""

    @property
    def status(self) -> str:
        if self.failed:
            return "missed: a run failed"
        if self.value is None:
            return "not measured"
        holds = self.value >= self.limit if self.at_least else self.value <= self.limit
        return "met" if holds else "missed"


def evaluate(results: Results) -> list[Verdict]:
    verdicts = [
        verdict
        for job, engines in results.jobs.items()
        if "headrace" in engines
        for verdict in (*_against_ray(job, engines), *_against_peers(job, engines))
    ]
    for job, engines in results.jobs.items():
        if (ours := engines.get("headrace-cpp")) and ours.runs:
            value, failed = ratio(ours, engines.get("floor-cpp"), "job_s"), bool(ours.failures)
            measure = "time in C++, Headrace / floor"
            verdicts.append(Verdict(8, job, measure, value, _NEAR_THE_CPP_FLOOR, False, failed))
    if results.checks:
        verdicts += _of_checks(results.checks)
    return sorted(verdicts, key=lambda verdict: verdict.target)


def ratio(above: Series | None, below: Series | None, figure: str) -> float | None:
    top, bottom = (series.median(figure) if series else None for series in (above, below))
    return top / bottom if top is not None and bottom else None


def _against_ray(job: str, engines: dict[str, Series]) -> Iterator[Verdict]:
    ours, ray, floor = engines["headrace"], engines.get("ray"), engines.get("floor")
    target, failed = 1 if job in _AGAINST_RAY else 2, bool(ours.failures)
    for figure, times in _AGAINST_RAY.get(job, _ON_OTHER_JOBS).items():
        room = ratio(ray, floor, figure)
        if target == 2 and room is not None and room < times:
            measure = f"{_NAMES[figure]}, Headrace / floor (Ray / floor is only {room:.2f})"
            yield Verdict(
                2, job, measure, ratio(ours, floor, figure), _NEAR_THE_FLOOR, False, failed
            )
        else:
            measure = f"{_NAMES[figure]}, Ray / Headrace"
            yield Verdict(target, job, measure, ratio(ray, ours, figure), times, True, failed)
    if job == "training_prefetch":
        spilled = ours.spread("spilled_mib")
        yield Verdict(1, job, "MiB spilled", spilled.most if spilled else None, 0, False, failed)


def _against_peers(job: str, engines: dict[str, Series]) -> Iterator[Verdict]:
    ours, figure = engines["headrace"], time_figure(job)
    for name, series in engines.items():
        if ENGINES[name].is_peer and name != "ray" and series.runs:
            measure = f"{_NAMES[figure]}, Headrace / {name}"
            limit = _NEAR_POLARS if name == "polars" else 1
            value = ratio(ours, series, figure)
            yield Verdict(3, job, measure, value, limit, failed=bool(ours.failures))


def _of_checks(checks: dict[str, Series]) -> Iterator[Verdict]:
    def cost(target: int, name: str, figure: str, measure: str, limit: float) -> Verdict:
        series = checks.get(name, Series())
        return Verdict(target, name, measure, series.median(figure), limit, False, failed(name))

    def failed(*names: str) -> bool:
        return any(checks[name].failures for name in names if name in checks)

    for width in (1, 41, 1000):
        measure = f"µs for a batch of {width:,} column{'s' * (width > 1)}"
        yield cost(4, "ready_batch", f"columns_{width}_us", measure, 10 + width / 2)
    yield cost(4, "report", "report_us", "µs for a report", 20)
    for job in CPU_BOUND:
        one, two = f"{job} on 1", f"{job} on 2"
        value = ratio(checks.get(one), checks.get(two), "job_s")
        yield Verdict(5, job, "time, 1 core / 2 cores", value, 1.8, True, failed(one, two))
    for state in ("idle", "blocked"):
        measure = f"ms of CPU a second, {state}"
        yield cost(5, "at_rest", f"{state}_ms_per_s", measure, _AT_REST_MS_PER_S)
    growth = [(what, "job_s", 11.0) for what in TENFOLD] + [("rows", "peak_mib", 1.1)]
    for what, figure, limit in growth:
        small, large = f"{what} x1", f"{what} x10"
        value = ratio(checks.get(large), checks.get(small), figure)
        measure = f"{_NAMES[figure]}, with ten times the {what} / without"
        yield Verdict(6, TENFOLD[what][2], measure, value, limit, False, failed(small, large))
    rate = checks.get("scheduler", Series()).median("blocks_per_s")
    measure = "blocks a second with 256 workers, in the slowest case"
    yield Verdict(7, "scheduler", measure, rate, 100_000, True, failed("scheduler"))
