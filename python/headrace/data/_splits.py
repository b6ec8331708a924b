"""The methods of Dataset that divide its rows among several datasets."""

import abc
import itertools
import numbers
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from headrace.data import _checks
from headrace.data._compute import workers_for
from headrace.data._origins import Seed
from headrace.data._rearrange import Rearrangements
from headrace.data._recipes import Recipe

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset, MaterializedDataset


class Splits(Rearrangements):
    @abc.abstractmethod
    def _stored(self) -> "MaterializedDataset":
        """Materialises the dataset, unless it is."""

    def split(
        self, n: int, *, equal: bool = False, locality_hints: Sequence[Any] | None = None
    ) -> list["MaterializedDataset"]:
        """Materialises the rows, and divides them in order into `n` datasets, without a copy.

        They differ by at most one row. With `equal`, the last `rows % n` rows are dropped instead.
        `locality_hints` has no effect: on a cluster, the blocks stay where they were made.

        >>> [part.count() for part in headrace.data.range(7).split(2)]
        [4, 3]
        """
        n = _checks.consumers(n, locality_hints)
        whole = self._stored()
        size, longer = divmod(whole.count(), n)
        return whole._slices([i * size + (0 if equal else min(i, longer)) for i in range(n + 1)])

    def split_at_indices(self, indices: Sequence[int]) -> list["MaterializedDataset"]:
        """Materialises the rows, and cuts them before each of these places, as `np.split` does.

        >>> [part.count() for part in headrace.data.range(10).split_at_indices([2, 5])]
        [2, 3, 5]
        """
        places = [_checks.integer("indices", index, 0) for index in indices]
        if not places or places != sorted(places):
            raise ValueError(f"indices must be sorted, and at least one: {places}")
        whole = self._stored()
        rows = whole.count()
        return whole._slices([0, *(min(place, rows) for place in places), rows])

    def split_proportionately(self, proportions: Sequence[float]) -> list["MaterializedDataset"]:
        """Like `split_at_indices`, by shares of the rows. The last dataset has the rest.

        Each gets at least one row.

        >>> [part.count() for part in headrace.data.range(10).split_proportionately([0.2, 0.5])]
        [2, 5, 3]
        """
        shares = list(proportions)
        if not shares or not all(share > 0 for share in shares) or sum(shares) >= 1:
            raise ValueError(f"proportions must be positive and sum to less than 1: {shares}")
        whole = self._stored()
        rows = whole.count()
        places = [int(rows * share) for share in itertools.accumulate(shares)] + [rows]
        for index in reversed(range(len(shares))):
            places[index] = min(places[index], places[index + 1] - 1)
        if places[0] < 1:
            raise ValueError(f"{rows} rows are too few to give each of the shares {shares} a row")
        return whole._slices([0, *places])

    def train_test_split(
        self,
        test_size: float,
        *,
        shuffle: bool = False,
        seed: int | None = None,
        stratify: str | None = None,
    ) -> tuple["MaterializedDataset", "MaterializedDataset"]:
        """Materialises the rows, and sets the last ones aside: a share of them, or a number.

        `shuffle` mixes them first, by `seed`. With `stratify`, it takes the last rows of each
        value of that column, in proportion.

        >>> [part.count() for part in headrace.data.range(8).train_test_split(0.25)]
        [6, 2]
        """
        if not isinstance(test_size, numbers.Real):
            raise TypeError(f"test_size must be an int or a float, not {test_size!r}")
        number = int(test_size) if isinstance(test_size, numbers.Integral) else None
        share = 0.0 if number is not None else _checked_share(test_size)
        whole = (self.random_shuffle(seed=seed) if shuffle else self)._stored()
        rows = whole.count()
        if number is not None and not 0 < number < rows:
            raise ValueError(f"test_size must be above 0 and below the {rows} rows, not {number}")
        if stratify is not None:
            train, test = (
                whole._of(whole._plan.derive("Stratify", recipe)).materialize()
                for is_train in (True, False)
                for recipe in [Recipe("Stratify", stratify, share, number, is_train)]
            )
        elif number is None:
            train, test = whole.split_proportionately([1 - share])
        else:
            train, test = whole.split_at_indices([rows - number])
        return train, test

    def streaming_train_test_split(
        self,
        test_size: float,
        *,
        split_type: Literal["hash", "random"] = "random",
        hash_column: str | None = None,
        seed: int | None = None,
        **ray_remote_kwargs: Any,
    ) -> tuple["Dataset", "Dataset"]:
        """Returns two lazy datasets, the second with about `test_size` of the rows.

        "random" decides by a row's place, so the rows must come in the same order each time. "hash"
        decides by its `hash_column`: equal values stay together, in any order and any release.

        >>> train, test = headrace.data.range(100).streaming_train_test_split(0.2, seed=1)
        >>> train.count() + test.count()
        100
        """
        workers_for("streaming_train_test_split", False, None, None, ray_remote_kwargs)
        share = _checked_share(test_size)
        if split_type not in ("hash", "random"):
            raise ValueError(f'split_type must be "hash" or "random", not {split_type!r}')
        if (split_type == "hash") != (hash_column is not None):
            raise ValueError('split_type="hash" and hash_column must be given together')
        if split_type == "hash" and seed is not None:
            raise ValueError('split_type="hash" has no use for a seed')
        if split_type == "random" and self._plan.changes_by_epoch:
            raise ValueError(
                "This dataset is shuffled or sampled anew in each pass, so a split by place would "
                'put rows on both sides. Split before shuffling, or pass split_type="hash".'
            )
        fixed = Seed(int.from_bytes(os.urandom(8)) if seed is None else _checks.seed("seed", seed))
        train, test = (
            self._of(self._plan.derive(name, Recipe("Sample", share, fixed, hash_column, is_train)))
            for name, is_train in (("TrainSplit", True), ("TestSplit", False))
        )
        return train, test


def _checked_share(test_size: Any) -> float:
    if not 0 < test_size < 1:
        raise ValueError(f"test_size must be between 0 and 1, not {test_size!r}")
    return float(test_size)
