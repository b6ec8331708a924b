"""Lazy datasets that stream from storage, through transforms, to their consumers."""

from headrace._missing import missing as _missing
from headrace.data._compute import ActorPoolStrategy, TaskPoolStrategy
from headrace.data._from_memory import from_arrow, from_blocks, from_items, from_numpy, from_pandas
from headrace.data._read import range, range_tensor, read_parquet
from headrace.data._read_files import read_binary_files, read_images
from headrace.data._schema import Schema
from headrace.data.context import DataContext, ExecutionOptions, ExecutionResources
from headrace.data.dataset import Dataset, MaterializedDataset
from headrace.data.datasource import SaveMode
from headrace.data.iterator import DataIterator

__all__ = [
    "ActorPoolStrategy",
    "DataContext",
    "DataIterator",
    "Dataset",
    "ExecutionOptions",
    "ExecutionResources",
    "MaterializedDataset",
    "SaveMode",
    "Schema",
    "TaskPoolStrategy",
    "from_arrow",
    "from_blocks",
    "from_items",
    "from_numpy",
    "from_pandas",
    "range",
    "range_tensor",
    "read_binary_files",
    "read_images",
    "read_parquet",
]


def __getattr__(name: str) -> object:
    if name in ("collate_fn", "extensions", "preprocessors"):
        import importlib

        return importlib.import_module(f"{__name__}.{name}")
    raise _missing(__name__, name)
