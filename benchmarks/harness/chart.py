"""Draws a results file as SVG and PNG, beside it. It needs matplotlib, which the peers have."""

import math
import pathlib
import sys
from typing import Any

from matplotlib.figure import Figure

from benchmarks.harness.catalog import ENGINES, JOBS
from benchmarks.harness.report import number
from benchmarks.harness.results import Results, Series, time_figure

_COLOURS = {"headrace": "#1565c0", "floor": "#d5d9de"}
_PEER_COLOUR = "#8d99a6"
_JOBS_ACROSS = 3


def draw(results: Results) -> Any:
    """Gives each job a pair of panels, time and memory, whose bars start at zero."""
    jobs = [job for job in JOBS if job in results.jobs]
    across = min(_JOBS_ACROSS, len(jobs))
    down = math.ceil(len(jobs) / across)
    figure = Figure(figsize=(max(7, 4.6 * across), 0.6 + 1.75 * down), layout="constrained")
    scale = "" if results.scale == 1 else f", at {results.scale:g} of the full size"
    figure.suptitle(
        f"Shorter is better. Medians and ranges on {results.machine['cores']} cores{scale}.",
        fontsize=11,
    )
    cells = figure.subfigures(down, across, squeeze=False, wspace=0.04, hspace=0.04).flat
    for job, cell in zip(jobs, cells, strict=False):
        row = results.jobs[job]
        ran = {name: row[name] for name in ENGINES if name in row and row[name].runs}
        cell.suptitle(job, fontsize=11, fontweight="bold", x=0.02, ha="left")
        time, memory = cell.subplots(1, 2, sharey=True)
        _bars(time, ran, time_figure(job), "seconds")
        _bars(memory, ran, "peak_mib", "peak MiB")
        time.set_yticks(range(len(ran)), list(ran), fontsize=9)
        time.set_ylim(max(len(ran), 6) - 0.5, -0.5)
    return figure


def _bars(axes: Any, engines: dict[str, Series], figure: str, unit: str) -> None:
    spreads = {name: series.spread(figure) for name, series in engines.items()}
    longest = max((spread.most for spread in spreads.values() if spread), default=0) or 1
    for position, (name, spread) in enumerate(spreads.items()):
        failures = len(engines[name].failures)
        label, end = "failed", 0.0
        if spread:
            axes.barh(position, spread.median, 0.72, color=_COLOURS.get(name, _PEER_COLOUR))
            axes.hlines(position, spread.least, spread.most, color="#222222", linewidth=0.9)
            label = number(spread.median) + (f" ({failures} failed)" if failures else "")
            end = spread.most
        weight = "bold" if name == "headrace" else "normal"
        axes.text(end + 0.03 * longest, position, label, va="center", fontsize=8.5, weight=weight)
    axes.set_xlim(0, 1.35 * longest)
    axes.set_xticks([])
    axes.set_title(unit, fontsize=8.5, color="#555555", loc="left", pad=2)
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)


if __name__ == "__main__":
    path = pathlib.Path(sys.argv[1])
    chart = draw(Results.load(path))
    chart.savefig(path.with_suffix(".svg"), metadata={"Date": None})
    chart.savefig(path.with_suffix(".png"), dpi=110)
