"""What `Dataset.aggregate` and `GroupedData.aggregate` can compute.

Null and NaN are both missing. With `ignore_nulls=False`, one makes a statistic None.
"""

import collections
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace._missing import missing as _missing
from headrace._native import core
from headrace.data import _checks, _formats
from headrace.data._custom_aggregates import AggregateFn, AggregateFnV2
from headrace.data._formats import _pickled
from headrace.data._recipes import Recipe
from headrace.exceptions import SchemaError, UnknownColumnError

__all__ = [
    "AbsMax",
    "AggregateFn",
    "AggregateFnV2",
    "AsList",
    "Count",
    "CountDistinct",
    "Max",
    "Mean",
    "Min",
    "MissingValuePercentage",
    "Quantile",
    "Std",
    "Sum",
    "Unique",
    "ValueCounter",
    "ZeroPercentage",
]


class _BuiltIn(AggregateFnV2[list[pa.Table], Any]):
    """The engine computes it. The three methods serve where it runs beside a user's own."""

    _title: str
    _statistic: core.Statistic
    _parameter: float = 0

    def __init__(
        self, on: str | None = None, ignore_nulls: bool = True, alias_name: str | None = None
    ) -> None:
        if not isinstance(on, str) and not (on is None and isinstance(self, Count)):
            raise ValueError(f"{type(self).__name__} needs the name of a column, not {on!r}")
        name = alias_name or f"{self._title}({on or ''})"
        super().__init__(name, list, on=on, ignore_nulls=bool(ignore_nulls))

    def _recipe(self, name: str) -> Recipe:
        options = self._ignore_nulls, float(self._parameter)
        return Recipe("Aggregate", self._statistic, self._target_col_name, name, *options)

    def _fold(self) -> core.Fold:
        return core.Fold([], [self._recipe(self.name).to_core()])

    def aggregate_block(self, block: Any) -> list[pa.Table]:
        return [pa.table(self._fold().partials(_formats.to_block(block), "Aggregate"))]

    def combine(self, current_accumulator: list[pa.Table], new: list[pa.Table]) -> list[pa.Table]:
        current_accumulator += new
        return current_accumulator

    def finalize(self, accumulator: list[pa.Table]) -> Any:
        partials = core.BatchBuilder(len(accumulator))
        for table in accumulator:
            partials.append(core.Batch.from_arrow(table))
        (row,) = _formats.rows_of(self._fold().results(partials.finish(), "Aggregate"))
        return row[self.name]


class Count(_BuiltIn):
    """The number of rows, or with `ignore_nulls` of those that have a value in `on`.

    >>> headrace.data.range(5).aggregate(headrace.data.aggregate.Count())
    {'count()': 5}
    """

    _title, _statistic = "count", core.Statistic.COUNT

    def __init__(
        self, on: str | None = None, ignore_nulls: bool = False, alias_name: str | None = None
    ) -> None:
        super().__init__(on, ignore_nulls, alias_name)


class Sum(_BuiltIn):
    """The sum. One of integers that does not fit 64 bits is an error."""

    _title, _statistic = "sum", core.Statistic.SUM


class _Extreme(_BuiltIn):
    """It starts from the first value, of any type, so `zero_factory` is never needed."""

    def __init__(
        self,
        on: str | None = None,
        ignore_nulls: bool = True,
        alias_name: str | None = None,
        zero_factory: Callable[[], Any] | None = None,
    ) -> None:
        if zero_factory is not None and not callable(zero_factory):
            raise TypeError(f"zero_factory must be a function, not {zero_factory!r}")
        super().__init__(on, ignore_nulls, alias_name)


class Min(_Extreme):
    """The least value."""

    _title, _statistic = "min", core.Statistic.MIN


class Max(_Extreme):
    """The greatest value."""

    _title, _statistic = "max", core.Statistic.MAX


class AbsMax(_Extreme):
    """The greatest absolute value."""

    _title, _statistic = "abs_max", core.Statistic.ABS_MAX


class Mean(_BuiltIn):
    """The mean, as a float."""

    _title, _statistic = "mean", core.Statistic.MEAN


class Std(_BuiltIn):
    """The standard deviation, over `ddof` fewer than the values. It is NaN if that leaves none."""

    _title, _statistic = "std", core.Statistic.STD

    def __init__(
        self,
        on: str | None = None,
        ddof: int = 1,
        ignore_nulls: bool = True,
        alias_name: str | None = None,
    ) -> None:
        super().__init__(on, ignore_nulls, alias_name)
        self._parameter = _checks.integer("ddof", ddof, 0)


class Quantile(_BuiltIn):
    """The exact quantile `q`, interpolated linearly. A group's values must fit in memory."""

    _title, _statistic = "quantile", core.Statistic.QUANTILE

    def __init__(
        self,
        on: str | None = None,
        q: float = 0.5,
        ignore_nulls: bool = True,
        alias_name: str | None = None,
    ) -> None:
        super().__init__(on, ignore_nulls, alias_name)
        if not 0 <= q <= 1:
            raise ValueError(f"q must be from 0 to 1, not {q!r}")
        self._parameter = q


