"""How a streaming split divides its rows."""

import dataclasses
from typing import Any, Literal

from headrace._native import core
from headrace.data import _checks

Remainder = Literal["drop", "pad", "keep"]


@dataclasses.dataclass(frozen=True)
class Dealing:
    n: int = 1
    equal: bool = False
    remainder: Remainder = "drop"
    global_batch_size: int | None = None
    across_nodes: bool = False
    """Whether its equal shares are a cluster's, which are other rows than one machine deals."""

    @classmethod
    def checked(cls, n: int, equal: bool, remainder: Any, global_batch_size: Any) -> "Dealing":
        size = _checks.optional_count("global_batch_size", global_batch_size) or None
        if remainder not in (None, "drop", "pad", "keep"):
            raise ValueError(f'remainder must be "drop", "pad" or "keep", not {remainder!r}')
        if not equal and size:
            raise ValueError("global_batch_size needs equal=True")
        if not equal and remainder not in (None, "keep"):
            raise ValueError(
                f"remainder={remainder!r} needs equal=True: without it, all rows are kept"
            )
        if size and size % n:
            raise ValueError(
                f"global_batch_size={size} cannot be divided evenly among {n} consumers"
            )
        return cls(n, equal, (remainder or "drop") if equal else "keep", size)

    def on_cluster(self) -> "Dealing":
        is_own = self.equal and self.n > 1 and not self.global_batch_size
        return dataclasses.replace(self, across_nodes=is_own)

    def to_dict(self) -> dict[str, Any]:
        """As a state holds it."""
        fields = dataclasses.asdict(self)
        return {name: v for name, v in fields.items() if name != "across_nodes" or v}

    @property
    def is_fixed(self) -> bool:
        """Whether a rank gets the same rows on every run."""
        return self.equal or self.n == 1

    def to_core(self) -> core.Dealing:
        remainder = core.Remainder[self.remainder]
        return core.Dealing(self.n, self.equal, remainder, self.global_batch_size or 0)


WHOLE = Dealing()
