"""Turns the arguments that all file readers share into the files to read."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from headrace import _storage
from headrace._native import core
from headrace.data import _checks
from headrace.data._origins import Files, Seed
from headrace.data.datasource._file_shuffle import FileShuffleConfig
from headrace.data.datasource.partitioning import Partitioning, PathPartitionParser
from headrace.runtime import _job, _membership

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
HIVE = Partitioning("hive")
"""The default of most readers."""


class _NoFilesError(FileNotFoundError, ValueError):
    """Programs for Ray catch ValueError here."""


def find_files(
    function_name: str,
    paths: Paths,
    *,
    filesystem: Any = None,
    file_extensions: Sequence[str] | None = None,
    partitioning: Partitioning | None = None,
    partition_filter: Callable[[list[str]], Iterable[str]] | None = None,
    ignore_missing_paths: bool = False,
    shuffle: Any = None,
    include_paths: bool = False,
    compressed: bool = True,
    skip_paths: Paths | None = None,
) -> Files:
    """Returns at least one file, each labelled with its partition's values and, if asked, its path.

    With `compressed`, an extension such as "csv" also finds x.csv.gz.
    """
    seed = _seed_of(function_name, shuffle)
    parser = parser_for(partitioning, filesystem)
    if partition_filter is not None and not callable(partition_filter):
        raise TypeError(f"partition_filter must be a PathPartitionFilter: {partition_filter!r}")
    storage, roots = _storage.locate_all(_as_list(paths), filesystem)
    skipped = set(_storage.locate_all(_as_list(skip_paths), filesystem)[1] if skip_paths else ())
    if roots and skipped.issuperset(roots):
        raise _NoFilesError(f"skip_paths leaves {function_name}() no file to read")
    extensions = [file_extensions] if isinstance(file_extensions, str) else file_extensions or []
    listing = core.list_files(
        storage.spec(),
        [os.fsencode(root) for root in roots if root not in skipped],
        [name.lstrip(".") for name in extensions],
        compressed,
        bool(ignore_missing_paths),
    )
    found = listing.paths
    if not found:
        first = storage.name_of(roots[0])
        raise _NoFilesError(f"none of the paths given to {function_name}() exists, such as {first}")
    for name, keep in (
        ("skip_paths", (lambda files: set(files) - skipped) if skipped else None),
        ("partition_filter", partition_filter),
    ):
        if keep is not None:
            kept = set(keep(list(found)))
            listing = listing.files_at([i for i, path in enumerate(found) if path in kept])
            if not (found := listing.paths):
                raise _NoFilesError(f"{name} leaves {function_name}() no file to read")
    if parser is not None:
        listing = _with_partitions(listing, found, parser)
    if include_paths:
        _require_text(found, "path", "leave out include_paths")
        listing = listing.with_label("path", core.LabelKind.PATH, [])
    is_own = _membership.on_ray() and any(map(_storage.is_node_local, _as_list(paths)))
    return Files(storage, listing, seed, _job.node_id() if is_own else None)


def _as_list(paths: Paths) -> Sequence[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _seed_of(function_name: str, shuffle: Any) -> Seed | None:
    if shuffle is None or shuffle is False:
        return None
    if isinstance(shuffle, FileShuffleConfig):
        if function_name == "read_parquet":  # for other formats it has no meaning
            _checks.refuse(function_name, small_chunks_shuffle=shuffle.small_chunks_shuffle)
        value = None if shuffle.seed is None else int(shuffle.seed) % (1 << 64)
        return Seed(value, bool(shuffle.reseed_after_execution))
    if shuffle != "files":
        raise ValueError(f'shuffle must be None, "files" or a FileShuffleConfig, not {shuffle!r}')
    return Seed(None)


def parser_for(partitioning: Any, filesystem: Any) -> PathPartitionParser | None:
    if partitioning is None:
        return None
    if isinstance(partitioning, str):
        partitioning = Partitioning(partitioning)
    if not isinstance(partitioning, Partitioning):
        raise TypeError(
            "partitioning must be None or a headrace.data.datasource.Partitioning, "
            f"not {partitioning!r}"
        )
    if partitioning.filesystem is None:
        partitioning = dataclasses.replace(partitioning, filesystem=filesystem)
    return PathPartitionParser(partitioning)


def _with_partitions(
    listing: core.Listing, paths: list[str], parser: PathPartitionParser
) -> core.Listing:
    """A key that only some files have is null in the others."""
    values = [parser(path) for path in paths]
    types = parser.scheme.field_types or {}
    kinds = {int: core.LabelKind.INTEGER, float: core.LabelKind.FLOAT, bool: core.LabelKind.BOOL}
    names = dict.fromkeys(name for file in values for name in file)
    if types and not names:
        raise ValueError(f"field_types names {list(types)}, but no folder gives any partition")
    for name in names:
        texts = [None if (value := file.get(name)) is None else str(value) for file in values]
        _require_text([name, *filter(None, texts)], name, "pass partitioning=None")
        kind = kinds.get(types.get(name, str), core.LabelKind.TEXT)
        listing = listing.with_label(name, kind, texts)
    return listing


def _require_text(names: list[str], column: str, remedy: str) -> None:
    for name in names:
        try:
            name.encode()
        except UnicodeEncodeError:
            raise ValueError(
                f"the name {os.fsencode(name)!r} is not UTF-8, so the column {column!r} cannot "
                f"hold it. Rename it, or {remedy}."
            ) from None
