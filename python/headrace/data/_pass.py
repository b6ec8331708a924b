"""One consumer's pass over one epoch."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from headrace._native import core
from headrace.data import _formats, _progress
from headrace.data._handle import Handle
from headrace.data._plan import Plan
from headrace.data._stats import Record
from headrace.data._stored import Stored

_T = TypeVar("_T")


class Reading(NamedTuple):
    """The last arguments of Pass."""

    batch_rows: int
    prefetch: int
    drop_last: bool
    join_strings: bool
    shuffle: tuple[int, int | None]


class Pass:
    """A context manager: leaving it frees whatever was not delivered, and fills in the record.

    `shuffle` is the rows of a local shuffle's buffer, if not 0, and its seed. A cluster's `store`
    gets the rows instead.
    """

    received: int | None = None
    """For a caller that takes batches ahead of its user: the rows of it that the user has.

    It must be None again once the user has seen the end.
    """

    def __init__(
        self,
        split: Handle,
        rank: int,
        record: Record,
        batch_rows: int = 0,
        prefetch: int = 1,
        drop_last: bool = False,
        join_strings: bool = False,
        shuffle: tuple[int, int | None] = (0, None),
        store: int = 0,
    ) -> None:
        self._split = split
        self._record = record
        # One consumer speaks for all of a split's.
        self._progress = _progress.Progress(record.title) if record.title and not rank else None
        self.is_left = False
        self.stream = core.Stream(
            split.session,
            split.id,
            rank,
            batch_rows,
            prefetch,
            drop_last,
            join_strings,
            *shuffle,
            store,
            self._progress,
            _progress.QUIET_SECONDS,
        )

    def __enter__(self) -> "Pass":
        return self

    def __exit__(self, *error: object) -> None:
        self.is_left = True
        self.stream.close()
        self._record.keep(self.stream.stats)
        if self._progress:
            self._progress.close()

    def __iter__(self) -> Iterator[core.Batch]:
        return self

    def __next__(self) -> core.Batch:
        for batch in self.take_all(self.stream.next):
            return batch
        raise StopIteration

    def in_format(self, batch_format: str) -> Iterator[Any]:
        """Gives the remaining batches as the user sees them."""
        export = _formats.exporter(batch_format)
        if batch_format == "numpy":
            return self.take_all(core.NumpyBatches(self.stream, export).next)
        return map(export, self.take_all(self.stream.next))

    def take_all(self, take: Callable[[], _T | None]) -> Iterator[_T]:
        # A list, so that a batch that the user has dropped is not kept alive here.
        taken: list[Any] = []
        while True:
            try:
                taken.append(take())
            except StopIteration as error:  # a function's, which must not pass for the last row
                text = ["A function raised StopIteration.", *getattr(error, "__notes__", [])]
                raise RuntimeError(" ".join(text)) from error
            if taken[0] is None:
                return
            yield taken.pop()

    @property
    def session(self) -> core.Session:
        return self._split.session

    def position(self) -> core.Position | None:
        """Returns where the user is, also after the pass. None if it never reached the engine."""
        ledger = self.stream.ledger
        if ledger is None:
            return None
        position = ledger.position(ledger.given if self.received is None else self.received)
        position.finished &= self.received is None
        return position

    @property
    def given(self) -> int:
        """The rows that have been taken from it."""
        ledger = self.stream.ledger
        return 0 if ledger is None else ledger.given

    def store(self) -> Stored:
        writer = core.StoreWriter(self._split.session)
        self.stream.drain_into(writer)
        return Stored.of("Materialized", self._split.address, writer)


def store(plan: Plan, record: Record) -> Stored:
    """Runs a plan, and keeps its rows where they are made."""
    split = plan.split()
    if not plan.is_on_cluster:
        with Pass(split, 0, record) as blocks:
            return blocks.store()
    kept = Handle(split.address, split.session.share(0))
    with Pass(split, 0, record, store=kept.id) as blocks:
        next(blocks, None)
        count, rows, size, schema, digest = split.session.describe_store(kept.id)
    return Stored("Materialized", kept, count, rows, size, schema, content=(digest,))
