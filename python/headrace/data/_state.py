"""An iterator's position as users keep it: a dict that can be written as JSON."""

import base64
import copy
import dataclasses
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from headrace._native import core
from headrace.data._dealing import Dealing
from headrace.data._fingerprint import Fingerprint, checksum

VERSION = 1


@dataclasses.dataclass(frozen=True)
class State:
    dealing: Dealing
    rank: int
    position: core.Position
    before: core.Position | None = None
    """Its last in the epoch before, which a slower consumer may still be in."""

    def to_dict(self, fingerprint: Fingerprint) -> dict[str, Any]:
        state: dict[str, Any] = {
            "version": VERSION,
            "split": self.dealing.to_dict(),
            "rank": self.rank,
            **_position_to_dict(self.position),
        }
        if self.before is not None:
            state["epoch_before"] = _position_to_dict(self.before)
        return state | {
            "check": checksum(state),
            "pipeline": copy.deepcopy(fingerprint.description),
        }

    @classmethod
    def from_dict(cls, state: Any, fingerprint: Fingerprint) -> "State":
        """Raises ValueError unless it is whole, and of the pipeline that has this fingerprint."""
        if not isinstance(state, Mapping):
            raise TypeError(f"A state is a dict from state_dict(), not {type(state).__name__}.")
        version = state.get("version")
        if isinstance(version, int) and version > VERSION:
            raise ValueError(
                f"This state has format version {version}, and this Headrace reads up to "
                f"{VERSION}. Upgrade Headrace."
            )
        try:
            body = {key: state[key] for key in state.keys() - {"check", "pipeline"}}
            if checksum(body) != state["check"]:
                raise KeyError("check")
            change = fingerprint.difference(state["pipeline"])
        except (KeyError, TypeError, AttributeError, ValueError):
            raise ValueError("This is not a state from state_dict(), or it is damaged.") from None
        if change:
            raise ValueError(f"Cannot resume from this state: {change}.")
        dealing, rank = Dealing(**state["split"]), state["rank"]
        before = state.get("epoch_before")
        return cls(
            dealing,
            rank,
            _position_from_dict(state, dealing, rank),
            before and _position_from_dict(before, dealing, rank),
        )

    def check_seat(self, dealing: Dealing, rank: int) -> None:
        """Raises ValueError unless an iterator at this place of such a split has the same rows."""
        saved = dataclasses.asdict(self.dealing) | {"rank": self.rank}
        for name, value in (dataclasses.asdict(dealing) | {"rank": rank}).items():
            if saved[name] != value and name == "across_nodes":
                raise ValueError(
                    f"This state was saved on {'one machine' if value else 'a cluster'}, where an "
                    "equal split deals other shares. Pass the states of all the consumers to "
                    "streaming_split(resume_from=)."
                )
            if saved[name] != value and (name == "n" or dealing.n > 1):
                advice = "Give each iterator its own state, or pass" if name == "rank" else "Pass"
                raise ValueError(
                    f"This state was saved with {name}={saved[name]!r}, and this iterator has "
                    f"{name}={value!r}. {advice} the states of all the consumers to "
                    "streaming_split(resume_from=)."
                )


def merged(states: Iterable[Any], fingerprint: Fingerprint) -> core.Outset:
    """Returns where a split must begin, to deal the rows that these consumers have not received."""
    if isinstance(states, Mapping):
        raise TypeError("resume_from takes a list of states, one for each earlier consumer.")
    return outset_after([State.from_dict(state, fingerprint) for state in states])


def outset_after(states: Iterable[State]) -> core.Outset:
    """Like `merged`, for states that have been read."""
    return core.merge_positions(
        [each for state in states for each in (state.position, state.before) if each is not None]
    )


def _position_to_dict(position: core.Position) -> dict[str, Any]:
    numbers = [position.outset.luck, *position.details]
    return {
        "epoch": position.outset.epoch,
        "rows": position.received,
        "finished": position.finished,
        "position": base64.b64encode(zlib.compress(" ".join(map(str, numbers)).encode())).decode(),
    }


def _position_from_dict(saved: Mapping[str, Any], dealing: Dealing, rank: int) -> core.Position:
    luck, *details = map(int, zlib.decompress(base64.b64decode(saved["position"])).split())
    outset = core.Outset(saved["epoch"], luck)
    return core.Position.of(
        outset, dealing.to_core(), rank, saved["finished"], saved["rows"], details
    )
