"""An expression, held as Arrow's own, whose functions the engine knows by name."""

import builtins
import dataclasses
import datetime
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from headrace._missing import missing
from headrace.data.datatype import DataType

if TYPE_CHECKING:
    from headrace.data._expr.namespaces import Lists, Strings, Structs, Times
    from headrace.data._expr.udfs import Call

_LONGEST_TEXT = 200


def _operator(function: str, sign: str, reflected: bool = False) -> "Callable[[Expr, Any], Expr]":
    def method(self: "Expr", other: Any) -> "Expr":
        left, right = (as_expr(other), self) if reflected else (self, as_expr(other))
        arrow = pc.Expression._call(function, [left._arrow, right._arrow])
        return left._derive(arrow, f"({left!r} {sign} {right!r})", right)

    return method


def _method(function: str, name: str = "") -> "Callable[[Expr], Expr]":
    def method(self: "Expr") -> "Expr":
        return self._through(function, name or function)

    method.__doc__ = f"Applies Arrow's `{function}` to each value."
    return method


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """A value for each row. Make one with `col` or `lit`, and combine them with operators.

    Arithmetic is Python's, but an integer that overflows is an error. `&`, `|` and `~` are SQL's
    and, or and not. Nearly everything gives null for null.

    >>> from headrace.data.expressions import col
    >>> (col("age") >= 18) & col("name").is_not_null()
    ((col('age') >= 18) & col('name').is_not_null())
    """

    _arrow: pc.Expression
    _text: builtins.str
    _calls: "tuple[Call, ...]" = ()
    """Users' functions that must run first, in order, each of which makes a column."""
    name: builtins.str | None = None
    """That of the column, or the alias."""
    _literal: tuple[Any, ...] = ()
    """Holds the value, if it is just one."""

    __array_ufunc__ = None  # so that a numpy number on the left gives way

    __add__, __radd__ = _operator("add_checked", "+"), _operator("add_checked", "+", True)
    __sub__, __rsub__ = _operator("subtract_checked", "-"), _operator("subtract_checked", "-", True)
    __mul__, __rmul__ = _operator("multiply_checked", "*"), _operator("multiply_checked", "*", True)
    __truediv__, __rtruediv__ = _operator("true_divide", "/"), _operator("true_divide", "/", True)
    __floordiv__ = _operator("floor_divide", "//")
    __rfloordiv__ = _operator("floor_divide", "//", True)
    __mod__, __rmod__ = _operator("modulo", "%"), _operator("modulo", "%", True)
    __and__, __rand__ = _operator("and_kleene", "&"), _operator("and_kleene", "&", True)
    __or__, __ror__ = _operator("or_kleene", "|"), _operator("or_kleene", "|", True)
    __lt__, __le__ = _operator("less", "<"), _operator("less_equal", "<=")
    __gt__, __ge__ = _operator("greater", ">"), _operator("greater_equal", ">=")
    __eq__ = _operator("equal", "==")  # type: ignore[assignment]
    __ne__ = _operator("not_equal", "!=")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __pow__ = power = _operator("power_checked", "**")
    __rpow__ = _operator("power_checked", "**", True)
    __neg__ = negate = _method("negate_checked", "negate")
    __abs__ = abs = _method("abs_checked", "abs")

    is_null, is_not_null = _method("is_null"), _method("is_valid", "is_not_null")
    is_nan, is_finite, is_inf = _method("is_nan"), _method("is_finite"), _method("is_inf")
    ceil, floor, trunc = _method("ceil"), _method("floor"), _method("trunc")
    ln, log10, log2, exp = _method("ln"), _method("log10"), _method("log2"), _method("exp")
    sin, cos, tan, sign = _method("sin"), _method("cos"), _method("tan"), _method("sign")
    asin, acos, atan = _method("asin"), _method("acos"), _method("atan")

    def __invert__(self) -> "Expr":
        return self._derive(pc.invert(self._arrow), f"~{self!r}")

    def round(self, ndigits: int = 0) -> "Expr":
        """Rounds to so many digits after the point, and halves to even."""
        return self._through("round", "round", *([ndigits] if ndigits else []))

    def is_in(self, values: Any) -> "Expr":
        """Whether the value is one of these. It is never null: a null matches a None among them.

        >>> from headrace.data.expressions import col
        >>> headrace.data.range(9).filter(expr=col("id").is_in([2, 11])).take_all()
        [{'id': 2}]
        """
        values = plain(values)
        if isinstance(values, Expr):
            raise TypeError(f"is_in() and not_in() need a list of values, not {values!r}")
        if isinstance(values, builtins.str | bytes) or not isinstance(values, Iterable):
            values = [values]
        if isinstance(values, set | frozenset):  # its order varies from run to run
            values = sorted(values, key=repr)
        kind = None
        if not isinstance(values, pa.Array | np.ndarray):
            values = builtins.list(values)
            kind = _unusual_type(values)
        return self._through("is_in", "is_in", pa.array(values, kind), shown=values)

    def not_in(self, values: Any) -> "Expr":
        """The opposite of `is_in`."""
        return ~self.is_in(values)

    def alias(self, name: builtins.str) -> "Expr":
        """The same expression with this `name`."""
        return Expr(self._arrow, self._text, self._calls, name)

    def cast(self, target_type: Any, *, safe: bool = True) -> "Expr":
        """Converts to a `DataType` or an Arrow type. If `safe`, a loss is an error.

        >>> from headrace.data.datatype import DataType
        >>> from headrace.data.expressions import col
        >>> headrace.data.range(1).with_column("id", col("id").cast(DataType.string())).take()
        [{'id': '0'}]
        """
        target = DataType(target_type).to_arrow_dtype()
        return self._derive(self._arrow.cast(target, safe=safe), f"{self!r}.cast({target})")

    def to_pyarrow(self) -> pc.Expression:
        """The same for pyarrow, which has no `udf`, and none of Python's `/` and `//`."""
        if self._calls or re.search(r"\b(true|floor)_divide\(", builtins.str(self._arrow)):
            raise TypeError(f"pyarrow has no expression for {self!r}")
        return self._arrow

    @property
    def str(self) -> "Strings":
        from headrace.data._expr.namespaces import Strings

        return Strings(self)

    @property
    def list(self) -> "Lists":
        from headrace.data._expr.namespaces import Lists

        return Lists(self)

    @property
    def struct(self) -> "Structs":
        from headrace.data._expr.namespaces import Structs

        return Structs(self)

    @property
    def dt(self) -> "Times":
        from headrace.data._expr.namespaces import Times

        return Times(self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} has a value for each row, so `and`, `or`, `not`, `in` and `a < b < c` "
            "cannot work. Use &, |, ~ and is_in(), with parentheses: (a < b) & (b < c)."
        )

    def __repr__(self) -> builtins.str:
        return self._text

    if not TYPE_CHECKING:

        def __getattr__(self, name: builtins.str) -> NoReturn:
            raise missing("headrace.data.expressions.Expr", name)

    def _derive(self, arrow: pc.Expression, text: builtins.str, *others: "Expr") -> "Expr":
        return Expr(arrow, _shortened(text), calls_of([self, *others]))

    def _through(
        self, function: builtins.str, name: builtins.str, /, *args: Any, **kwargs: Any
    ) -> "Expr":
        """Applies a function of pyarrow.compute, which messages call `name`."""
        shown = [repr(kwargs.pop("shown"))] if "shown" in kwargs else map(repr, args)
        args = tuple(map(plain, args))
        arrow = getattr(pc, function)(self._arrow, *args, **kwargs)
        return self._derive(arrow, f"{self!r}.{name}({', '.join(shown)})")

    def _encoded(self) -> bytes:
        return bytes(self._arrow.__reduce__()[1][0])


