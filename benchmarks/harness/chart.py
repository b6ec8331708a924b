"""Draws a results file as SVG and PNG, and the README's headline.svg, beside it.

It needs matplotlib, which the peers have.
"""

import math
import pathlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from benchmarks.harness.catalog import ENGINES, JOBS
from benchmarks.harness.report import number
from benchmarks.harness.results import Results, Series, time_figure

_COLOURS = {
    "headrace": "#1565c0",
    "headrace-cpp": "#64a0e0",
    "floor": "#d5d9de",
    "floor-cpp": "#d5d9de",
}
_PEER_COLOUR = "#8d99a6"
_JOBS_ACROSS = 3

# The headline has no background, so its colours must show on white and on black.
_INK, _BLUE = "#737d88", "#2f7fe0"
# Each row's job, its time, and its label. A job's memory is on its first row.
HEADLINES = (
    ("parquet_split", "job_s", "4 GiB of images from Parquet,\nsplit four ways"),
    ("bulk_ingest", "job_s", "20 GiB through a pandas\nfunction, split four ways"),
    ("training_prefetch", "job_s", "16 GiB to eight trainers\nthat prefetch"),
    ("small_batches", "job_s", "500,000 rows, shuffled,\nin batches of 32"),
    ("xgboost_job", "train_s", "XGBoost on 1 GiB: train"),
    ("xgboost_job", "predict_s", "then predict"),
)


class Pair(NamedTuple):
    """One figure's medians."""

    headrace: float
    ray: float
    ratio: float
    """Ray's over Headrace's."""


class Headline(NamedTuple):
    label: str
    seconds: Pair
    mib: Pair | None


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
        time.set_ylim(max(len(ran), 7) - 0.5, -0.5)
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


def headlines(results: Results) -> list[Headline]:
    """Leaves out a job that either engine has not finished."""

    def pair(job: str, figure: str) -> Pair | None:
        row = results.jobs.get(job, {})
        ours, rays = (row.get(name, Series()).median(figure) for name in ("headrace", "ray"))
        return Pair(ours, rays, rays / ours) if ours and rays else None

    rows, seen = [], set()
    for job, figure, label in HEADLINES:
        if seconds := pair(job, figure):
            rows.append(Headline(label, seconds, None if job in seen else pair(job, "peak_mib")))
            seen.add(job)
    return rows


def draw_headline(rows: Sequence[Headline]) -> Any:
    """Each pair of bars has its own scale, from zero."""
    figure = Figure(figsize=(8.6, 0.5 + 0.55 * len(rows)), layout="constrained")
    time, memory = figure.subplots(1, 2, sharey=True)
    _pairs(
        time,
        "Time",
        [row.seconds for row in rows],
        lambda seconds: f"{seconds:.{2 if seconds < 1 else 1}f} s",
        lambda ratio: f"{ratio:.{1 if ratio < 10 else 0}f} times as fast",
    )
    _pairs(
        memory,
        "Peak memory",
        [row.mib for row in rows],
        lambda mib: f"{mib:,.0f} MiB",
        lambda ratio: f"{1 / ratio:.0%} of Ray's",
    )
    time.set_yticks(range(len(rows)), [row.label for row in rows], fontsize=9.5, color=_INK)
    time.set_ylim(len(rows) - 0.5, -0.5)
    figure.legend(
        time.containers[:2],
        ["Headrace", "Ray"],
        loc="upper left",
        ncols=2,
        frameon=False,
        fontsize=9.5,
        labelcolor=_INK,
        handlelength=1,
        columnspacing=1,
        borderaxespad=0,
    )
    return figure


def _pairs(
    axes: Any,
    title: str,
    pairs: Sequence[Pair | None],
    amount: Callable[[float], str],
    gain: Callable[[float], str],
) -> None:
    for position, pair in enumerate(pairs):
        if pair is None:
            continue
        for offset, value, label, colour, ink in (
            (-0.19, pair.headrace, f"{amount(pair.headrace)}, {gain(pair.ratio)}", _BLUE, _BLUE),
            (0.19, pair.ray, amount(pair.ray), _PEER_COLOUR, _INK),
        ):
            length = value / max(pair.headrace, pair.ray)
            axes.barh(position + offset, length, 0.33, color=colour)
            axes.text(length + 0.02, position + offset, label, va="center", fontsize=9, color=ink)
    axes.set_xlim(0, 1.35)
    axes.set_xticks([])
    axes.set_title(title, fontsize=10, color=_INK, loc="left", weight="bold")
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)


def save_headline(rows: Sequence[Headline], path: pathlib.Path) -> None:
    """Text stays text, which keeps the file small."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "headline"}):
        draw_headline(rows).savefig(path, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    path = pathlib.Path(sys.argv[1])
    loaded = Results.load(path)
    chart = draw(loaded)
    chart.savefig(path.with_suffix(".svg"), metadata={"Date": None})
    chart.savefig(path.with_suffix(".png"), dpi=110)
    path.with_name("headline.svg").unlink(missing_ok=True)
    if headline := headlines(loaded):
        save_headline(headline, path.with_name("headline.svg"))
