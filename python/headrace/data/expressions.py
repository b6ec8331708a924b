"""Expressions over columns, for `with_column` and `filter`. The engine computes them.

>>> from headrace.data.expressions import col
>>> headrace.data.range(9).filter(expr=col("id") % 4 == 3).with_column("x", col("id") / 2).take()
[{'id': 3, 'x': 1.5}, {'id': 7, 'x': 3.5}]
"""

from typing import TYPE_CHECKING, Any, NoReturn

import pyarrow.compute as _pc

from headrace._missing import missing as _missing
from headrace.data._expr.expr import Expansion as _Expansion
from headrace.data._expr.expr import Expr
from headrace.data._expr.expr import as_expr as _as_expr
from headrace.data._expr.udfs import pyarrow_udf, udf

__all__ = ["Expr", "col", "lit", "pyarrow_udf", "star", "udf", "unnest"]


def col(name: str) -> Expr:
    """The column of this name.

    >>> (col("price") * 2).alias("double").name
    'double'
    """
    if not isinstance(name, str):
        raise TypeError(f"col() needs a column's name, not {name!r}")
    return Expr(_pc.field(name), f"col({name!r})", name=name)


def lit(value: Any) -> Expr:
    """The same value in every row. Operators take plain values too.

    >>> headrace.data.range(1).with_column("source", lit("web")).take_all()
    [{'id': 0, 'source': 'web'}]
    """
    return _as_expr(value)


def star() -> _Expansion:
    """All the columns, which `with_columns` keeps with or without it.

    >>> headrace.data.range(1).with_columns(star(), {"x": lit(1)}).columns()
    ['id', 'x']
    """
    return _Expansion()


def unnest(expr: Expr) -> _Expansion:
    """For `with_columns`: a column for each field of a struct.

    >>> points = headrace.data.from_items([{"point": {"x": 1, "y": 2}}])
    >>> points.with_columns(unnest(col("point"))).columns()
    ['point', 'x', 'y']
    """
    if not isinstance(expr, Expr):
        raise TypeError(f"unnest() needs an expression, not {expr!r}")
    return _Expansion(expr)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        raise _missing(__name__, name)
