"""Runs a segment's Python functions on its batches, inside a worker."""

import abc
import contextlib
import copy
import itertools
import types
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace._native import core
from headrace.data._formats._export import Exporter, Loan
from headrace.data._formats._import import Columns, describe, take_back
from headrace.data._formats._ownership import make_private
from headrace.data._formats._rows import Collector, Rows, parts_of, select_rows
from headrace.data._formats._to_numpy import Access
from headrace.data._udf import Udf

if TYPE_CHECKING:
    from headrace.data._async_calls import RowCalls

_Numbered = contextlib.AbstractContextManager[Iterator[tuple[int, Any]]]
_NOT_FAILURES = (SystemExit, KeyboardInterrupt, GeneratorExit)


class StageError(Exception):
    """A UDF, its constructor or the conversion of its data raised `error`."""

    def __init__(self, stage: str, error: BaseException, retriable: bool = False) -> None:
        super().__init__(stage, error)
        self.stage = stage
        self.error = error
        self.retriable = retriable

    def __str__(self) -> str:
        return f"{self.stage} failed: {type(self.error).__name__}: {self.error}"


class _Block(NamedTuple):
    batch: core.Batch
    editable: bool
    """Whether nothing else can reach the memory that `numpy_views` gives."""
    is_last: bool = False
    """Whether its stage is sure to make no more of the same input."""


class _Function:
    """A UDF that is ready to be called, from any lane of its worker."""

    def __init__(self, udf: Udf, block_bytes: int) -> None:
        self._row_calls: RowCalls | None = None
        if not udf.is_async:
            self.call = _construct(udf)
            return
        from headrace.data import _async_calls

        loop = _async_calls.Loop(udf.calls)
        function = _construct(udf)  # while the loop stands still, so that it may use asyncio.run
        loop.start()
        self.call = loop.plain(function)
        self._row_calls = _async_calls.RowCalls(loop, function, udf.calls, block_bytes)

    def each(self, rows: Rows) -> tuple[_Numbered, Callable[[Any], Any]]:
        """Returns an item for each row, in order, and the function that makes it a result.

        The caller makes the calls itself if it can: `map` would end at a UDF's StopIteration.
        """
        if self._row_calls is None:
            return contextlib.nullcontext(enumerate(rows)), self.call
        return contextlib.closing(self._row_calls.results(rows)), lambda result: result


def _construct(udf: Udf) -> Callable[[Any], Any]:
    fn, args, kwargs = udf.fn, udf.fn_args, udf.fn_kwargs
    if isinstance(fn, type):
        fn = fn(*udf.fn_constructor_args, **udf.fn_constructor_kwargs)
    return (lambda data: fn(data, *args, **kwargs)) if args or kwargs else fn


class _Stage(abc.ABC):
    """One UDF in one lane. As a context manager, it names itself in any error."""

    def __init__(
        self, udf: Udf, block_bytes: int, last: bool, function: _Function | None = None
    ) -> None:
        self._udf = udf
        self._block_bytes = block_bytes
        self._last = last
        with self:
            self._function = function or _Function(udf, block_bytes)

    def twin(self) -> "_Stage":
        return type(self)(self._udf, self._block_bytes, self._last, self._function)

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and not isinstance(error, _NOT_FAILURES):
            raise StageError(self._udf.name, error, isinstance(error, self._udf.retried)) from error

    @abc.abstractmethod
    def run(self, block: _Block) -> Generator[_Block, None, None]:
        """Yields the blocks that come of `block`, keeping none while it makes the next."""


class _MapBatches(_Stage):
    def __init__(
        self, udf: Udf, block_bytes: int, last: bool, function: _Function | None = None
    ) -> None:
        super().__init__(udf, block_bytes, last, function)
        with self:
            self._exporter = Exporter(udf.batch_format)
        self._shared = Access.READ if udf.zero_copy_batch else Access.COPY

    def run(self, block: _Block) -> Generator[_Block, None, None]:
        if not block.batch.num_rows:
            return
        with self:
            loan = Loan()
            access = Access.EDIT if block.editable else self._shared
            # Results live in a list, so that taking one out leaves no reference to it here.
            results = [self._function.call(self._exporter.export(block.batch, access, loan))]
            del block
            if not isinstance(results[0], Iterator):
                yield self._output(take_back(results.pop(), loan), loan, is_last=True)
                return
            batches = results.pop()
            try:
                while True:
                    try:
                        results.append(next(batches))
                    except StopIteration:
                        return
                    yield self._output(take_back(results.pop(), loan), loan)
            finally:
                _close(batches)

    def _output(self, taken: Columns | core.Batch, loan: Loan, is_last: bool = False) -> _Block:
        if not isinstance(taken, Columns):
            return _Block(taken, editable=False, is_last=is_last)
        if not self._last:
            make_private(taken, loan)
        return _Block(taken.block(), editable=not self._last, is_last=is_last)


