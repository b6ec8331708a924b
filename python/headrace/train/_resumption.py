"""Moves the shards of new workers to the positions in a checkpoint."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._native import core
from headrace.data import DataIterator, Dataset
from headrace.data._dealing import WHOLE
from headrace.data._seats import WholeSeat, required
from headrace.data._state import State, outset_after
from headrace.runtime import _notices
from headrace.train import _checkpoint, _positions
from headrace.train._checkpoint import Checkpoint

_Shards = list[dict[str, DataIterator]]


class Resumption:
    """Serves all the starts of one `fit()`. It works on whatever `configure` returns."""

    def __init__(self, datasets: Mapping[str, Dataset]) -> None:
        self.datasets = {name: _in_order(dataset) for name, dataset in datasets.items()}
        """Those from which to make the shards."""
        self._beginning: _positions.States | None = None

    def restored(self, shards: _Shards, checkpoint: Checkpoint | None) -> _Shards:
        """Raises ValueError if the checkpoint's positions are not of these shards."""
        shards = [{name: _own(name, shard) for name, shard in each.items()} for each in shards]
        folder = checkpoint and _checkpoint.folder_of(checkpoint)
        saved = _positions.read(folder) if folder else None
        if folder and saved is None and any(shards):
            _notices.warn(
                f"The checkpoint {folder} has no positions, so the datasets are read from the "
                "beginning."
            )
        if saved is not None:
            try:
                self._restore(shards, saved)
            except ValueError as error:
                raise ValueError(
                    f"The positions in {folder} do not fit this run. {error} To read the datasets "
                    f"from the beginning, delete its file {_positions.FILE}."
                ) from None
        elif self._beginning:  # a new split would have the next epoch's order
            self._restore(shards, self._beginning)
        else:
            self._beginning = [{k: it.state_dict() for k, it in each.items()} for each in shards]
        return shards

    def _restore(self, shards: _Shards, saved: _positions.States) -> None:
        old, new = ({name for each in ranks for name in each} for ranks in (saved, shards))
        if old != new:
            name, change = (min(new - old), "added") if new - old else (min(old - new), "removed")
            raise ValueError(f"The dataset {name!r} has been {change}.")
        for name in sorted(new):
            iterators = [each[name] for each in shards if name in each]
            states = [each[name] for each in saved if name in each]
            try:
                if len(shards) != len(saved) or not _sit_as_before(iterators, states):
                    states = self._dealt_again(name, iterators, states)
                for iterator, state in zip(iterators, states, strict=True):
                    iterator.load_state_dict(state)
            except (TypeError, ValueError) as error:
                raise ValueError(f"Dataset {name!r}: {str(error).rstrip('.')}.") from None

    def _dealt_again(
        self, name: str, iterators: Sequence[DataIterator], states: Sequence[dict[str, Any]]
    ) -> list[dict[str, Any]]:
        """Returns a state for each iterator, from those of another number or kind."""
        seats = [iterator._seat for iterator in iterators]
        fingerprint = required(seats[0].fingerprint)
        loaded = [State.from_dict(state, fingerprint) for state in states]
        was_split, is_split = loaded[0].dealing != WHOLE, seats[0].dealing != WHOLE
        if was_split != is_split:
            raise ValueError("It is no longer split" if was_split else "It was not split before")
        plans = [seat.plan for seat in seats if isinstance(seat, WholeSeat)]
        if len(plans) == len(seats) and self._are_whole(name, plans):
            return [states[rank if rank < len(states) else 0] for rank in range(len(seats))]
        if plans or sorted(seat.rank for seat in seats) != list(range(seats[0].dealing.n)):
            raise ValueError(
                "For another number of workers, configure() must give them the iterators of one "
                "streaming_split(), or each the whole dataset"
            )
        outset = _next_epoch(loaded) or outset_after(loaded)
        return [
            State(seat.dealing, seat.rank, start).to_dict(fingerprint)
            for seat in seats
            for start in [core.Position.at_start(outset, seat.dealing.to_core(), seat.rank)]
        ]

    def _are_whole(self, name: str, plans: Sequence[object]) -> bool:
        """A plan for each rank may be a share, made by a function whose fingerprint hides that."""
        given = self.datasets[name]._plan if name in self.datasets else None
        return all(plan is plans[0] for plan in plans) and (len(plans) > 1 or plans[0] is given)


def _in_order(dataset: Dataset) -> Dataset:
    return dataset if dataset._plan.is_ordered else dataset._of(dataset._plan.in_order())


def _own(name: str, shard: object) -> DataIterator:
    """Returns a copy, since several ranks may have been given one iterator."""
    if not isinstance(shard, DataIterator):
        raise TypeError(
            f"resume_data needs a DataIterator, and configure() gave a {type(shard).__name__} "
            f"for {name!r}."
        )
    if shard._seat.fingerprint is None:
        raise ValueError(
            f"resume_data needs rows in a fixed order, and configure() gave for {name!r} a dataset "
            "made with execution_options.preserve_order = False."
        )
    own = copy.copy(shard)
    own._seat = copy.copy(shard._seat)
    return own


def _sit_as_before(iterators: Sequence[DataIterator], states: Sequence[dict[str, Any]]) -> bool:
    if len(iterators) != len(states):
        return False
    for iterator, state in zip(iterators, states, strict=True):
        seat = iterator._seat
        loaded = State.from_dict(state, required(seat.fingerprint))
        if (loaded.dealing, loaded.rank) != (seat.dealing, seat.rank) or not seat.dealing.is_fixed:
            return False
    return True


def _next_epoch(states: Sequence[State]) -> core.Outset | None:
    """Between loops a whole epoch follows, also if some ranks never read this dataset."""
    positions = [state.position for state in states]
    if any(position.received and not position.finished for position in positions):
        return None
    return next((each.going_on().outset for each in positions if each.finished), None)
