"""The methods of Dataset that aggregate its rows."""

import abc
from typing import TYPE_CHECKING, Any

from headrace.data import _checks
from headrace.data._plan import Plan

if TYPE_CHECKING:
    from headrace.data.aggregate import AggregateFn
    from headrace.data.dataset import Dataset
    from headrace.data.grouped_data import GroupedData

_On = str | list[str] | None


class Summaries(abc.ABC):
    _plan: Plan

    @abc.abstractmethod
    def _of(self, plan: Plan) -> "Dataset": ...

    @abc.abstractmethod
    def _rows_of(self, result: "Dataset") -> list[dict[str, Any]]:
        """Reads a dataset that is made of this one, as a pass over this one."""

    def groupby(self, key: _On, num_partitions: int | None = None) -> "GroupedData":
        """Groups the rows by one column or several. None makes one group of all.

        Any number of groups fits the budget, so `num_partitions` has no effect.

        >>> headrace.data.from_items(list("aba")).groupby("item").count().take_all()
        [{'item': 'a', 'count()': 2}, {'item': 'b', 'count()': 1}]
        """
        from headrace.data.grouped_data import GroupedData

        _checks.optional_count("num_partitions", num_partitions)
        keys = [] if key is None else _checks.column_names("key", key)
        return GroupedData(self._of(self._plan), keys)

    def aggregate(self, *aggs: "AggregateFn") -> dict[str, Any] | None:
        """Returns each aggregate under its name, from one pass, or None if there are no rows.

        >>> from headrace.data.aggregate import Max, Mean
        >>> headrace.data.range(5).aggregate(Mean("id"), Max("id"))
        {'mean(id)': 2.0, 'max(id)': 4}
        """
        if not aggs:
            raise ValueError("aggregate() needs at least one aggregate")
        return next(iter(self._rows_of(self.groupby(None).aggregate(*aggs))), None)

    def sum(self, on: _On = None, ignore_nulls: bool = True) -> Any:
        """Returns a column's sum, or for several (by default all) a dict with keys like "sum(x)".

        It is None if there are no rows. Without `ignore_nulls`, a null or NaN makes it None too.

        >>> headrace.data.range(5).sum("id")
        10
        """
        return self._only_row(self.groupby(None).sum(on, ignore_nulls))

    def min(self, on: _On = None, ignore_nulls: bool = True) -> Any:
        """Like `sum`, for the least value."""
        return self._only_row(self.groupby(None).min(on, ignore_nulls))

    def max(self, on: _On = None, ignore_nulls: bool = True) -> Any:
        """Like `sum`, for the greatest value."""
        return self._only_row(self.groupby(None).max(on, ignore_nulls))

    def mean(self, on: _On = None, ignore_nulls: bool = True) -> Any:
        """Like `sum`, for the mean."""
        return self._only_row(self.groupby(None).mean(on, ignore_nulls))

    def std(self, on: _On = None, ddof: int = 1, ignore_nulls: bool = True) -> Any:
        """Like `sum`, for the standard deviation."""
        return self._only_row(self.groupby(None).std(on, ddof, ignore_nulls))

    def unique(self, column: str, ignore_nulls: bool = False) -> list[Any]:
        """Returns a column's distinct values, sorted.

        >>> headrace.data.from_items([3, 1, 3]).unique("item")
        [1, 3]
        """
        if not isinstance(column, str):
            raise TypeError(f"unique() needs the name of a column, not {column!r}")
        values = [row[column] for row in self._rows_of(self.groupby(column).aggregate())]
        while ignore_nulls and values and _checks.is_missing(values[-1]):
            values.pop()
        return values

    def _only_row(self, result: "Dataset") -> Any:
        for row in self._rows_of(result):
            return row if len(row) != 1 else next(iter(row.values()))
        return None
