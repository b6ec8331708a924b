"""The methods of Dataset that add a step to its plan."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from headrace.data import _checks, _formats
from headrace.data._column_transforms import ColumnTransforms
from headrace.data._compute import Compute, Concurrency, Placement, workers_for
from headrace.data._native_steps import Limit
from headrace.data._plan import Apply
from headrace.data._udf import Udf

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset

Function = Callable[..., Any]


class Transforms(ColumnTransforms):
    def map_batches(
        self,
        fn: Function,
        *,
        batch_size: int | Literal["auto", "default"] | None = None,
        compute: Compute = None,
        batch_format: str | None = "default",
        zero_copy_batch: bool = False,
        fn_args: Iterable[Any] | None = None,
        fn_kwargs: Mapping[str, Any] | None = None,
        fn_constructor_args: Iterable[Any] | None = None,
        fn_constructor_kwargs: Mapping[str, Any] | None = None,
        concurrency: Concurrency = None,
        udf_modifying_row_count: bool = True,
        **ray_remote_args: Any,
    ) -> "Dataset":
        """Applies `fn` to each batch, in worker processes.

        `fn` takes a batch in `batch_format` ("numpy", "pandas" or "pyarrow") and returns or yields
        batches in any of the three. A class is built once in each worker, and then called. Batches
        have exactly `batch_size` rows but for the stream's last; by default each block is a batch.
        They are writable, unless `zero_copy_batch` allows a read-only view to save a copy. An
        `async def` has `max_concurrency` calls in flight in each worker. `num_gpus` gives each
        worker its `CUDA_VISIBLE_DEVICES`.

        >>> doubled = headrace.data.range(3).map_batches(lambda batch: {"id": batch["id"] * 2})
        >>> doubled.take_all()
        [{'id': 0}, {'id': 2}, {'id': 4}]
        """
        size = None if batch_size in ("auto", "default") else batch_size
        return self._apply(
            "map_batches",
            fn,
            (fn_args, fn_kwargs, fn_constructor_args, fn_constructor_kwargs),
            (compute, concurrency, ray_remote_args),
            batch_rows=_checks.optional_count("batch_size", size),
            keeps_rows=not udf_modifying_row_count,
            batch_format=_formats.check_format(batch_format),
            zero_copy_batch=bool(zero_copy_batch),
        )

    def map(
        self,
        fn: Function,
        *,
        compute: Compute = None,
        fn_args: Iterable[Any] | None = None,
        fn_kwargs: Mapping[str, Any] | None = None,
        fn_constructor_args: Iterable[Any] | None = None,
        fn_constructor_kwargs: Mapping[str, Any] | None = None,
        concurrency: Concurrency = None,
        **ray_remote_args: Any,
    ) -> "Dataset":
        """Replaces each row, a dict, with the dict that `fn` returns.

        >>> headrace.data.range(2).map(lambda row: {"name": f"row {row['id']}"}).take_all()
        [{'name': 'row 0'}, {'name': 'row 1'}]
        """
        arguments = (fn_args, fn_kwargs, fn_constructor_args, fn_constructor_kwargs)
        placement = (compute, concurrency, ray_remote_args)
        return self._apply("map", fn, arguments, placement, keeps_rows=True)

    def flat_map(
        self,
        fn: Function,
        *,
        compute: Compute = None,
        fn_args: Iterable[Any] | None = None,
        fn_kwargs: Mapping[str, Any] | None = None,
        fn_constructor_args: Iterable[Any] | None = None,
        fn_constructor_kwargs: Mapping[str, Any] | None = None,
        concurrency: Concurrency = None,
        **ray_remote_args: Any,
    ) -> "Dataset":
        """Replaces each row with the rows that `fn` returns or yields.

        >>> headrace.data.range(3).flat_map(lambda row: [row] * row["id"]).take_all()
        [{'id': 1}, {'id': 2}, {'id': 2}]
        """
        arguments = (fn_args, fn_kwargs, fn_constructor_args, fn_constructor_kwargs)
        return self._apply("flat_map", fn, arguments, (compute, concurrency, ray_remote_args))

    def filter(
        self,
        fn: Function | None = None,
        expr: Any = None,
        *,
        compute: Compute = None,
        fn_args: Iterable[Any] | None = None,
        fn_kwargs: Mapping[str, Any] | None = None,
        fn_constructor_args: Iterable[Any] | None = None,
        fn_constructor_kwargs: Mapping[str, Any] | None = None,
        concurrency: Concurrency = None,
        **ray_remote_args: Any,
    ) -> "Dataset":
        """Keeps the rows for which `fn`, or else the expression `expr`, is true.

        An expression is far faster: the engine computes it, and Parquet that cannot match is not
        read. It is made with `headrace.data.expressions.col`, or is text such as "id > 2".

        >>> headrace.data.range(5).filter(lambda row: row["id"] % 2).take_all()
        [{'id': 1}, {'id': 3}]
        """
        if (fn is None) == (expr is None):
            raise ValueError("filter() needs exactly one of fn and expr")
        arguments = (fn_args, fn_kwargs, fn_constructor_args, fn_constructor_kwargs)
        placement = (compute, concurrency, ray_remote_args)
        if callable(fn):
            return self._apply("filter", fn, arguments, placement)
        if expr is None:
            raise TypeError(f"filter() needs a function or a class, or else expr=, not {fn!r}")
        if any(argument is not None for argument in arguments):
            raise ValueError("fn_args, fn_kwargs and those of a constructor cannot go with expr")
        from headrace.data._expr.steps import filter_steps

        return self._then_all(filter_steps(expr, placement))

    def limit(self, limit: int) -> "Dataset":
        """Keeps the first rows, and stops the work before it once it has them.

        >>> headrace.data.range(10**12).limit(2).take_all()
        [{'id': 0}, {'id': 1}]
        """
        return self._then(Limit(min(_checks.integer("limit", limit, 0), 2**63 - 1)))

    def _apply(
        self,
        kind: Literal["map_batches", "map", "flat_map", "filter"],
        fn: Function | None,
        arguments: tuple[Any, Any, Any, Any],
        placement: Placement,
        batch_rows: int = 0,
        keeps_rows: bool = False,
        batch_format: str = "numpy",
        zero_copy_batch: bool = False,
    ) -> "Dataset":
        if not callable(fn):
            raise TypeError(f"{kind}() needs a function or a class, not {fn!r}")
        is_class = isinstance(fn, type)
        args, kwargs, constructor_args, constructor_kwargs = arguments
        if not is_class and (constructor_args is not None or constructor_kwargs is not None):
            raise ValueError(f"fn_constructor_args and fn_constructor_kwargs need a class: {fn!r}")
        udf = Udf(
            kind,
            f"{kind.title().replace('_', '')}({_name_of(fn)})",
            fn,
            batch_format,
            zero_copy_batch,
            () if args is None else tuple(args),
            dict(kwargs or {}),
            () if constructor_args is None else tuple(constructor_args),
            dict(constructor_kwargs or {}),
        )
        workers = workers_for(kind, is_class, *placement)
        udf = dataclasses.replace(udf, calls=workers.calls(udf.is_async, kind != "map_batches"))
        return self._then(Apply(udf, batch_rows, keeps_rows, workers, keeps_places=kind == "map"))


def _name_of(fn: Function) -> str:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return getattr(fn, "__name__", type(fn).__name__)
