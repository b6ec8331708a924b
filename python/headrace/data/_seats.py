"""What an iterator reads, and how far its user has come there."""

import abc
import functools
from typing import Any

from headrace._native import core
from headrace.data._dealing import WHOLE, Dealing
from headrace.data._fingerprint import Fingerprint
from headrace.data._handle import Handle
from headrace.data._native_steps import Columns, Limit
from headrace.data._pass import Pass, Reading
from headrace.data._plan import Apply, Plan
from headrace.data._schema import Schema, schema_of
from headrace.data._state import State
from headrace.data._stats import Record


class Seat(abc.ABC):
    """It can be pickled, and a copy then follows its own passes."""

    dealing: Dealing
    rank: int

    def __init__(self, record: Record) -> None:
        self.record = record
        self._passes: list[Pass | core.Position] = []
        """The last that was started, and the two before it."""
        self._loaded: core.Position | None = None
        """Until a pass is known to have taken it up."""

    @abc.abstractmethod
    def _next_split(self) -> Handle: ...

    @abc.abstractmethod
    def _next_start(self) -> core.Position:
        """Where the next pass will start."""

    @abc.abstractmethod
    def _restore(self, position: core.Position) -> None: ...

    @property
    @abc.abstractmethod
    def fingerprint(self) -> Fingerprint | None:
        """None if the rows come in no fixed order."""

    @abc.abstractmethod
    def schema(self) -> Schema | None: ...

    @abc.abstractmethod
    def count(self) -> int: ...

    def start(self, reading: Reading | None = None) -> Pass:
        last = self._passes[-1] if self._passes else None
        if self._loaded is not None and isinstance(last, Pass):
            if last.is_left and last.stream.ledger is None:  # as when its shuffle was refused
                self._passes.pop()
                self._restore(self._loaded)
            else:
                self._loaded = None
        started = Pass(self._next_split(), self.rank, self.record, *(reading or ()))
        self._passes = [*self._passes[-2:], started]
        return started

    def state_dict(self) -> dict[str, Any]:
        fingerprint = required(self.fingerprint)
        return self.state().to_dict(fingerprint)

    def state(self) -> State:
        known = self._positions()
        position = known.pop() if known else self._next_start()
        before = None
        if self.dealing.n > 1:
            before = next((each for each in reversed(known) if _precedes(each, position)), None)
        return State(self.dealing, self.rank, position, before)

    def progress(self) -> object:
        """Changes whenever `state` or `has_left_loop` does, and costs far less."""
        last = self._passes[-1] if self._passes else None
        return (last, last.given, last.received, last.is_left) if isinstance(last, Pass) else last

    def has_left_loop(self) -> bool | None:
        """None unless `state` is that of a loop of this copy."""
        last = self._passes[-1] if self._passes else None
        return last.is_left if isinstance(last, Pass) and last.stream.ledger else None

    def load_state_dict(self, state: Any) -> None:
        loaded = State.from_dict(state, required(self.fingerprint))
        loaded.check_seat(self.dealing, self.rank)
        self._restore(loaded.position)
        if self.dealing.is_fixed:
            self._passes = [each for each in (loaded.before, loaded.position) if each is not None]
            self._loaded = loaded.position
        else:  # the engine merges all the ranks' positions into a new start
            self._passes = []

    def _positions(self) -> list[core.Position]:
        known = [each.position() if isinstance(each, Pass) else each for each in self._passes]
        return [position for position in known if position is not None]

    def __getstate__(self) -> dict[str, Any]:
        has_begun = any(isinstance(each, Pass) for each in self._passes)
        loaded = None if has_begun else self._loaded
        return vars(self) | {"_passes": self._positions(), "_loaded": loaded}


