"""One rank's rows of a dataset, read once and kept by the engine as float32 matrices."""

import contextlib
import itertools
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._native import core
from headrace.data import DataIterator
from headrace.data._pass import Pass
from headrace.data._plan import Plan
from headrace.data._stats import Record
from headrace.data._stored import Stored
from headrace.train._trees._columns import Column

Matrix = np.ndarray[Any, np.dtype[np.float32]]
Groups = Mapping[str, Sequence[Column]]
"""The columns of each matrix that a batch has, such as "data" and "label"."""
Batch = dict[str, Matrix]


class Shard:
    def __init__(
        self, source: DataIterator, only: Sequence[str] | None, ignored: Sequence[str]
    ) -> None:
        assembler = core.FeatureAssembler(only, ignored)
        self.rows = 0
        self._shapes: list[tuple[int, int]] = []
        with source._seat.start() as blocks:
            writer = core.StoreWriter(blocks.session)
            for block in blocks:
                values = assembler.assemble(block)
                self.rows += block.num_rows
                self._shapes.append((block.num_rows, assembler.width))
                if assembler.width:
                    writer.cache(values)
        self.columns = [Column.of(seen) for seen in assembler.finish()]
        self._cache: Plan | None = Plan(Stored.of("Features", blocks.session.address, writer))

    def close(self) -> None:
        """Gives the cache's memory and disk back."""
        self._cache = None

    def batches(self, groups: Groups, batch_rows: int) -> Generator[Batch, None, None]:
        """Gives all the rows in order, or one empty batch. Each batch overwrites the last."""
        gatherers = self._gatherers(groups)
        batch = _allocate(groups, min(batch_rows, self.rows))
        filled = 0
        with contextlib.closing(self._blocks()) as blocks:
            for block in blocks:
                while len(block):
                    if filled == batch_rows:
                        yield batch
                        filled = 0
                    part, block = block[: batch_rows - filled], block[batch_rows - filled :]
                    _gather(gatherers, part, batch, filled)
                    filled += len(part)
        yield {name: matrix[:filled] for name, matrix in batch.items()}

    def take(self, groups: Groups, rows: np.ndarray[Any, Any]) -> Batch:
        """Returns the rows at these ascending positions."""
        gatherers = self._gatherers(groups)
        batch = _allocate(groups, len(rows))
        starts = itertools.accumulate((count for count, _ in self._shapes), initial=0)
        with contextlib.closing(self._blocks()) as blocks:
            for block, start in zip(blocks, starts, strict=False):
                first, last = np.searchsorted(rows, [start, start + len(block)])
                _gather(gatherers, block[rows[first:last] - start], batch, first)
        return batch

    def _blocks(self) -> Generator[Matrix, None, None]:
        assert self._cache is not None
        with Pass(self._cache.split(), 0, Record(), prefetch=4) as blocks:
            for rows, width in self._shapes:
                values = next(blocks).numpy_views(False)[0] if width else np.empty(0, np.float32)
                assert values is not None
                yield values.reshape(rows, width)

    def _gatherers(self, groups: Groups) -> dict[str, core.FeatureGatherer]:
        places = {column.name: place for place, column in enumerate(self.columns)}

        def pick(target: Column) -> tuple[int, list[float]]:
            place = places.get(target.name, -1)
            return place, [] if place < 0 else self.columns[place].codes_in(target)

        return {
            name: core.FeatureGatherer([pick(column) for column in columns])
            for name, columns in groups.items()
        }


def _allocate(groups: Groups, rows: int) -> Batch:
    return {name: np.empty((rows, len(columns)), np.float32) for name, columns in groups.items()}


def _gather(
    gatherers: Mapping[str, core.FeatureGatherer], rows: Matrix, batch: Batch, first: int
) -> None:
    for name, gatherer in gatherers.items():
        gatherer.gather(rows, batch[name][first : first + len(rows)])
