"""The origin of a plan whose rows the engine already holds."""

import dataclasses
from collections.abc import Iterable

from headrace._native import core
from headrace.data._handle import Handle
from headrace.data._origins import Seed
from headrace.runtime import _job


@dataclasses.dataclass(frozen=True)
class Stored:
    name: str
    store: Handle
    blocks: int
    rows: int
    size: int
    schema: bytes | None
    shuffle: Seed | None = None
    """For the order of its blocks."""
    content: tuple[int, ...] = ()
    """Tells it from a store of other rows."""
    is_repartitioned: bool = False

    @classmethod
    def of(cls, name: str, address: str, writer: core.StoreWriter) -> "Stored":
        store = writer.handle
        if _job.is_cluster(address):
            store = _job.session_at(address).share(store.id)
        return cls(
            name,
            Handle(address, store),
            writer.blocks,
            *writer.describe(),
            content=(writer.digest,),
        )

    @classmethod
    def put(cls, name: str, blocks: Iterable[core.Batch], block_bytes: int) -> "Stored":
        """Copies blocks into this job's engine, cut to about `block_bytes` unless that is 0."""
        job = _job.current()
        writer = core.StoreWriter(job.session)
        for block in blocks:
            writer.put(block, block_bytes)
        return cls.of(name, job.address, writer)

    def slice(self, first: int, rows: int) -> "Stored":
        hold, blocks = self.store.session.slice(self.store.id, first, rows)
        size = self.size * rows // max(self.rows, 1)
        store = Handle(self.store.address, hold)
        return dataclasses.replace(
            self,
            store=store,
            blocks=blocks,
            rows=rows,
            size=size,
            shuffle=None,
            content=(*self.content, first),
        )

    def to_core(self, cores: int) -> core.Origin:
        origin = core.Origin.stored(
            self.name, self.store.id, self.blocks, self.rows, self.size, self.schema
        )
        if self.shuffle is None:
            return origin
        return core.with_block_shuffle(origin, core.Seed(*self.shuffle.to_core()))
