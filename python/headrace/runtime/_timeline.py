"""The file in which this program's engines record what they do, if `headrace run` asked for one."""

import os

_file: tuple[int, int] | None = None


def record_in(descriptor: int) -> None:
    """The file must be open for appending."""
    global _file
    _file = os.getpid(), descriptor


def descriptor() -> int:
    """Returns -1 if there is none."""
    return _file[1] if _file is not None and _file[0] == os.getpid() else -1


def append(events: bytes) -> None:
    with open(descriptor(), "ab", closefd=False) as file:
        file.write(events)