class Unique(_BuiltIn):
    """A list of the distinct values, in the order in which they first appear."""

    _title, _statistic = "unique", core.Statistic.UNIQUE

    def __init__(
        self,
        on: str | None = None,
        ignore_nulls: bool = False,
        alias_name: str | None = None,
        encode_lists: Any = None,
    ) -> None:
        _checks.refuse("Unique", encode_lists=encode_lists)
        super().__init__(on, ignore_nulls, alias_name)


class CountDistinct(_BuiltIn):
    """The number of distinct values."""

    _title, _statistic = "count_distinct", core.Statistic.COUNT_DISTINCT


class AsList(_BuiltIn):
    """A list of the values, in their order."""

    _title, _statistic = "list", core.Statistic.LIST

    def __init__(self, on: str, alias_name: str | None = None, ignore_nulls: bool = False) -> None:
        super().__init__(on, ignore_nulls, alias_name)


class MissingValuePercentage(_BuiltIn):
    """How many rows in a hundred have no value."""

    _title, _statistic = "missing_pct", core.Statistic.MISSING_PERCENTAGE

    def __init__(self, on: str, alias_name: str | None = None) -> None:
        super().__init__(on, False, alias_name)


class ValueCounter(AggregateFnV2[collections.Counter[Any], dict[str, list[Any]]]):
    """The distinct values, in the order in which they first appear, and how often each does.

    Those that are missing count as None. It runs in Python.

    >>> from headrace.data.aggregate import ValueCounter
    >>> headrace.data.from_items(list("aba")).aggregate(ValueCounter("item"))
    {'value_counter(item)': {'values': ['a', 'b'], 'counts': [2, 1]}}
    """

    def __init__(self, on: str, alias_name: str | None = None) -> None:
        name = alias_name or f"value_counter({on})"
        super().__init__(name, collections.Counter, on=on, ignore_nulls=True)

    def aggregate_block(self, block: Any) -> collections.Counter[Any]:
        found = pc.value_counts(_values_for(self, block))
        counts: collections.Counter[Any] = collections.Counter()
        for value, count in zip(*(part.to_pylist() for part in found.flatten()), strict=True):
            counts[None if _checks.is_missing(value) else value] += count
        return counts

    def combine(
        self, current_accumulator: collections.Counter[Any], new: collections.Counter[Any]
    ) -> collections.Counter[Any]:
        current_accumulator.update(new)
        return current_accumulator

    def finalize(self, accumulator: collections.Counter[Any]) -> dict[str, list[Any]]:
        return {"values": list(accumulator), "counts": list(accumulator.values())}


class ZeroPercentage(AggregateFnV2[tuple[int, int], float | None]):
    """How many values in a hundred are 0 or False. It runs in Python.

    Without `ignore_nulls`, those that are missing count as not zero.

    >>> headrace.data.range(4).aggregate(headrace.data.aggregate.ZeroPercentage("id"))
    {'zero_pct(id)': 25.0}
    """

    def __init__(self, on: str, ignore_nulls: bool = True, alias_name: str | None = None) -> None:
        name = alias_name or f"zero_pct({on})"
        super().__init__(name, lambda: (0, 0), on=on, ignore_nulls=ignore_nulls)

    def aggregate_block(self, block: Any) -> tuple[int, int]:
        values = _values_for(self, block)
        kind = values.type
        numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        if not any(test(kind) for test in (*numeric, pa.types.is_boolean, pa.types.is_null)):
            raise SchemaError(f"{self.name} needs numbers, but the column is {kind}")
        numbers = values.cast(pa.float64(), safe=False).to_numpy()
        known = (numbers == numbers).sum() if self._ignore_nulls else len(numbers)
        return int((numbers == 0).sum()), int(known)

    def combine(
        self, current_accumulator: tuple[int, int], new: tuple[int, int]
    ) -> tuple[int, int]:
        return current_accumulator[0] + new[0], current_accumulator[1] + new[1]

    def finalize(self, accumulator: tuple[int, int]) -> float | None:
        zeros, total = accumulator
        return zeros / total * 100 if total else None


def _values_for(aggregate: AggregateFnV2[Any, Any], block: pa.Table) -> pa.ChunkedArray:
    name = aggregate.get_target_column()
    if name not in block.column_names:
        raise UnknownColumnError(
            f"There is no column {name!r} for {aggregate.name}. The data has: {block.column_names}."
        )
    values = block[name]
    if _pickled.is_pickled(block.field(name)) or values.type.num_fields:
        raise SchemaError(f"{aggregate.name} needs single values, not lists, structs or objects")
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def _runs_natively(aggregate: AggregateFn) -> bool:
    methods = ("aggregate_block", "combine", "finalize")
    kind = type(aggregate)
    return all(getattr(kind, name, None) is getattr(_BuiltIn, name) for name in methods)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing(__name__, name)
