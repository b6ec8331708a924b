"""Runs a source that is written in Python: the engine deals out numbers, and workers read them."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import pyarrow as pa

from headrace._native import core
from headrace._storage._hosted import Found, Hosted
from headrace.data._compute import Workers
from headrace.data._file_origins import WholeFiles
from headrace.data._origins import Files, Provenance, Range, Seed, Source
from headrace.data._plan import Apart, Apply, Plan
from headrace.data._shaping import Shaper
from headrace.data._udf import Udf
from headrace.data.context import DataContext
from headrace.data.dataset import Dataset

FEWEST_BLOCKS = 32
"""A small input is still cut into this many, so that a slow function runs on every core."""
_BLOCKS_PER_TASK = 2  # short tasks keep small what waits for its turn in the order
_MOST_TASKS = 20_000


def task_bytes() -> int:
    return _BLOCKS_PER_TASK * DataContext.get_current()._block_bytes


def tasks_for(nbytes: float | None) -> int:
    """Returns how many tasks to read this much with. The cores have no say."""
    return max(FEWEST_BLOCKS, min(int((nbytes or 0) // task_bytes()), _MOST_TASKS))


@dataclasses.dataclass(frozen=True, kw_only=True)
class PythonSource:
    name: str
    pieces: int
    read: Callable[[int], Iterable[Any]]
    """Gives the batches of one piece, in a worker. It is pickled for each pass."""
    brief: bool = False
    """Whether each piece is known to be only a few blocks."""
    keeps_places: bool = False
    """Whether a piece's nth row is the same item each time, even if its values are random."""

    def dataset(
        self,
        workers: Workers,
        blocks: int = 0,
        shuffle: Seed | None = None,
        tasks: int = 0,
        reads: Provenance | None = None,
    ) -> Dataset:
        """Each piece is a task, unless they are shuffled and then grouped into `tasks`.

        If there are fewer tasks than `blocks`, they cut their rows to make that many.
        """
        origin: Source
        if shuffle is None or not self.pieces:
            origin = Range(name="Tasks", parts=self.pieces, workers=Workers(), rows=self.pieces)
        else:
            origin = _shuffled_numbers(self.pieces, tasks, shuffle)
        # A retry must give the same blocks, and the last before an error is cut short.
        reader = _Reader(self, blocks or FEWEST_BLOCKS, flushes=not workers.retries.errors)
        udf = Udf("map_batches", self.name, reader, "pyarrow")
        # In order, a long task would keep a function that is fused with it to one core.
        kind = Apply if self.brief else Apart
        workers = workers.on(reads.node if reads else None)
        step = kind(udf, 0, False, workers, (__name__,), self.keeps_places, reads=reads)
        return Dataset(Plan(origin, (step,)))


@dataclasses.dataclass(frozen=True)
class _Reader:
    source: PythonSource
    blocks: int
    flushes: bool

    def __call__(self, task: pa.Table) -> Iterator[pa.Table]:
        if "id" in task.column_names:
            pieces = task["id"].to_pylist()
        else:
            pieces = [int(path.rpartition("/")[2]) for path in task["path"].to_pylist()]
        share, more = divmod(self.blocks, self.source.pieces)
        shaper = Shaper(DataContext.get_current()._block_bytes, share + (pieces[0] < more))
        try:
            for piece in pieces:
                for batch in self.source.read(piece):
                    yield from shaper.add(batch)
        except Exception:
            if self.flushes:
                yield from shaper.finish()
            raise
        yield from shaper.finish()


class _Numbers(Hosted):
    """One folder of empty files, each named by its number."""

    def __init__(self, count: int) -> None:
        super().__init__("")
        self._count = count

    def arrow(self) -> NoReturn:
        raise NotImplementedError

    def find(self, path: str) -> Found:
        return path, 0, "/" not in path

    def list(self, folder: str) -> list[Found]:
        return [(f"{folder}/{number:012}", 0, False) for number in range(self._count)]

    def read(self, path: str, offset: int, size: int) -> bytes:
        return b""


def _shuffled_numbers(count: int, tasks: int, seed: Seed) -> WholeFiles:
    """Only the engine knows when an epoch starts, and what it shuffles for each is a listing."""
    storage = _Numbers(count)
    listing = core.list_files(storage.spec(), [b"numbers"], [], False, False)
    files = Files(storage, listing.with_label("path", core.LabelKind.PATH, []), seed)
    return WholeFiles(
        name="Tasks", parts=tasks or count, workers=Workers(), files=files, codec=None
    )
