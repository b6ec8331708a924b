"""Charts of values over time, as SVG."""

import dataclasses
import html
import itertools
import math
from collections.abc import Callable, Sequence

from headrace.cli._figures import duration

_WIDTH, _HEIGHT = 920, 210
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 24, 26, 26
_COLUMNS = 200

Samples = Sequence[tuple[float, float]]
"""Times and values, in order. Each value holds until the next time."""


@dataclasses.dataclass(frozen=True)
class Axis:
    seconds: float
    marks: Sequence[tuple[float, str]] = ()
    """Moments to name above the chart."""

    def x(self, time: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - _RIGHT) * time / self.seconds


def columns(samples: Samples, axis: Axis, peaks: bool) -> list[float]:
    """Returns the mean, or with `peaks` the greatest value, in each of equal spans of time."""
    width = axis.seconds / _COLUMNS
    values = [0.0] * _COLUMNS
    for (start, value), (end, _) in itertools.pairwise([*samples, (axis.seconds, 0.0)]):
        for index in range(int(start / width), min(math.ceil(end / width), _COLUMNS)):
            share = (min(end, (index + 1) * width) - max(start, index * width)) / width
            values[index] = max(values[index], value) if peaks else values[index] + value * share
    return values


def area(
    title: str,
    values: list[float],
    axis: Axis,
    label: Callable[[float], str],
    budget: float | None = None,
) -> str:
    """With a `budget`, the values are bytes, and it is drawn as a line."""
    most = max(*values, budget or 0) or 1
    step = 2.0 ** math.ceil(math.log2(most / 4)) if budget else _round_step(most / 4)
    top = step * math.ceil(most / step)

    def y(value: float) -> float:
        return _HEIGHT - _BOTTOM - (_HEIGHT - _TOP - _BOTTOM) * value / top

    def rule(kind: str, value: float) -> str:
        return f'<path class="{kind}" d="M{_LEFT} {y(value):.1f}H{_WIDTH - _RIGHT}"/>'

    parts = []
    for value in (step * index for index in range(round(top / step) + 1)):
        parts += [rule("grid", value), _text(_LEFT - 8, y(value) + 4, "end", label(value))]
    tick = _round_step(axis.seconds / 8)
    for time in (tick * index for index in range(int(axis.seconds / tick) + 1)):
        parts.append(_text(axis.x(time), _HEIGHT - 6, "middle", duration(time)))
    steps = "".join(
        f"V{y(value):.1f}H{axis.x(axis.seconds * index / len(values)):.1f}"
        for index, value in enumerate(values, 1)
    )
    parts.append(f'<path class="area" d="M{_LEFT} {y(0):.1f}{steps}V{y(0):.1f}"/>')
    free = 0.0
    for time, name in axis.marks:
        if (x := axis.x(time)) >= free:
            parts.append(f'<path class="mark" d="M{x:.1f} 2V{y(0):.1f}"/>')
            parts.append(_text(x + 4, 12, "start", name))
            free = x + 7 * len(name) + 8
    if budget:
        parts.append(rule("budget", budget))
        parts.append(_text(_WIDTH - _RIGHT, y(budget) + 14, "end", f"budget, {label(budget)}"))
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{html.escape(title)}">'
        f"{''.join(parts)}</svg>"
    )


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * times for times in (1, 2, 5, 10) if power * times >= least * 0.999)


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{html.escape(text)}</text>'
