"""What the origins of all plans have in common."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._native import core
from headrace._storage import Storage
from headrace.data._compute import Workers


@dataclasses.dataclass(frozen=True)
class Seed:
    """Without a `value`, each run draws its own."""

    value: int | None
    reseeds: bool = False
    """Whether each epoch chooses anew."""

    @property
    def varies(self) -> bool:
        return self.value is None or self.reseeds

    def to_core(self) -> tuple[int | None, bool]:
        return self.value, self.reseeds


@dataclasses.dataclass(frozen=True)
class Files:
    """The files that a source reads, and how their order is shuffled, if it is."""

    storage: Storage
    listing: core.Listing
    shuffle: Seed | None = None
    node: str | None = None
    """The one node of a cluster that has them, if not all do."""


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What a source reads, by which a saved position can tell that its data has changed."""

    paths: list[str] = dataclasses.field(default_factory=list)
    stamps: Sequence[tuple[int, int]] = ()
    """Each file's size and time of change."""
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    node: str | None = None

    @classmethod
    def of(cls, files: Files) -> "Provenance":
        listing = files.listing
        settings = {"columns from paths": listing.label_names}
        return cls(listing.paths, listing.stamps, settings, files.node)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Source(abc.ABC):
    """An origin that is read anew in each pass."""

    name: str
    parts: int
    workers: Workers

    @abc.abstractmethod
    def _origin(self, most_workers: int) -> core.Origin: ...

    def to_core(self, cores: int) -> core.Origin:
        retries = self.workers.retries
        origin = self._origin(self.workers.counts(cores)[1])
        return origin.with_retries(retries.most, *retries.of_reads())


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileSource(Source):
    files: Files

    def to_core(self, cores: int) -> core.Origin:
        origin, seed = super().to_core(cores), self.files.shuffle
        origin = origin.with_needs(self.workers.on(self.files.node).needs())
        return origin if seed is None else origin.with_file_shuffle(*seed.to_core())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Range(Source):
    rows: int
    shape: tuple[int, ...] | None = None

    def _origin(self, most_workers: int) -> core.Origin:
        return core.Origin.range(self.name, self.rows, self.shape, self.parts, most_workers)