class _MapGroups(_MapBatches):
    """Joins its results, since a block for each small group would cost more than the group."""

    def __init__(
        self, udf: Udf, block_bytes: int, last: bool, function: _Function | None = None
    ) -> None:
        super().__init__(udf, block_bytes, False, function)  # a result outlives the next call

    def run(self, block: _Block) -> Generator[_Block, None, None]:
        rows = block.batch
        with self:
            _, firsts = core.group_rows(rows, self._udf.group_keys or [], True, self._udf.name)
        joined, nbytes = core.BatchBuilder(rows.num_rows), 0
        empty = None
        for first, end in itertools.pairwise([*firsts, rows.num_rows]):
            for made in super().run(_Block(rows.slice(first, end - first), block.editable)):
                if not made.batch.num_rows:
                    empty = made.batch
                    continue
                if nbytes >= self._block_bytes:
                    yield _Block(joined.finish(), editable=False)
                    nbytes = 0
                with self:
                    joined.append(made.batch)
                nbytes += made.batch.nbytes
        if joined.rows:
            yield _Block(joined.finish(), editable=False, is_last=True)
        elif empty is not None:
            yield _Block(empty, editable=False)


class _MapRows(_Stage):
    """Runs `map` and `flat_map`. Their blocks may view the input's, so they are not editable."""

    def run(self, block: _Block) -> Generator[_Block, None, None]:
        rows_left = block.batch.num_rows
        with self:
            for part in parts_of(block.batch, self._block_bytes):
                rows_left -= part.num_rows
                rows = Rows(part, Access.EDIT if block.editable else Access.COPY)
                collector = Collector(rows)
                numbered, call = self._function.each(rows)
                with numbered as items:
                    if self._udf.kind == "map":
                        while collector.fill(items, call, self._block_bytes):
                            yield _Block(collector.finish(), editable=False)
                    else:
                        for origin, item in items:
                            yield from self._add_all(_iterate(call(item)), origin, collector)
                if len(collector):
                    yield _Block(collector.finish(), editable=False, is_last=not rows_left)

    def _add_all(self, rows: Iterable[Any], origin: int, collector: Collector) -> Iterator[_Block]:
        try:
            for row in rows:
                collector.add(row, origin)
                if collector.nbytes >= self._block_bytes:
                    yield _Block(collector.finish(), editable=False)
        finally:
            _close(rows)


class _Filter(_Stage):
    def run(self, block: _Block) -> Generator[_Block, None, None]:
        found, rows_left = False, block.batch.num_rows
        with self:
            for part in parts_of(block.batch, self._block_bytes):
                rows_left -= part.num_rows
                # The predicate gets copies: what it does to a row must not reach the result.
                numbered, call = self._function.each(Rows(part, Access.COPY))
                with numbered as items:
                    kept = [index for index, item in items if _is_true(call(item))]
                if kept:
                    found = True
                    yield _Block(select_rows(part, kept), block.editable, not rows_left)
            if not found:
                yield _Block(block.batch.slice(0, 0), block.editable)


_STAGES: dict[str, type[_Stage]] = {
    "map_batches": _MapBatches,
    "map": _MapRows,
    "flat_map": _MapRows,
    "filter": _Filter,
}


def _stage_for(udf: Udf) -> type[_Stage]:
    return _STAGES[udf.kind] if udf.group_keys is None else _MapGroups


class Chain:
    """Consecutive UDFs, fused. The result is that of running each by itself."""

    def __init__(self, udfs: Sequence[Udf], block_bytes: int) -> None:
        """Constructs the UDFs that are classes. Raises StageError."""
        self._stages = [
            _stage_for(udf)(udf, block_bytes, last=index == len(udfs) - 1)
            for index, udf in enumerate(udfs)
        ]
        self.is_at_last = False
        """Whether the block that `run` has just yielded is sure to be its last."""

    def twin(self) -> "Chain":
        """Returns a chain for another thread, which calls the same instances."""
        twin = copy.copy(self)
        twin._stages = [stage.twin() for stage in self._stages]
        return twin

    def run(
        self, batch: core.Batch, enter_step: Callable[[int], object] = lambda _: None
    ) -> Generator[core.Batch, None, None]:
        """Yields the blocks that come of one input batch, lazily. Raises StageError.

        A block may view a UDF's own arrays, so it is valid only until the generator is resumed.
        One with no rows is yielded only for its schema. `enter_step` is told whose turn it is.
        """
        stages = self._stages
        running = [stages[0].run(_Block(batch, batch.writable))]
        del batch
        gave_last = [False] * len(stages)
        final, timed = len(stages) - 1, 0  # the engine itself times the first
        try:
            while running:
                index = len(running) - 1
                # A stage that has given its last block only has to end.
                if index != timed and not gave_last[index]:
                    enter_step(index)
                    timed = index
                block = next(running[-1], None)
                if block is None:
                    running.pop()
                    gave_last[index] = False
                    continue
                gave_last[index] = block.is_last
                if index < final:
                    running.append(stages[index + 1].run(block))
                elif block.batch.num_rows or block.batch.names:
                    self.is_at_last = all(gave_last)
                    yield block.batch
                del block
        finally:
            while running:
                running.pop().close()


def _is_true(verdict: Any) -> bool:
    if type(verdict) is types.CoroutineType:
        verdict.close()
        raise TypeError("A filter that returns a coroutine must itself be an `async def`.")
    return bool(verdict)


def _iterate(rows: Any) -> Iterable[Any]:
    if type(rows) is list:
        return rows
    if isinstance(rows, Mapping | str | bytes) or not isinstance(rows, Iterable):
        raise TypeError(
            f"A flat_map function must return a list of rows or yield them, not {describe(rows)}."
        )
    return rows


def _close(results: Iterable[Any]) -> None:
    """Runs a generator's `finally` clauses now, rather than whenever it is collected."""
    if isinstance(results, types.GeneratorType):
        results.close()
