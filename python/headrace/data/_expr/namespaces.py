"""The methods of an expression for text, lists, structs and times."""

import builtins
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from headrace._missing import missing
from headrace.data import _checks
from headrace.data._expr.expr import Expr


@dataclasses.dataclass(frozen=True, eq=False)
class _Namespace:
    _expr: Expr
    _prefix: ClassVar[str]

    def _call(self, function: str, name: str, /, *args: Any, **kwargs: Any) -> Expr:
        return self._expr._through(function, f"{self._prefix}.{name}", *args, **kwargs)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise missing(f"headrace.data.expressions.Expr.{self._prefix}", name)


class _Kernel:
    """A method that takes the arguments of a function of pyarrow.compute, but for the first."""

    def __init__(self, function: str) -> None:
        self._function = function

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, space: _Namespace, owner: type) -> Callable[..., Expr]:
        return lambda *args, **kwargs: space._call(self._function, self._name, *args, **kwargs)


class Strings(_Namespace):
    """`expr.str`.

    >>> from headrace.data.expressions import col
    >>> names = headrace.data.from_items([" ada "])
    >>> names.with_column("item", col("item").str.strip().str.title()).take_all()
    [{'item': 'Ada'}]
    """

    _prefix = "str"

    len = _Kernel("utf8_length")
    byte_len = _Kernel("binary_length")
    upper = _Kernel("utf8_upper")
    lower = _Kernel("utf8_lower")
    capitalize = _Kernel("utf8_capitalize")
    title = _Kernel("utf8_title")
    swapcase = _Kernel("utf8_swapcase")
    reverse = _Kernel("utf8_reverse")
    is_alnum = _Kernel("utf8_is_alnum")
    is_alpha = _Kernel("utf8_is_alpha")
    is_ascii = _Kernel("string_is_ascii")
    is_decimal = _Kernel("utf8_is_decimal")
    is_digit = _Kernel("utf8_is_digit")
    is_lower = _Kernel("utf8_is_lower")
    is_numeric = _Kernel("utf8_is_numeric")
    is_printable = _Kernel("utf8_is_printable")
    is_space = _Kernel("utf8_is_space")
    is_title = _Kernel("utf8_is_title")
    is_upper = _Kernel("utf8_is_upper")
    starts_with = _Kernel("starts_with")
    ends_with = _Kernel("ends_with")
    contains = _Kernel("match_substring")
    match = _Kernel("match_like")
    match_regex = _Kernel("match_substring_regex")
    find = _Kernel("find_substring")
    find_regex = _Kernel("find_substring_regex")
    count = _Kernel("count_substring")
    count_regex = _Kernel("count_substring_regex")
    extract = _Kernel("extract_regex")
    slice = _Kernel("utf8_slice_codeunits")
    replace = _Kernel("replace_substring")
    replace_regex = _Kernel("replace_substring_regex")
    replace_slice = _Kernel("utf8_replace_slice")
    split = _Kernel("split_pattern")
    split_regex = _Kernel("split_pattern_regex")
    split_whitespace = _Kernel("utf8_split_whitespace")
    center = _Kernel("utf8_center")
    lpad = _Kernel("utf8_lpad")
    rpad = _Kernel("utf8_rpad")

    def repeat(self, n: int) -> Expr:
        return self._call("binary_repeat", "repeat", n)

    def pad(self, width: int, fillchar: str = " ", side: str = "right") -> Expr:
        pads = {"left": self.lpad, "right": self.rpad, "both": self.center}
        if side not in pads:
            raise ValueError(f'side must be "left", "right" or "both", not {side!r}')
        return pads[side](width, fillchar)

    def strip(self, characters: str | None = None) -> Expr:
        return self._trim("", characters)

    def lstrip(self, characters: str | None = None) -> Expr:
        return self._trim("l", characters)

    def rstrip(self, characters: str | None = None) -> Expr:
        return self._trim("r", characters)

    def _trim(self, side: str, characters: str | None) -> Expr:
        if characters is None:
            return self._call(f"utf8_{side}trim_whitespace", f"{side}strip")
        return self._call(f"utf8_{side}trim", f"{side}strip", characters)


class Lists(_Namespace):
    """`expr.list`.

    >>> from headrace.data.expressions import col
    >>> rows = headrace.data.from_items([{"tags": ["a", "b"]}])
    >>> rows.with_column("tags", col("tags").list[1]).take_all()
    [{'tags': 'b'}]
    """

    _prefix = "list"

    len = _Kernel("list_value_length")

    def get(self, index: int) -> Expr:
        return self._call("list_element", "get", _checks.integer("index", index, 0))

    def slice(
        self, start: int | None = None, stop: int | None = None, step: int | None = None
    ) -> Expr:
        return self._call("list_slice", "slice", start or 0, stop, 1 if step is None else step)

    def __getitem__(self, key: int | builtins.slice) -> Expr:
        if isinstance(key, builtins.slice):
            return self.slice(key.start, key.stop, key.step)
        return self.get(key)

    __iter__ = None


class Structs(_Namespace):
    """`expr.struct`.

    >>> from headrace.data.expressions import col
    >>> rows = headrace.data.from_items([{"point": {"x": 1, "y": 2}}])
    >>> rows.with_column("point", col("point").struct["y"]).take_all()
    [{'point': 2}]
    """

    _prefix = "struct"

    def field(self, field_name: str) -> Expr:
        return self._call("struct_field", "field", field_name)

    def field_by_index(self, index: int) -> Expr:
        return self._call("struct_field", "field_by_index", _checks.integer("index", index, 0))

    def __getitem__(self, key: str | int) -> Expr:
        return self.field(key) if isinstance(key, str) else self.field_by_index(key)

    __iter__ = None


class Times(_Namespace):
    """`expr.dt`. A `unit` is one such as "month", "day" or "second".

    >>> import datetime
    >>> from headrace.data.expressions import col
    >>> days = headrace.data.from_items([datetime.date(2024, 2, 29)])
    >>> days.with_column("item", col("item").dt.month()).take_all()
    [{'item': 2}]
    """

    _prefix = "dt"

    year = _Kernel("year")
    month = _Kernel("month")
    day = _Kernel("day")
    hour = _Kernel("hour")
    minute = _Kernel("minute")
    second = _Kernel("second")

    def strftime(self, fmt: str) -> Expr:
        return self._call("strftime", "strftime", fmt)

    def ceil(self, unit: str) -> Expr:
        return self._call("ceil_temporal", "ceil", unit=unit, shown=unit)

    def floor(self, unit: str) -> Expr:
        return self._call("floor_temporal", "floor", unit=unit, shown=unit)

    def round(self, unit: str) -> Expr:
        return self._call("round_temporal", "round", unit=unit, shown=unit)
