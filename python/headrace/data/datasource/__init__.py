"""What reads and writes can be told about folders and files, and how to make your own."""

from importlib import import_module as _import
from typing import TYPE_CHECKING

from headrace._missing import missing as _missing
from headrace.data.datasource._writing import FilenameProvider, SaveMode

if TYPE_CHECKING:
    from headrace.data.datasource._file_shuffle import FileShuffleConfig
    from headrace.data.datasource.datasink import Datasink, WriteResult, WriteReturnType
    from headrace.data.datasource.datasource import Datasource, Reader, ReadTask
    from headrace.data.datasource.file_based_datasource import FileBasedDatasource
    from headrace.data.datasource.file_datasink import BlockBasedFileDatasink, RowBasedFileDatasink
    from headrace.data.datasource.partitioning import (
        Partitioning,
        PartitionStyle,
        PathPartitionFilter,
        PathPartitionParser,
    )

__all__ = [
    "BlockBasedFileDatasink",
    "Datasink",
    "Datasource",
    "FileBasedDatasource",
    "FileShuffleConfig",
    "FilenameProvider",
    "PartitionStyle",
    "Partitioning",
    "PathPartitionFilter",
    "PathPartitionParser",
    "ReadTask",
    "Reader",
    "RowBasedFileDatasink",
    "SaveMode",
    "WriteResult",
    "WriteReturnType",
]

# Each is imported when it is first used, which keeps the start of a program short.
_LATE_NAMES = {
    "BlockBasedFileDatasink": "file_datasink",
    "Datasink": "datasink",
    "Datasource": "datasource",
    "FileBasedDatasource": "file_based_datasource",
    "FileShuffleConfig": "_file_shuffle",
    "PartitionStyle": "partitioning",
    "Partitioning": "partitioning",
    "PathPartitionFilter": "partitioning",
    "PathPartitionParser": "partitioning",
    "ReadTask": "datasource",
    "RowBasedFileDatasink": "file_datasink",
    "Reader": "datasource",
    "WriteReturnType": "datasink",
    "WriteResult": "datasink",
}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _LATE_NAMES:
            return getattr(_import(f"{__name__}.{_LATE_NAMES[name]}"), name)
        raise _missing(__name__, name)


del TYPE_CHECKING


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATE_NAMES})
