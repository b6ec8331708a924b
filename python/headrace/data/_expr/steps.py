"""Turns expressions into the steps of a plan."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pyarrow.compute as pc

from headrace.data._compute import Placement, workers_for
from headrace.data._expr.expr import Expr, as_expr, calls_of
from headrace.data._expr.text import parse
from headrace.data._expr.udfs import Call, Caller
from headrace.data._native_steps import Columns, Filter, WithColumns
from headrace.data._plan import Apply, Step
from headrace.data._udf import Udf


def filter_steps(condition: Any, placement: Placement) -> list[Step]:
    expr = parse(condition) if isinstance(condition, str) else _checked("the filter", condition)
    text = repr(expr)
    step = Filter(f"Filter{text}" if text[0] == "(" else f"Filter({text})", expr._encoded())
    return _with_calls("filter", step, calls_of([expr]), placement)


def column_steps(function: str, columns: Mapping[str, Any], placement: Placement) -> list[Step]:
    for name in columns:
        if not isinstance(name, str):
            raise TypeError(f"a column's name must be a string, not {name!r}")
    values = {name: _checked(f"column {name!r}", value) for name, value in columns.items()}
    step = _with_columns(f"WithColumns({', '.join(values)})", values)
    return _with_calls(function, step, calls_of(values.values()), placement)


def _checked(what: str, value: Any) -> Expr:
    if not isinstance(value, Expr | pc.Expression):
        raise TypeError(
            f"{what} needs an expression, made with col() or lit() from "
            f"headrace.data.expressions, not {value!r}"
        )
    return as_expr(value)


def _with_columns(name: str, values: Mapping[str, Expr]) -> WithColumns:
    return WithColumns(name, list(values), [value._encoded() for value in values.values()])


def _with_calls(
    function: str, step: Step, calls: tuple[Call, ...], placement: Placement
) -> list[Step]:
    if not calls:
        workers_for(function, False, *placement)  # only checks: the step runs with the one before
        return [step]
    steps: list[Step] = []
    for call in calls:
        is_class = call.constructor is not None
        udf = Udf("map_batches", f"Udf({call.name})", Caller, "pyarrow", zero_copy_batch=True)
        udf = dataclasses.replace(udf, fn_constructor_args=(call,))
        workers = workers_for(function, is_class, *placement)
        steps.append(_with_columns(f"Arguments({call.name})", call.inputs()))
        steps.append(Apply(udf, 0, True, workers, keeps_places=True, wrapped=call.bound))
    return [*steps, step, Columns("drop", [call.column for call in calls])]
