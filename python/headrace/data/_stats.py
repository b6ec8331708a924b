"""What happened in a pass over a dataset."""

import contextlib
import dataclasses
import json
from typing import Any

from headrace._native import core
from headrace.data._handle import Handle
from headrace.exceptions import EngineError


class Stats(str):
    """The text that `stats()` returns. It ends with a verdict on what was slow.

    >>> rows = headrace.data.range(1000)
    >>> _ = rows.take_all()
    >>> rows.stats().to_dict()["stages"][0]["rows"]
    1000
    """

    _json = "{}"

    def to_dict(self) -> dict[str, Any]:
        """Returns the same figures as data that JSON can hold, or {} if nothing has run."""
        data: dict[str, Any] = json.loads(self._json)
        return data


@dataclasses.dataclass
class Record:
    """Where a dataset's or an iterator's passes leave their statistics."""

    title: str | None = None
    """That of their progress bars. Without one they show none."""
    latest: core.Stats | None = None
    split: Handle | None = None
    """The statistics of a streaming split, which its consumers leave in the engine."""
    parent: "Record | None" = None
    """For one consumer of a split, its dataset's record."""

    def keep(self, stats: core.Stats) -> None:
        self.latest, self.split = stats, None
        if self.parent:
            self.parent.latest = stats

    def follow(self, split: Handle) -> None:
        self.split = Handle(split.address, split.session.hold_stats(split.id))

    def stats(self) -> Stats:
        if self.split is not None:
            with contextlib.suppress(EngineError):  # the job has ended
                if (theirs := self.split.session.stats(self.split.id)).stages:
                    self.latest = theirs
        if self.latest is None or not (stats := Stats(self.latest.text())):
            return Stats()
        stats._json = self.latest.json()
        return stats

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"split": None}
