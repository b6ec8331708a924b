"""Dataset: a lazy plan, and the methods that run it."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from headrace._missing import missing
from headrace._native import core
from headrace.data import _checks, _formats
from headrace.data._bundles import RefBundle, bundle_of
from headrace.data._dealing import Dealing, Remainder
from headrace.data._fingerprint import Fingerprint
from headrace.data._origins import FileSource
from headrace.data._pass import Pass, store
from headrace.data._plan import Plan, Step
from headrace.data._schema import Schema, describe, schema_of
from headrace.data._seats import SplitSeat, count_rows, required
from headrace.data._sinks import Sinks
from headrace.data._splits import Splits
from headrace.data._state import merged
from headrace.data._stats import Record, Stats
from headrace.data._stored import Stored
from headrace.data._summaries import Summaries
from headrace.data._transforms import Transforms
from headrace.data._write import Writes
from headrace.data.context import DataContext
from headrace.data.iterator import DataIterator, _SplitIterator, _WholeIterator

if TYPE_CHECKING:
    import pandas as pd
    import torch

    from headrace.data._torch._tensors import Dtypes

__all__ = ["Dataset", "MaterializedDataset", "Schema"]

_MOST_COLUMNS_SHOWN = 20
_D = TypeVar("_D", bound="Dataset")


class Dataset(Transforms, Splits, Summaries, Writes, Sinks):
    """Rows that are read and transformed anew, in the same order, each time that they are used.

    Make one with a function of `headrace.data`, such as `read_parquet`.
    """

    def __init__(self, plan: Plan, record: Record | None = None) -> None:
        self._plan = plan
        self._last_pass = record or Record()
        self._name: str | None = None

    @property
    def _record(self) -> Record:
        shown = self.context.enable_progress_bars
        self._last_pass.title = (self._name or self._plan.name) if shown else None
        return self._last_pass

    def _named(self, other: _D) -> _D:
        other._name = self._name
        return other

    def _of(self, plan: Plan) -> "Dataset":
        return self._named(Dataset(plan))

    def _stored(self) -> "MaterializedDataset":
        return self.materialize()

    def _then(self, step: Step) -> "Dataset":
        return self._of(self._plan.then(step))

    def _rows_of(self, result: "Dataset") -> list[dict[str, Any]]:
        return list(_WholeIterator(result._plan, self._record).iter_rows())

    def _pass(self, plan: Plan, batch_rows: int = 0) -> Pass:
        return Pass(plan.split(), 0, self._record, batch_rows, join_strings=batch_rows > 0)

    @property
    def context(self) -> DataContext:
        """The settings that were current when this dataset's source was created."""
        return self._plan.context

    @property
    def name(self) -> str | None:
        """What `set_name` gave this dataset, or the one that it was made from."""
        return self._name

    def set_name(self, name: str | None) -> None:
        """Names this dataset, and those that are made from it afterwards, in `repr`.

        >>> rows = headrace.data.range(3)
        >>> rows.set_name("train")
        >>> rows.limit(1).name
        'train'
        """
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a string or None, not {name!r}")
        self._name = name

    @staticmethod
    def copy(ds: _D, _deep_copy: bool = False) -> _D:
        """Returns a dataset of the same rows, with a name and statistics of its own.

        With `_deep_copy` it has its own `context` too.

        >>> headrace.data.Dataset.copy(headrace.data.range(3)).count()
        3
        """
        plan = dataclasses.replace(ds._plan, context=ds.context.copy()) if _deep_copy else ds._plan
        return ds._named(type(ds)(plan, dataclasses.replace(ds._record)))

    def iterator(self) -> DataIterator:
        """Returns an iterator over all the rows."""
        return _WholeIterator(self._plan, self._record)

    def streaming_split(
        self,
        n: int,
        *,
        equal: bool = False,
        locality_hints: Sequence[Any] | None = None,
        remainder: Remainder | None = None,
        global_batch_size: int | None = None,
        resume_from: Iterable[Mapping[str, Any]] | None = None,
    ) -> list[DataIterator]:
        """Returns `n` iterators that share each epoch's rows, for any process of the job.

        With `equal`, each gets exactly `rows // n`, the same ones on every run. The `remainder` is
        dropped, or with "keep" goes to the first ranks, or with "pad" is repeated until all have
        one row more. Without `equal`, blocks go to whoever asks, and no row is dropped. The
        iterators need not start together. On a cluster, `locality_hints` are the ids of the nodes
        that they will be read on.

        With `global_batch_size`, the kth batches of `global_batch_size // n` rows together hold the
        same rows for every `n`. `resume_from` takes the `state_dict()` of every iterator of an
        earlier split, of any size, and begins with the rows that none of them had received.

        >>> shards = headrace.data.range(7).streaming_split(2, equal=True)
        >>> [len(list(shard.iter_rows())) for shard in shards]
        [3, 3]
        """
        n = _checks.consumers(n, locality_hints)
        dealing = Dealing.checked(n, bool(equal), remainder, global_batch_size)
        plan = self._plan.ordered() if global_batch_size else self._plan
        fingerprint = Fingerprint.of(plan) if plan.is_ordered else None
        outset = None if resume_from is None else merged(resume_from, required(fingerprint))
        if plan.is_on_cluster:
            dealing = dealing.on_cluster()
        homes = [hint if isinstance(hint, str) else "" for hint in locality_hints or ()]
        split = plan.split(dealing, outset, homes=homes)
        known = self.schema(fetch_if_missing=False)
        seats = [
            SplitSeat(split, dealing, rank, known, fingerprint, plan.changes_by_epoch)
            for rank in range(n)
        ]
        record = self._record
        record.follow(split)
        for seat in seats:
            seat.record.title, seat.record.parent = record.title, record
        return [_SplitIterator(seat, self.context) for seat in seats]

    def iter_batches(
        self,
        *,
        prefetch_batches: int = 1,
        batch_size: int | None = 256,
        batch_format: str | None = "default",
        drop_last: bool = False,
        local_shuffle_buffer_size: int | None = None,
        local_shuffle_seed: int | None = None,
    ) -> Iterable[Any]:
        """Gives batches, as `DataIterator.iter_batches` describes.

        >>> [len(batch["id"]) for batch in headrace.data.range(600).iter_batches()]
        [256, 256, 88]
        """
        return self.iterator().iter_batches(
            prefetch_batches=prefetch_batches,
            batch_size=batch_size,
            batch_format=batch_format,
            drop_last=drop_last,
            local_shuffle_buffer_size=local_shuffle_buffer_size,
            local_shuffle_seed=local_shuffle_seed,
        )

    def iter_torch_batches(
        self,
        *,
        prefetch_batches: int = 1,
        batch_size: int | None = 256,
        dtypes: "Dtypes" = None,
        device: "str | int | torch.device | None" = "auto",
        collate_fn: Callable[[Any], Any] | None = None,
        drop_last: bool = False,
        local_shuffle_buffer_size: int | None = None,
        local_shuffle_seed: int | None = None,
        pin_memory: bool = False,
    ) -> Iterable[Any]:
        """Gives dicts of tensors, as `DataIterator.iter_torch_batches` describes.

        >>> list(headrace.data.range(3).iter_torch_batches())
        [{'id': tensor([0, 1, 2])}]
        """
        return self.iterator().iter_torch_batches(
            prefetch_batches=prefetch_batches,
            batch_size=batch_size,
            dtypes=dtypes,
            device=device,
            collate_fn=collate_fn,
            drop_last=drop_last,
            local_shuffle_buffer_size=local_shuffle_buffer_size,
            local_shuffle_seed=local_shuffle_seed,
            pin_memory=pin_memory,
        )

    def iter_rows(self) -> Iterable[dict[str, Any]]:
        """Gives each row as a dict."""
        return self.iterator().iter_rows()

    def iter_internal_ref_bundles(self) -> Iterator[RefBundle]:
        """Gives each block as a reference to an Arrow table.

        >>> bundles = headrace.data.range(6, override_num_blocks=2).iter_internal_ref_bundles()
        >>> [headrace.get(bundle.block_refs[0])["id"].to_pylist() for bundle in bundles]
        [[0, 1, 2], [3, 4, 5]]
        """
        with self._pass(self._plan) as blocks:
            yield from map(bundle_of, blocks)

    def materialize(self) -> "MaterializedDataset":
        """Runs the plan once and keeps its rows: in up to half the budget, and the rest on disk.

        >>> headrace.data.range(6, override_num_blocks=3).materialize().num_blocks()
        3
        """
        stored = store(self._plan, self._record)
        if stored.schema is None and (known := self._plan.metadata().known_schema()):
            stored = Stored.put(stored.name, [known], 0)
        stored = dataclasses.replace(stored, is_repartitioned=self._plan.is_repartitioned)
        plan = Plan(stored, (), self.context, self._plan.keeps_order)
        return self._named(MaterializedDataset(plan, dataclasses.replace(self._record)))

    def take(self, limit: int = 20) -> list[dict[str, Any]]:
        """Returns the first rows.

        >>> headrace.data.range(100).take(2)
        [{'id': 0}, {'id': 1}]
        """
        return self._rows_of(self.limit(limit))

    def show(self, limit: int = 20) -> None:
        """Prints the first rows.

        >>> headrace.data.range(100).show(2)
        {'id': 0}
        {'id': 1}
        """
        for row in self.take(limit):
            print(row)

    def take_all(self, limit: int | None = None) -> list[dict[str, Any]]:
        """Returns every row. Raises ValueError if there are more than `limit`."""
        if limit is None:
            return list(self.iter_rows())
        rows = self.take(_checks.integer("limit", limit, 0) + 1)
        _check_at_most(len(rows), limit)
        return rows

    def take_batch(self, batch_size: int = 20, *, batch_format: str | None = "default") -> Any:
        """Returns the first rows as one batch. Raises ValueError if there are none.

        >>> headrace.data.range(100).take_batch(3)
        {'id': array([0, 1, 2])}
        """
        export = _formats.exporter(_formats.check_format(batch_format))
        batch = self.limit(_checks.integer("batch_size", batch_size, 1))._as_one_batch(self._record)
        if batch is None or batch.num_rows == 0:
            raise ValueError("The dataset is empty.")
        return export(batch)

    def to_pandas(self, limit: int | None = None) -> "pd.DataFrame":
        """Returns every row in one frame. Raises ValueError if there are more than `limit`.

        >>> headrace.data.range(3).to_pandas()["id"].tolist()
        [0, 1, 2]
        """
        import pandas as pd

        rows = self if limit is None else self.limit(_checks.integer("limit", limit, 0) + 1)
        batch = rows._as_one_batch(self._record)
        if batch is None:
            return pd.DataFrame()
        _check_at_most(batch.num_rows, limit)
        return _formats.exporter("pandas")(batch)

    def _as_one_batch(self, record: Record) -> core.Batch | None:
        """With no rows, it is an empty batch if the columns are known."""
        with Pass(self._plan.split(), 0, record, _checks.MOST_ROWS, join_strings=True) as blocks:
            batch = next(blocks, None) or blocks.stream.schema()
        return batch or self._plan.metadata().known_schema()

    def count(self) -> int:
        """Returns the number of rows, from metadata unless the plan has a function in it.

        >>> headrace.data.range(10**12).count()
        1000000000000
        """
        return count_rows(self._plan, self._record)

    def size_bytes(self) -> int:
        """Returns the size in memory: an estimate from metadata if there is one, else by a pass."""
        known = self._plan.metadata().known_bytes()
        if known is not None:
            return known
        with self._pass(self._plan) as blocks:
            return sum(block.nbytes for block in blocks)

    def schema(self, fetch_if_missing: bool = True) -> Schema | None:
        """Returns the columns of the first rows, or None if they are unknown.

        After a function, finding them runs the plan up to its first row, if `fetch_if_missing`.
        """
        if fetch_if_missing:
            return self.iterator().schema()
        return schema_of(self._plan.metadata().known_schema())

    def columns(self, fetch_if_missing: bool = True) -> list[str] | None:
        """Returns the names in `schema()`."""
        schema = self.schema(fetch_if_missing)
        return None if schema is None else schema.names

    def input_files(self) -> list[str]:
        """Returns the paths of the files that the plan reads."""
        sources = [origin for origin in self._plan.origins() if isinstance(origin, FileSource)]
        return list(dict.fromkeys(path for each in sources for path in each.files.listing.paths))

    def num_blocks(self) -> int:
        """Only a materialised dataset knows them."""
        raise NotImplementedError(
            "A dataset's blocks are not known until it has run: use materialize().num_blocks()."
        )

    def explain(self) -> None:
        """Prints the stages that the plan would run as, after push-down and fusion.

        >>> headrace.data.range(9).map(lambda row: row).sort("id").explain()
          ReadRange->Map(<lambda>), in worker processes
        Sort, on threads
        """
        print(*_explained(self._plan), sep="\n")

    def stats(self) -> Stats:
        """Describes the last pass over this dataset or its streaming split, and what was slow.

        It is a string, empty before the first pass, whose `to_dict()` gives the figures.
        """
        return self._record.stats()

    def _repr_html_(self) -> str:
        from headrace.data import _html

        return _html.table(self)

    def __repr__(self) -> str:
        rows = schema = None
        with contextlib.suppress(ValueError, OSError):  # using the dataset reports a bad file
            schema = self.schema(fetch_if_missing=False)
            rows = self._plan.metadata().known_rows()
        columns = "?"
        if schema is not None:
            shown = [f"{field.name}: {describe(field.type)}" for field in schema.base_schema]
            if len(shown) > _MOST_COLUMNS_SHOWN:
                shown[_MOST_COLUMNS_SHOWN:] = [f"and {len(shown) - _MOST_COLUMNS_SHOWN} more"]
            columns = "{" + ", ".join(shown) + "}"
        count = "?" if rows is None else rows
        title = self._plan.name + ("" if self._name is None else f", name={self._name}")
        return f"{type(self).__name__}({title}, num_rows={count}, schema={columns})"

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("a Dataset is not iterable itself: use iter_batches() or iter_rows()")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            raise missing("headrace.data.Dataset", name)


