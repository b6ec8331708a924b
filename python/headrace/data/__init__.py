"""Lazy datasets that stream from storage, through transforms, to their consumers."""

from importlib import import_module as _import
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from headrace.data import (
        aggregate,
        block,
        collate_fn,
        datatype,
        exceptions,
        expressions,
        grouped_data,
        preprocessor,
        preprocessors,
    )
    from headrace.data import extensions as extensions
    from headrace.data._from_libraries import from_huggingface, from_torch
    from headrace.data._from_memory import from_arrow_refs, from_numpy_refs, from_pandas_refs
    from headrace.data._read_custom import read_datasource
    from headrace.data._read_numpy import read_numpy
    from headrace.data._read_text import read_csv, read_json, read_text
    from headrace.data._read_webdataset import read_webdataset
    from headrace.data._seeds import RandomSeedConfig
    from headrace.data._sql import read_sql
    from headrace.data.context import DatasetContext
    from headrace.data.datasource import (
        BlockBasedFileDatasink,
        Datasink,
        Datasource,
        FileShuffleConfig,
        ReadTask,
        RowBasedFileDatasink,
    )
    from headrace.data.iterator import DatasetIterator
    from headrace.data.preprocessor import Preprocessor

# `extensions` needs pandas, which `import *` must not.
__all__ = [
    "ActorPoolStrategy",
    "BlockBasedFileDatasink",
    "DataContext",
    "DataIterator",
    "Dataset",
    "DatasetContext",
    "DatasetIterator",
    "Datasink",
    "Datasource",
    "ExecutionOptions",
    "ExecutionResources",
    "FileShuffleConfig",
    "MaterializedDataset",
    "NodeIdStr",
    "Preprocessor",
    "RandomSeedConfig",
    "ReadTask",
    "RowBasedFileDatasink",
    "SaveMode",
    "Schema",
    "TaskPoolStrategy",
    "aggregate",
    "block",
    "collate_fn",
    "datatype",
    "exceptions",
    "expressions",
    "from_arrow",
    "from_arrow_refs",
    "from_blocks",
    "from_huggingface",
    "from_items",
    "from_numpy",
    "from_numpy_refs",
    "from_pandas",
    "from_pandas_refs",
    "from_torch",
    "grouped_data",
    "preprocessor",
    "preprocessors",
    "range",
    "range_tensor",
    "read_binary_files",
    "read_csv",
    "read_datasource",
    "read_images",
    "read_json",
    "read_numpy",
    "read_parquet",
    "read_sql",
    "read_text",
    "read_webdataset",
]

NodeIdStr = str

# Each is imported when it is first used, which keeps the start of a program short.
_MODULES = (
    "aggregate",
    "block",
    "collate_fn",
    "datatype",
    "exceptions",
    "expressions",
    "extensions",
    "grouped_data",
    "preprocessor",
    "preprocessors",
)
_LATE_NAMES = {
    "BlockBasedFileDatasink": "datasource",
    "DatasetContext": "context",
    "DatasetIterator": "iterator",
    "Datasink": "datasource",
    "Datasource": "datasource",
    "FileShuffleConfig": "datasource",
    "Preprocessor": "preprocessor",
    "RandomSeedConfig": "_seeds",
    "ReadTask": "datasource",
    "RowBasedFileDatasink": "datasource",
    "from_arrow_refs": "_from_memory",
    "from_numpy_refs": "_from_memory",
    "from_pandas_refs": "_from_memory",
    "read_sql": "_sql",
    "from_huggingface": "_from_libraries",
    "from_torch": "_from_libraries",
    "read_csv": "_read_text",
    "read_datasource": "_read_custom",
    "read_json": "_read_text",
    "read_numpy": "_read_numpy",
    "read_text": "_read_text",
    "read_webdataset": "_read_webdataset",
}


if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return _import(f"{__name__}.{name}")
        if name in _LATE_NAMES:
            return getattr(_import(f"{__name__}.{_LATE_NAMES[name]}"), name)
        raise _missing(__name__, name)


del TYPE_CHECKING


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES, *_LATE_NAMES})
