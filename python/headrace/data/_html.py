"""A dataset as a notebook shows it."""

import html
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace.data._plan import Apply, Derived
from headrace.data._schema import describe

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset

_MOST_ROWS = 10
_MOST_COLUMNS = 20
_LONGEST_VALUE = 60


def table(dataset: "Dataset") -> str:
    """It has the first rows only if getting them calls no function, and needs no whole pass."""
    plan = dataset._plan
    is_plain = not isinstance(plan.origin, Derived) and not any(
        isinstance(step, Apply) for step in plan.steps
    )
    schema, count, rows = None, None, []
    try:
        schema = dataset.schema(fetch_if_missing=False)
        count = plan.metadata().known_rows()
        if is_plain:
            rows = dataset.limit(_MOST_ROWS).take_all()
    except (ValueError, KeyError, OSError) as error:
        return f"<code>{_text(f'{plan.name} cannot be read: {error}')}</code>"
    fields = [] if schema is None else list(schema.base_schema)
    shown = fields[:_MOST_COLUMNS]
    head = [
        f"{_text(field.name)}<br><small>{_text(describe(field.type))}</small>" for field in shown
    ]
    lines = [_row("th", head)] + [
        _row("td", [_text(_brief(row.get(field.name))) for field in shown]) for row in rows
    ]
    facts = [] if count is None else [f"{count:,} row{'s' * (count != 1)}"]
    if fields:
        facts.append(f"{len(fields):,} column{'s' * (len(fields) != 1)}")
    if len(fields) > len(shown):
        facts.append(f"of which {len(shown)} are shown")
    if not is_plain:
        facts.append("not yet run: materialize() or show() runs it")
    title = dataset.name or plan.name
    return (
        f"<div><b>{type(dataset).__name__}</b> <code>{_text(title)}</code>"
        f"<table><thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody></table>"
        f"<small>{', '.join(facts)}</small></div>"
    )


def _text(text: str) -> str:
    # A notebook would typeset what stands between two dollar signs in one piece of text.
    return html.escape(text).replace("$", "<span>$</span>")


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray) and (value.ndim > 1 or value.size > _LONGEST_VALUE):
        return f"{value.dtype} {value.shape}"
    text = str(value[:_LONGEST_VALUE] if isinstance(value, bytes | list) else value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "\u2026"