class MaterializedDataset(Dataset):
    """A dataset whose rows the engine holds, until the last reference to it or the job's end."""

    def num_blocks(self) -> int:
        """Returns the number of blocks that have rows."""
        return self._origin.blocks

    @property
    def _origin(self) -> Stored:
        assert isinstance(self._plan.origin, Stored)
        return self._plan.origin

    def _stored(self) -> "MaterializedDataset":
        return self

    def _slices(self, places: Sequence[int]) -> list["MaterializedDataset"]:
        """Returns the rows from each place up to the next."""
        parts = [self._origin.slice(a, b - a) for a, b in itertools.pairwise(places)]
        plans = [dataclasses.replace(self._plan, origin=part) for part in parts]
        return [self._named(MaterializedDataset(plan)) for plan in plans]


def _explained(plan: Plan) -> list[str]:
    """A plan's inputs stand above it, indented."""
    lines = [f"  {line}" for each in plan.inputs for line in _explained(each)]
    for name, in_processes in plan.stages():
        lines.append(f"{name}, {'in worker processes' if in_processes else 'on threads'}")
    return lines


def _check_at_most(rows: int, limit: int | None) -> None:
    if limit is not None and rows > limit:
        raise ValueError(f"The dataset has more than the given limit of {limit} rows.")
