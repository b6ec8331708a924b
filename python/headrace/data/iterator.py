"""Iterators over a dataset, or over one consumer's share of it."""

import collections
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from headrace._missing import missing
from headrace.data import _checks, _formats
from headrace.data._pass import Reading
from headrace.data._plan import Plan
from headrace.data._schema import Schema
from headrace.data._seats import Seat, WholeSeat
from headrace.data._stats import Record, Stats
from headrace.data.context import DataContext
from headrace.runtime import _pickling

if TYPE_CHECKING:
    import torch

    from headrace.data._torch._tensors import Dtypes
    from headrace.data.dataset import MaterializedDataset

__all__ = ["DataIterator", "DatasetIterator"]

_T = TypeVar("_T")
_MOST_PREFETCH = 1 << 20


class _Passes(Generic[_T]):
    """Each loop over it is a new pass."""

    def __init__(self, start: Callable[[], Iterator[_T]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[_T]:
        return self._start()


class DataIterator:
    """Comes from `Dataset.iterator` or `Dataset.streaming_split`. It can be pickled.

    Each loop over it is an epoch. Leaving a loop early frees the rows that were not delivered.
    """

    def __init__(self, seat: Seat, context: DataContext) -> None:
        self._seat = seat
        self._context: DataContext | bytes = context

    def get_context(self) -> DataContext:
        """Returns the `context` of its dataset."""
        if isinstance(self._context, bytes):
            context: DataContext = pickle.loads(self._context)
            self._context = context
        return self._context

    def __getstate__(self) -> dict[str, Any]:
        # It may hold the user's classes, which a process that only reads rows need not have.
        context = self._context
        packed = context if isinstance(context, bytes) else _pickling.to_bytes(context)
        return vars(self) | {"_context": packed}

    def schema(self) -> Schema | None:
        """Returns the columns, as `Dataset.schema` does. It starts no epoch."""
        return self._seat.schema()

    def count(self) -> int:
        """Returns the rows that it gives in a whole epoch, and starts none.

        Unless metadata tells them, it runs the dataset once. A split needs `equal=True`.

        >>> shards = headrace.data.range(7).streaming_split(2, equal=True, remainder="keep")
        >>> [shard.count() for shard in shards]
        [4, 3]
        """
        return self._seat.count()

    def state_dict(self) -> dict[str, Any]:
        """Returns its position after the rows that you have received, as a dict that JSON can hold.

        >>> rows = headrace.data.range(6)
        >>> first = rows.iterator()
        >>> for batch in first.iter_batches(batch_size=2):
        ...     break
        >>> second = rows.iterator()
        >>> second.load_state_dict(first.state_dict())
        >>> [batch["id"].tolist() for batch in second.iter_batches(batch_size=2)]
        [[2, 3], [4, 5]]
        """
        return self._seat.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next loop go on from a state, with the batches that would have come next.

        The dataset and the split must be made as before. For another number of consumers, see
        `Dataset.streaming_split`.
        """
        self._seat.load_state_dict(state_dict)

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
        """Gives batches of exactly `batch_size` rows, but for the last; None gives whole blocks.

        A batch is a dict of ndarrays, or with `batch_format` a "pandas" frame or a "pyarrow" table.
        It is yours to edit and to keep. The memory budget may lower `prefetch_batches`.

        With `local_shuffle_buffer_size`, each row is drawn at random from a buffer of that many.
        `local_shuffle_seed` gives the same order in every epoch and run.

        >>> iterator = headrace.data.range(5).iterator()
        >>> [batch["id"].tolist() for batch in iterator.iter_batches(batch_size=2)]
        [[0, 1], [2, 3], [4]]
        """
        form = _formats.check_format(batch_format)
        shuffle = local_shuffle_buffer_size, local_shuffle_seed
        reading = _reading(prefetch_batches, batch_size, form, drop_last, *shuffle)

        def batches() -> Iterator[Any]:
            with self._seat.start(reading) as blocks:
                yield from blocks.in_format(form)

        return _Passes(batches)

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
        """Gives the batches of `iter_batches` as dicts of tensors, which share their memory.

        `dtypes` is one dtype, or a dict of them by column. `collate_fn` makes the tensors instead.
        They are moved to `device`: by default a training worker's own, and elsewhere the CPU.

        >>> import torch
        >>> iterator = headrace.data.range(3).iterator()
        >>> list(iterator.iter_torch_batches(batch_size=2, dtypes=torch.float32))
        [{'id': tensor([0., 1.])}, {'id': tensor([2.])}]
        """
        from headrace.data._torch import _devices, _tensors

        form, collate = _tensors.collator(dtypes, collate_fn)
        shuffle = local_shuffle_buffer_size, local_shuffle_seed
        reading = _reading(prefetch_batches, batch_size, form, drop_last, *shuffle)
        target = _devices.chosen(device)

        def tensors() -> Iterator[Any]:
            with self._seat.start(reading) as blocks:
                blocks.received = 0
                ends: collections.deque[int] = collections.deque()

                def collated() -> Iterator[Any]:
                    for batch in blocks.in_format(form):
                        ends.append(blocks.given)
                        yield collate(batch)

                moving = {"pin": bool(pin_memory), "ahead": prefetch_batches > 0}
                for batch in _devices.on_device(collated(), target, **moving):
                    blocks.received = ends.popleft()
                    yield batch
                blocks.received = None

        return _Passes(tensors)

    def iter_rows(self) -> Iterable[dict[str, Any]]:
        """Gives each row as a dict.

        >>> list(headrace.data.range(2).iterator().iter_rows())
        [{'id': 0}, {'id': 1}]
        """

        def rows() -> Iterator[dict[str, Any]]:
            with self._seat.start() as blocks:
                blocks.received = 0
                every = itertools.chain.from_iterable(map(_formats.rows_of, blocks))
                for blocks.received, row in enumerate(every, 1):
                    yield row
                blocks.received = None

        return _Passes(rows)

    def materialize(self) -> "MaterializedDataset":
        """Reads one epoch into a dataset, as `Dataset.materialize` does."""
        from headrace.data.dataset import MaterializedDataset

        with self._seat.start() as blocks:
            stored = blocks.store()
        return MaterializedDataset(Plan(stored), Record(latest=self._seat.record.latest))

    def stats(self) -> Stats:
        """Describes this iterator's last epoch, as `Dataset.stats` does, as it was when left."""
        return self._seat.record.stats()

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("a DataIterator is not iterable itself: use iter_batches() or iter_rows()")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            raise missing("headrace.data.DataIterator", name)


class _SplitIterator(DataIterator):
    def world_size(self) -> int:
        """Returns the number of iterators in the split."""
        return self._seat.dealing.n

    def __repr__(self) -> str:
        return f"DataIterator(rank {self._seat.rank} of {self.world_size()})"


class _WholeIterator(DataIterator):
    def __init__(self, plan: Plan, record: Record) -> None:
        super().__init__(WholeSeat(plan, record), plan.context)
        self._name = plan.name

    def __repr__(self) -> str:
        return f"DataIterator({self._name})"


def _reading(
    prefetch_batches: int,
    batch_size: int | None,
    form: str,
    drop_last: bool,
    buffer_size: int | None,
    seed: int | None,
) -> Reading:
    batch_rows = _checks.optional_count("batch_size", batch_size)
    prefetch = min(_checks.integer("prefetch_batches", prefetch_batches, 0), _MOST_PREFETCH)
    buffer = _checks.optional_count(
        "local_shuffle_buffer_size", 1 if buffer_size == 0 else buffer_size
    )
    if buffer and not batch_rows:
        raise ValueError("local_shuffle_buffer_size needs a batch_size")
    shuffle = buffer, _checks.seed("local_shuffle_seed", seed)
    return Reading(batch_rows, prefetch, bool(drop_last), form != "numpy", shuffle)


DatasetIterator = DataIterator