class WholeSeat(Seat):
    """Each pass is a split of its own, so that several may run at once."""

    dealing = WHOLE
    rank = 0

    def __init__(
        self, plan: Plan, record: Record, sink: tuple[Apply, core.Bundle] | None = None
    ) -> None:
        """With a `sink`, its passes give receipts, and its positions are still the plan's."""
        super().__init__(record)
        self.sink = sink
        self.plan = plan
        self._luck: int | None = None
        self._restored: core.Position | None = None

    @functools.cached_property
    def fingerprint(self) -> Fingerprint | None:
        return Fingerprint.of(self.plan) if self.plan.is_ordered else None

    def _next_start(self) -> core.Position:
        if self._restored is not None:
            return self._restored
        outset = self.plan.next_outset(self._luck)
        self._luck = outset.luck
        return core.Position.at_start(outset, WHOLE.to_core(), 0)

    def _next_split(self) -> Handle:
        start = self._next_start()
        split = self.plan.split(WHOLE, start.outset, sink=self.sink)
        if self._restored is None:
            return split
        self._restored = None
        return Handle(split.address, split.session.restore(split.id, start), split)

    def _restore(self, position: core.Position) -> None:
        self._restored = position.going_on()
        self._luck = position.outset.luck
        self.plan = self.plan.with_own_epochs()

    def schema(self) -> Schema | None:
        known = schema_of(self.plan.metadata().known_schema())
        return known or _schema_by_running(self.plan.then(Limit(1)).split())

    def count(self) -> int:
        outset = self._next_start().outset  # which may leave out rows that were received
        return count_rows(self.plan, Record(), core.Outset(outset.epoch, outset.luck))


class SplitSeat(Seat):
    def __init__(
        self,
        split: Handle,
        dealing: Dealing,
        rank: int,
        known: Schema | None,
        fingerprint: Fingerprint | None,
        varies: bool,
    ) -> None:
        """`varies` says that each epoch may have another number of rows."""
        super().__init__(Record())
        self._original = self._split = split
        self.dealing = dealing
        self.rank = rank
        self._known = known
        self._fingerprint = fingerprint
        self._varies = varies
        self._rows: int | None = None

    @property
    def fingerprint(self) -> Fingerprint | None:
        return self._fingerprint

    def _next_split(self) -> Handle:
        return self._split

    def _next_start(self) -> core.Position:
        return self._split.session.next_start(self._split.id, self.rank)

    def _restore(self, position: core.Position) -> None:
        split = self._original
        try:
            self._split = Handle(split.address, split.session.restore(split.id, position), split)
        except ValueError as error:
            if not self.dealing.is_fixed:
                error.add_note("For ranks in different epochs, use streaming_split(resume_from=).")
            raise

    def _copy(self, rows: int | None) -> Handle:
        split = self._split
        hold = split.session.copy(split.id, self._next_start().outset, rows)
        return Handle(split.address, hold, split)

    def schema(self) -> Schema | None:
        return self._known or _schema_by_running(self._copy(rows=1))

    def count(self) -> int:
        if not self.dealing.is_fixed:
            raise ValueError(
                "Without equal=True, a shard has the blocks that it asks for first, so its rows "
                "cannot be counted ahead."
            )
        if self._rows is None or self._varies:
            self._rows = self._split.session.known_rows(self._split.id)
        if self._rows is None:
            with Pass(self._copy(rows=None), 0, Record()) as blocks:
                self._rows = sum(block.num_rows for block in blocks)
        return self.dealing.to_core().share_of(self._rows, self.rank)


def required(fingerprint: Fingerprint | None) -> Fingerprint:
    if fingerprint is None:
        raise ValueError(
            "Positions need rows that come in the same order each time, and this dataset was made "
            "with execution_options.preserve_order = False."
        )
    return fingerprint


def count_rows(plan: Plan, record: Record, outset: core.Outset | None = None) -> int:
    known = plan.metadata().known_rows()
    if known is not None:
        return known
    # With errors tolerated, no columns would count the rows of unreadable pages.
    plan = (
        plan.with_own_epochs()
        if plan.context.max_errored_blocks
        else plan.then(Columns("select", []))
    )
    with Pass(plan.split(WHOLE, outset), 0, record) as blocks:
        return sum(block.num_rows for block in blocks)


def _precedes(earlier: core.Position, later: core.Position) -> bool:
    return (earlier.outset.luck, earlier.outset.epoch + 1) == (
        later.outset.luck,
        later.outset.epoch,
    )


def _schema_by_running(first_row: Handle) -> Schema | None:
    with Pass(first_row, 0, Record()) as blocks:
        next(blocks, None)
        return schema_of(blocks.stream.schema())