@dataclasses.dataclass(frozen=True, eq=False)
class Expansion:
    """Several columns: the fields of `struct`, or else all that there are."""

    struct: Expr | None = None


def as_expr(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, pc.Expression):
        return Expr(value, _shortened(str(value)))
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] in "YMWDhm":
        value = value.astype("datetime64[s]")  # pyarrow takes no coarser unit
    try:
        scalar = value if isinstance(value, pa.Scalar) else pa.scalar(value, _unusual_type([value]))
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise TypeError(f"an expression cannot hold {value!r}: {error}") from None
    return Expr(pc.scalar(scalar), _shortened(repr(value)), _literal=(value,))


def plain(value: Any) -> Any:
    """Undoes `as_expr` for a literal."""
    return value._literal[0] if isinstance(value, Expr) and value._literal else value


def calls_of(expressions: Iterable[Expr]) -> "tuple[Call, ...]":
    return tuple({call.column: call for each in expressions for call in each._calls}.values())


def _unusual_type(values: list[Any]) -> pa.DataType | None:
    """pyarrow does not infer uint64, nor the nanoseconds of pandas' times, which it would drop."""
    for value in values:
        if isinstance(value, int) and value >= 1 << 63:
            return pa.uint64()
        if isinstance(value, datetime.datetime) and getattr(value, "nanosecond", 0) > 0:
            return pa.timestamp("ns", pa.scalar(value).type.tz)
        nanoseconds: int = getattr(value, "nanoseconds", 0)
        if isinstance(value, datetime.timedelta) and nanoseconds > 0:
            return pa.duration("ns")
    return None


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
