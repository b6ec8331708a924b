"""The earlier home of some of `headrace.train`'s names."""

import typing as _typing

from headrace._missing import missing as _missing
from headrace.air.config import (
    CheckpointConfig,
    DatasetConfig,
    FailureConfig,
    RunConfig,
    ScalingConfig,
)
from headrace.air.data_batch_type import DataBatchType
from headrace.train import Checkpoint, Result

__all__ = [
    "Checkpoint",
    "CheckpointConfig",
    "DataBatchType",
    "DatasetConfig",
    "FailureConfig",
    "Result",
    "RunConfig",
    "ScalingConfig",
]


if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing(__name__, name)
