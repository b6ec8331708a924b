"""Utilities."""

import typing as _typing

from headrace._missing import missing as _missing
from headrace.util import annotations, scheduling_strategies

__all__ = ["annotations", "scheduling_strategies"]


if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing(__name__, name)
