"""The actor between a trainer's workers and `fit()`. It imports little, and so starts quickly."""

import asyncio
import collections
import time
from typing import Any

_MOST_WAITING = 256  # parcels

Entry = tuple[int, tuple[float, bytes] | None]
"""A rank, and a parcel with its time of arrival. None follows the rank's last."""


class Mailbox:
    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._sealed: set[int] = set()
        self._changed = asyncio.Condition()
        self._answers: dict[tuple[int, int], asyncio.Future[Any]] = collections.defaultdict(
            asyncio.Future
        )

    async def post(self, rank: int, parcel: bytes) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: len(self._entries) < _MOST_WAITING)
            if rank not in self._sealed:
                self._entries.append((rank, (time.monotonic(), parcel)))
                self._changed.notify_all()

    async def seal(self, ranks: set[int]) -> None:
        async with self._changed:
            self._entries += [(rank, None) for rank in ranks]
            self._sealed |= ranks
            self._changed.notify_all()

    async def collect(self) -> list[Entry]:
        async with self._changed:
            await self._changed.wait_for(lambda: self._entries)
            entries, self._entries = self._entries, []
            self._changed.notify_all()
        return entries

    async def answer(self, rank: int, number: int, answer: Any) -> None:
        self._answers[rank, number].set_result(answer)

    async def await_answer(self, rank: int, number: int) -> Any:
        answer = await self._answers[rank, number]
        del self._answers[rank, number]
        return answer
