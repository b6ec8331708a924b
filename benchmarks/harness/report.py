"""Turns results into Markdown."""

from collections.abc import Iterable, Sequence

from benchmarks.harness import targets
from benchmarks.harness.catalog import ENGINES, JOBS
from benchmarks.harness.results import Results, Series, time_figure

_METHOD = """\
Figures are the median of the runs that finished, with the least and the most in brackets.

- **Time** leaves out imports and the engine's start, except in `first_batch`. **Wall** is the whole
  process, less the check of its output.
- **CPU** and **memory** are the machine's, less what was in use before, so they cover every
  process. Memory is the peak of anonymous pages, shared memory and page tables.
- **Delay** is how long a consumer's loop waits for a batch, the first one included.
- **The floor** is the same work with no engine. Most floors hand over no batch to wait for."""

_COLUMNS = {
    "job_s": "Time, s",
    "train_s": "Train, s",
    "predict_s": "Predict, s",
    "wall_s": "Wall, s",
    "cpu_s": "CPU, s",
    "peak_mib": "Memory, MiB",
    "spilled_mib": "Spilled, MiB",
    "delay_p50_ms": "P50 delay, ms",
    "delay_p95_ms": "P95 delay, ms",
    "delay_max_ms": "Longest delay, ms",
}


def number(value: float) -> str:
    """Gives three significant digits, and never an exponent."""
    if abs(value) >= 99.95 or value == 0:
        return f"{value:,.0f}"
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{value:.{2 - exponent}f}"


def render(results: Results) -> str:
    parts = ["# Benchmark results", _setting(results), _METHOD]
    if results.jobs:
        parts += ["## Time, s", _overview(results, None)]
        parts += ["## Peak memory, MiB", _overview(results, "peak_mib")]
    if verdicts := targets.evaluate(results):
        parts += ["## Targets", _targets(verdicts)]
    for job in filter(results.jobs.__contains__, JOBS):
        parts += [f"## {job}", f"{JOBS[job]}. Measured {results.measured[job]}."]
        parts += _details(results.jobs[job], "Engine")
    if results.checks:
        parts += ["## Headrace alone", f"Measured {results.measured['checks']}."]
        parts += _details(results.checks, "Check")
    return "\n\n".join(parts) + "\n"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _setting(results: Results) -> str:
    lines = [f"- **Machine:** {', '.join(f'{k}: {v}' for k, v in results.machine.items())}."]
    for environment, versions in results.versions.items():
        listed = ", ".join(f"{name} {version}" for name, version in versions.items())
        lines.append(f"- **{environment}:** {listed or 'not installed'}.")
    if results.scale != 1:
        lines.append(f"- **Scale:** {results.scale:g} of the sizes that the targets are set for.")
    return "\n".join(lines)


def _overview(results: Results, figure: str | None) -> str:
    def cell(series: Series | None, figure: str) -> str:
        if series is None or not series.runs:
            return ""
        median = series.median(figure)
        if median is None:
            return "failed"
        return number(median) + (f" ({len(series.failures)} failed)" if series.failures else "")

    engines = [name for name in ENGINES if any(name in row for row in results.jobs.values())]
    rows = []
    for job in filter(results.jobs.__contains__, JOBS):
        row, shown = results.jobs[job], figure or time_figure(job)
        ratio = targets.ratio(row.get("ray"), row.get("headrace"), shown)
        cells = [cell(row.get(engine), shown) for engine in engines]
        rows.append([f"`{job}`", *cells, "" if ratio is None else number(ratio)])
    return _table(["Job", *engines, "Ray / Headrace"], rows)


def _targets(verdicts: list[targets.Verdict]) -> str:
    rows = [
        [
            str(verdict.target),
            f"`{verdict.subject}`",
            verdict.measure,
            "" if verdict.value is None else number(verdict.value),
            f"{'at least' if verdict.at_least else 'at most'} {verdict.limit:g}",
            verdict.status if verdict.status == "met" else f"**{verdict.status}**",
        ]
        for verdict in verdicts
    ]
    met = sum(verdict.status == "met" for verdict in verdicts)
    table = _table(["Target", "Job", "Measure", "Value", "Wanted", "Result"], rows)
    return f"{met} of {len(verdicts)} are met.\n\n{table}"


def _spread(series: Series, figure: str) -> str:
    spread = series.spread(figure)
    if spread is None:
        return "not measured" if len(series.failures) < len(series.runs) else "failed"
    if spread.least == spread.most:
        return number(spread.median)
    return f"{number(spread.median)} ({number(spread.least)}-{number(spread.most)})"


def _details(row: dict[str, Series], subject: str) -> list[str]:
    ran = {name: series for name, series in row.items() if series.runs}
    figures = [name for name in _COLUMNS if any(series.spread(name) for series in ran.values())]
    table = _table(
        [subject, "Runs", *(_COLUMNS[figure] for figure in figures)],
        (
            [name, str(len(series.runs)), *(_spread(series, figure) for figure in figures)]
            for name, series in ran.items()
        ),
    )
    remarks = []
    for name, series in row.items():
        if series.skipped:
            remarks.append(f"- {name} was not run: {series.skipped}.")
        elif series.note:
            remarks.append(f"- {name}: {series.note}.")
        remarks += [
            f"- **{name} failed**, {run['failure']}: `{run['output']}`" for run in series.failures
        ]
    return [table, "\n".join(remarks)] if remarks else [table]
