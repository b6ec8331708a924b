"""When a stage's task is tried again, from the arguments that Ray offers for saying so."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from headrace.data import _checks

# The first is Ray's name for functions, and the others are those for classes.
_COUNTS = ("max_retries", "max_task_retries", "max_restarts")
ARGUMENTS = (*_COUNTS, "retry_exceptions")
_MOST = (1 << 31) - 2

Errors = tuple[type[BaseException], ...]


@dataclasses.dataclass(frozen=True)
class Retries:
    most: int = 3
    """Further attempts at a task that gets no further, or -1 for any number."""
    errors: Errors | None = None
    """Those that are retried as a worker's death is. None if the user has not said."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Retries":
        """Of several counts, the strictest holds."""
        counts = [
            min(_checks.integer(name, arguments[name], -1), _MOST)
            for name in _COUNTS
            if arguments.get(name) is not None
        ]
        most = min((count for count in counts if count >= 0), default=-1) if counts else cls.most
        asked = arguments.get("retry_exceptions")
        return cls(most, None if asked is None else error_classes("retry_exceptions", asked))

    def of_reads(self) -> tuple[bool, bool, bool]:
        """Whether a reader retries a missing file, a refusal, and any other I/O error.

        The engine tells no more kinds apart, so any other subclass of OSError asks for the third.
        """
        errors = self.errors or ()
        known = (FileNotFoundError, PermissionError)
        other = issubclass(OSError, errors) or any(
            issubclass(kind, OSError) and kind not in known for kind in errors
        )
        return issubclass(FileNotFoundError, errors), issubclass(PermissionError, errors), other


def error_classes(name: str, value: Any) -> Errors:
    if isinstance(value, bool):
        return (Exception,) if value else ()
    if isinstance(value, list | tuple) and all(
        isinstance(kind, type) and issubclass(kind, BaseException) for kind in value
    ):
        return tuple(value)
    raise TypeError(f"{name} must be True, False or a list of exception classes, not {value!r}")
