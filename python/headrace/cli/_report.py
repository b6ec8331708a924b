"""One web page about a run, which needs no script and no other file."""

import collections
import dataclasses
import importlib.resources
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from headrace.cli import _charts
from headrace.cli._figures import count, duration, roughly, size

_MOST_PASSES = 20
_MOST_SKIPS = 20
_STATES = {
    "busy": "busy",
    "input": "waiting for input",
    "memory": "for memory",
    "order": "for order",
    "cores": "for a core",
    "output": "for demand",
}
# Should a name from the data ever escape being escaped, it still cannot run or fetch anything.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


@dataclasses.dataclass
class _Pass:
    start: float
    end: float
    stats: dict[str, Any]
    consumers: dict[int, dict[str, Any]] = dataclasses.field(default_factory=dict)
    number: int = 0


_Counters = dict[int, list[tuple[float, dict[str, float]]]]
"""By engine."""


def page(command: str, events: Iterable[dict[str, Any]]) -> str:
    """Takes the counters and the passes of a timeline."""
    counters: dict[str, _Counters] = collections.defaultdict(lambda: collections.defaultdict(list))
    passes: dict[str, _Pass] = {}
    for event in events:
        if event["ph"] == "C":
            counters[event["name"]][event["pid"]].append((event["ts"] / 1e6, event["args"]))
        else:
            _add_consumer(passes, event)
    ordered = sorted(passes.values(), key=lambda each: each.start)
    for number, each in enumerate(ordered, 1):
        each.number = number
    body = _body(ordered, counters) if ordered else "<p>The program read no dataset.</p>"
    style = importlib.resources.files(__package__).joinpath("report.css").read_text()
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Headrace: {escape(command)}</title><style>{style}</style></head>\n"
        f"<body><h1>Headrace report</h1><p><code>{escape(command)}</code></p>\n"
        f"{body}</body></html>\n"
    )


def _add_consumer(passes: dict[str, _Pass], event: dict[str, Any]) -> None:
    """Each consumer has the pass as it was when that one left."""
    start, end = event["ts"] / 1e6, (event["ts"] + event["dur"]) / 1e6
    stats = event["args"]["stats"]
    known = passes.setdefault(event["args"]["pass"], _Pass(start, end, stats))
    known.start = min(known.start, start)
    if end > known.end:
        known.end, known.stats = end, stats
    for consumer in stats["consumers"]:
        if consumer["rank"] == event["args"]["rank"] or consumer["rank"] not in known.consumers:
            known.consumers[consumer["rank"]] = consumer


def _body(passes: list[_Pass], counters: dict[str, _Counters]) -> str:
    start = passes[0].start
    seconds = max(max(each.end for each in passes) - start, 1e-3)
    longest = sorted(passes, key=lambda each: each.start - each.end)[:_MOST_PASSES]
    shown = sorted(longest, key=lambda each: each.number)
    axis = _charts.Axis(seconds, [(each.start - start, f"pass {each.number}") for each in shown])

    def by_engine(name: str, value: str, peaks: bool) -> Iterable[tuple[float, ...]]:
        series = [
            [(max(time - start, 0), values[value]) for time, values in samples]
            for samples in counters[name].values()
        ]
        return zip(*(_charts.columns(each, axis, peaks) for each in series or [[]]), strict=True)

    rows = list(map(sum, by_engine("rows", "a second", peaks=False)))
    memory = list(map(max, by_engine("memory", "in use", peaks=True)))
    figures = [each.stats for each in passes]
    budget = max(stats["budget_bytes"] for stats in figures)
    totals = {
        "from the first pass to the last": duration(seconds),
        "rows delivered": f"{sum(stats['rows'] for stats in figures):,}",
        f"at most, of {size(budget)}": size(max(stats["peak_bytes"] for stats in figures)),
        "spilled": size(sum(stats["spilled_bytes"] for stats in figures)),
        "retries": f"{sum(stats['retries'] for stats in figures):,}",
    }
    cards = "".join(f"<div><b>{value}</b>{name}</div>" for name, value in totals.items())
    where = " of the fullest node" if any(stats["nodes"] for stats in figures) else ""
    left_out = ""
    if len(shown) < len(passes):
        left_out = f"<p>These are the {len(shown)} longest of {len(passes):,} passes.</p>"
    return "\n".join(
        [
            f'<div class="cards">{cards}</div>',
            _verdict(longest[0], f"Pass {longest[0].number} took longest. " * (len(passes) > 1)),
            "<h2>Rows delivered each second</h2>",
            _charts.area("Throughput", rows, axis, roughly),
            f"<h2>Memory{where} against the budget</h2>",
            _charts.area("Memory", memory, axis, size, budget),
            left_out,
            *(_section(each, has_verdict=len(passes) > 1) for each in shown),
        ]
    )


