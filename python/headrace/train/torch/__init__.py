"""Data-parallel training with PyTorch."""

import typing as _typing

from headrace._missing import missing as _missing

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as _error:
    _error.add_note("Install PyTorch with: pip install 'headrace[torch]'")
    raise

from headrace.train.torch._data_loader import prepare_data_loader
from headrace.train.torch._model import (
    enable_reproducibility,
    get_device,
    get_devices,
    prepare_model,
)
from headrace.train.torch._precision import accelerate, backward, prepare_optimizer
from headrace.train.torch._trainer import TorchTrainer
from headrace.train.torch.config import TorchConfig

__all__ = [
    "TorchConfig",
    "TorchTrainer",
    "accelerate",
    "backward",
    "enable_reproducibility",
    "get_device",
    "get_devices",
    "prepare_data_loader",
    "prepare_model",
    "prepare_optimizer",
]


if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _missing(__name__, name)
