"""The methods of Dataset that combine, reorder and cut up whole streams."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace.data import _checks, _recipes
from headrace.data._compute import workers_for
from headrace.data._origins import Seed
from headrace.data._plan import Derived, Plan
from headrace.data._recipes import Recipe
from headrace.data._seeds import RandomSeedConfig, seed_of
from headrace.data._stored import Stored
from headrace.runtime import _notices

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset

_WINDOW_BYTES = 128 << 20


class Rearrangements(abc.ABC):
    _plan: Plan

    @abc.abstractmethod
    def _of(self, plan: Plan) -> "Dataset": ...

    def union(self, *other: "Dataset") -> "Dataset":
        """Gives this dataset's rows, and then each other's. A column that one lacks is null there.

        >>> headrace.data.range(2).union(headrace.data.range(1)).take_all()
        [{'id': 0}, {'id': 1}, {'id': 0}]
        """
        # Programs build a union up in a loop, which must not nest it as deep.
        inputs = [part for plan in self._plans_with("union", other) for part in _united(plan)]
        origin = Derived("Union", Recipe("Union"), tuple(inputs))
        keeps_order = any(plan.keeps_order for plan in inputs)
        return self._of(Plan(origin, (), self._plan.context, keeps_order))

    def zip(self, *other: "Dataset") -> "Dataset":
        """Puts the columns of datasets of equally many rows side by side.

        A name that is taken gets a suffix.

        >>> headrace.data.range(2).zip(headrace.data.range(2)).take_all()
        [{'id': 0, 'id_1': 0}, {'id': 1, 'id_1': 1}]
        """
        _, *others = self._plans_with("zip", other)
        return self._of(self._plan.derive("Zip", Recipe("Zip"), *others))

    def repartition(
        self,
        num_blocks: int | None = None,
        target_num_rows_per_block: int | None = None,
        *,
        strict: bool = False,
        shuffle: bool = False,
        keys: list[str] | None = None,
        sort: bool = False,
    ) -> "Dataset":
        """Cuts the rows anew: into `num_blocks` equal blocks, or into blocks of so many rows.

        The latter are always exact, as `strict` asks. `shuffle` first mixes the rows, in the same
        way each time. With `keys`, rows are sorted by them, whatever `sort` says, and those that
        are equal in them share a block. No block is empty, so there may be fewer.

        >>> headrace.data.range(100).repartition(7).materialize().num_blocks()
        7
        """
        parts = _checks.optional_count("num_blocks", num_blocks)
        rows = _checks.optional_count("target_num_rows_per_block", target_num_rows_per_block)
        if bool(parts) == bool(rows):
            raise ValueError("repartition() needs one of num_blocks and target_num_rows_per_block")
        names = _checks.column_names("keys", keys or [])
        if sort and not names:
            raise ValueError("repartition(sort=True) needs keys to sort by")
        blocks = _recipes.cut(rows=rows, parts=parts, together=names)
        if names:
            recipe = _recipes.sort(names, [False] * len(names), blocks)
        elif shuffle:
            recipe = Recipe("ShuffleRows", Seed(0), blocks)
        else:
            recipe = Recipe("Repartition", blocks)
        return self._of(self._plan.derive("Repartition", recipe))

    def sort(
        self,
        key: str | list[str],
        descending: bool | list[bool] = False,
        boundaries: Sequence[float] | None = None,
    ) -> "Dataset":
        """Sorts the rows, on disk where they outgrow the budget.

        Equal rows keep their order. NaN and then nulls come last, in either direction. With
        `boundaries`, a block has the rows whose first key is from one of them up to the next.

        >>> headrace.data.range(3).sort("id", descending=True).take_all()
        [{'id': 2}, {'id': 1}, {'id': 0}]
        """
        names = [] if key is None else _checks.column_names("key", key)
        if not names:
            raise ValueError("sort() needs at least one column as its key")
        each = descending if isinstance(descending, list | tuple) else [descending] * len(names)
        if len(each) != len(names):
            raise ValueError(f"descending has {len(each)} entries for {len(names)} keys")
        limits = sorted(map(float, () if boundaries is None else boundaries))
        if any(map(math.isnan, limits)):
            raise ValueError("boundaries must not hold NaN")
        blocks = _recipes.cut(boundaries=limits, together=names[:1] if limits else [])
        recipe = _recipes.sort(names, list(map(bool, each)), blocks)
        return self._of(self._plan.derive("Sort", recipe).in_order())

    def random_shuffle(
        self,
        *,
        seed: int | RandomSeedConfig | None = None,
        num_blocks: int | None = None,
        **ray_remote_args: Any,
    ) -> "Dataset":
        """Shuffles all the rows, on disk where they outgrow the budget.

        A `seed` gives the same order in every epoch and run, whatever the blocks, cores or budget.

        >>> shuffled = headrace.data.range(5).random_shuffle(seed=1)
        >>> sorted(row["id"] for row in shuffled.take_all())
        [0, 1, 2, 3, 4]
        """
        workers_for("random_shuffle", False, None, None, ray_remote_args)
        blocks = _recipes.cut(parts=_checks.optional_count("num_blocks", num_blocks))
        recipe = Recipe("ShuffleRows", seed_of(seed), blocks)
        return self._of(self._plan.derive("RandomShuffle", recipe))

    def shuffle(
        self, *, seed: int | RandomSeedConfig | None = None, window_bytes: int = _WINDOW_BYTES
    ) -> "Dataset":
        """Shuffles for training, as the rows stream, holding twice `window_bytes` at most.

        It reads the source's tasks in a random order, several side by side, and mixes the rows of
        one window at a time. Each epoch has its own order, which a `seed` repeats on every run.

        >>> shuffled = headrace.data.range(5).shuffle(seed=1)
        >>> sorted(row["id"] for row in shuffled.take_all())
        [0, 1, 2, 3, 4]
        """
        draws = seed_of(seed if isinstance(seed, RandomSeedConfig) else RandomSeedConfig(seed))
        recipe = Recipe("ShuffleStream", draws, _checks.integer("window_bytes", window_bytes, 1))
        first, *others = _united(self._plan)
        if any(isinstance(plan.origin, Derived) for plan in (first, *others)):
            _notices.warn_once(
                f"After {self._plan.name}, shuffle() cannot reorder the source's tasks, and only "
                "mixes rows within its window. Shuffle earlier, or use random_shuffle()."
            )
        shuffled = first.derive("Shuffle", recipe, *others)
        return self._of(dataclasses.replace(shuffled, context=self._plan.context))

    def randomize_block_order(self, *, seed: int | RandomSeedConfig | None = None) -> "Dataset":
        """Shuffles whole blocks. That costs nothing if the dataset is materialised.

        Otherwise it first runs to its end, and is cached. A reader's `shuffle="files"` streams.

        >>> headrace.data.range(9, override_num_blocks=3).randomize_block_order().count()
        9
        """
        plan, origin = self._plan, self._plan.origin
        if isinstance(origin, Stored) and origin.shuffle is None and not plan.steps:
            shuffled = dataclasses.replace(origin, shuffle=seed_of(seed))
            return self._of(dataclasses.replace(plan, origin=shuffled))
        recipe = Recipe("ShuffleBlocks", seed_of(seed))
        return self._of(plan.derive("RandomizeBlockOrder", recipe))

    def random_sample(
        self, fraction: float, *, seed: int | RandomSeedConfig | None = None
    ) -> "Dataset":
        """Keeps each row with the chance `fraction`.

        >>> 400 < headrace.data.range(1000).random_sample(0.5, seed=1).count() < 600
        True
        """
        if not 0 <= fraction <= 1:
            raise ValueError(f"fraction must be from 0 to 1, not {fraction!r}")
        recipe = Recipe("Sample", float(fraction), seed_of(seed), None, False)
        return self._of(self._plan.derive("RandomSample", recipe))

    def _plans_with(self, function: str, others: Sequence[Any]) -> list[Plan]:
        for other in others:
            if not isinstance(other, Rearrangements):
                raise TypeError(f"{function}() takes datasets, not {type(other).__name__}")
        return [dataset._plan for dataset in (self, *others)]


def _united(plan: Plan) -> tuple[Plan, ...]:
    """Returns the plans that it is a plain union of, or else itself."""
    origin = plan.origin
    is_union = isinstance(origin, Derived) and origin.recipe.kind == "Union"
    return plan.inputs if is_union and not plan.steps else (plan,)
