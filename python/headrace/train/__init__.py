"""Runs a training function on a group of workers, each with its share of the data."""

import typing as _typing

from headrace._missing import missing as _missing
from headrace.train._checkpoint import Checkpoint
from headrace.train._config import CheckpointConfig, FailureConfig, LoggingConfig, RunConfig
from headrace.train._data_config import DataConfig
from headrace.train._report_options import (
    CheckpointConsistencyMode,
    CheckpointUploadMode,
    ReportedCheckpoint,
    ReportedCheckpointStatus,
)
from headrace.train._result import (
    ControllerError,
    NCCLHangError,
    PreemptionError,
    Result,
    TrainingFailedError,
    WorkerGroupError,
)
from headrace.train._scaling import ScalingConfig
from headrace.train._session import (
    TrainContext,
    get_all_reported_checkpoints,
    get_checkpoint,
    get_context,
    get_dataset_shard,
    report,
)
from headrace.train.backend import BackendConfig

TRAIN_DATASET_KEY = "train"

__all__ = [
    "TRAIN_DATASET_KEY",
    "BackendConfig",
    "Checkpoint",
    "CheckpointConfig",
    "CheckpointConsistencyMode",
    "CheckpointUploadMode",
    "ControllerError",
    "DataConfig",
    "FailureConfig",
    "LoggingConfig",
    "NCCLHangError",
    "PreemptionError",
    "ReportedCheckpoint",
    "ReportedCheckpointStatus",
    "Result",
    "RunConfig",
    "ScalingConfig",
    "TrainContext",
    "TrainingFailedError",
    "WorkerGroupError",
    "get_all_reported_checkpoints",
    "get_checkpoint",
    "get_context",
    "get_dataset_shard",
    "report",
]


if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing(__name__, name)