def _verdict(shown: _Pass, opening: str = "") -> str:
    return f'<p class="verdict">{opening}{escape(shown.stats["verdict"]["text"])}</p>'


def _section(shown: _Pass, has_verdict: bool) -> str:
    stats = shown.stats
    facts = [f"{count(stats['rows'], 'row')} in {duration(shown.end - shown.start)}"]
    if stats["dropped_rows"]:
        facts.append(f"{count(stats['dropped_rows'], 'row')} dropped to make the shares equal")
    if stats["skips"]:
        facts.append(f"{stats['skips']:,} blocks or files skipped for their errors")
    notes = "".join(f"<li>{escape(note)}</li>" for note in stats["skipped"][:_MOST_SKIPS])
    legend = "".join(f'<span><i class="{kind}"></i>{name}</span>' for kind, name in _STATES.items())
    stages = _table(
        ["Stage", "Rows", "Size", "Tasks", "Workers", "Busy", "Its workers' time"],
        map(_stage_cells, stats["stages"]),
    )
    consumers = _table(
        ["Consumer", "Batches", "P50 delay", "P95", "Longest", "Starved", "Its time"],
        (_consumer_cells(consumer) for _, consumer in sorted(shown.consumers.items())),
    )
    return (
        f"<section><h2>Pass {shown.number}</h2><p>{'; '.join(facts)}.</p>"
        f"{f'<ul>{notes}</ul>' if notes else ''}{_verdict(shown) if has_verdict else ''}"
        f'{stages}{consumers}<p class="legend">{legend}</p></section>'
    )


def _stage_cells(stage: dict[str, Any]) -> list[str]:
    work = sum(step["seconds"] for step in stage["steps"])
    steps = ", ".join(
        f"{step['name']} {step['seconds'] / work:.0%}"
        for step in stage["steps"]
        if step["seconds"] > work / 100
    )
    return [
        f"<code>{escape(stage['name'])}</code><small>{escape(steps)}</small>",
        f"{stage['rows']:,}",
        size(stage["bytes"]),
        f"{stage['tasks']:,}",
        f"{stage['workers']:,}",
        duration(stage["time"]["busy"]),
        _bar(stage["time"]),
    ]


def _consumer_cells(consumer: dict[str, Any]) -> list[str]:
    starved = consumer["starved_seconds"]
    return [
        str(consumer["rank"]),
        f"{consumer['batches']:,}",
        *(duration(consumer[f"{name}_delay"]) for name in ("p50", "p95", "longest")),
        f"{consumer['starved_share']:.0%}",
        _bar({"busy": consumer["seconds"] - starved, "input": starved}),
    ]


def _bar(time: dict[str, float]) -> str:
    total = sum(time.values())
    parts = "".join(
        f'<i class="{kind}" style="width:{seconds / total:.2%}" '
        f'title="{_STATES[kind]}: {duration(seconds)}"></i>'
        for kind, seconds in time.items()
        if seconds > 0
    )
    return f'<div class="bar">{parts}</div>'


def _table(heads: Sequence[str], rows: Iterable[list[str]]) -> str:
    head = "".join(f"<th>{name}</th>" for name in heads)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
