"""Describes stored data, and warns of layouts that read slowly."""

import collections
import dataclasses
import functools
import os
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence

import headrace.data
from headrace._native import core
from headrace.cli._figures import count, size
from headrace.data._find_files import find_files
from headrace.data._origins import Files, FileSource
from headrace.data._schema import describe
from headrace.data.dataset import Dataset
from headrace.exceptions import EngineError, SchemaError

_MIB = 1 << 20
_MANY, _SMALL_FILE, _SMALL_GROUP = 100, _MIB, _MIB // 4
_LARGE_GROUP, _LARGE_PACKED = 256 * _MIB, 64 * _MIB
_SLOW_CODECS = ("brotli", "bz2", "gzip")
_PACKED = ("br", "bz2", "gz", "lz4", "snappy", "zst")
_MOST_COLUMNS = 200
_REWRITE = "Write it again with write_parquet, which makes files of 128 MiB"


@dataclasses.dataclass(frozen=True)
class _Format:
    name: str
    extensions: tuple[str, ...]
    read: Callable[..., Dataset]


_PARQUET = _Format(
    "Parquet",
    ("parquet", "parq", "pq"),
    functools.partial(headrace.data.read_parquet, merge_schema=True),
)
_FORMATS = (
    _PARQUET,
    _Format("CSV", ("csv", "tsv"), headrace.data.read_csv),
    _Format("JSON", ("json", "jsonl", "ndjson"), headrace.data.read_json),
    _Format("text", ("txt",), headrace.data.read_text),
    _Format("NumPy", ("npy",), headrace.data.read_numpy),
    _Format("WebDataset", ("tar",), functools.partial(headrace.data.read_webdataset, decoder=None)),
)
_OTHER = _Format("whole files", (), headrace.data.read_binary_files)


def main(path: str) -> int:
    try:
        for line in _lines(path):
            print(_printable(line), flush=True)
    except BrokenPipeError:
        sys.stderr.close()  # or the exit would complain that it cannot flush
    except (OSError, ValueError, TypeError, NotImplementedError, EngineError) as error:
        print(_printable(f"headrace: {error}"), file=sys.stderr)
        return 1
    return 0


def _printable(text: str) -> str:
    """A name in the data must not command the terminal."""
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def _lines(path: str) -> Iterator[str]:
    found = find_files("inspect", path, compressed=False)
    kind, chosen = _choose_format(found)
    paths = {found.listing.paths[index] for index in chosen}
    dataset = kind.read(path, file_extensions=None, partition_filter=lambda _: paths)
    origin = dataset._plan.origin
    files = dataclasses.replace(found, listing=found.listing.files_at(chosen))
    files = origin.files if isinstance(origin, FileSource) else files
    sizes = [nbytes for nbytes, _ in files.listing.stamps]
    others = len(found.listing.paths) - len(sizes)
    yield f"Format:      {kind.name}" + f" (and {count(others, 'other file')})" * bool(others)
    yield f"Files:       {_spread(sizes, size)}"
    yield f"Size:        {size(sum(sizes))} stored"
    warnings = list(_file_warnings(files, sizes, kind))
    if kind is _PARQUET:
        layouts = core.parquet_layouts(files.storage.spec(), files.listing)
        groups = [group for each, _ in layouts for group in each]
        rows, nbytes = [rows for rows, _ in groups], [nbytes for _, nbytes in groups]
        codecs = sorted({codec for _, each in layouts for codec in each})
        yield f"             about {size(sum(nbytes))} in memory"
        yield f"Rows:        {sum(rows):,}"
        yield f"Row groups:  {_spread(nbytes, size)}"
        if groups:
            yield f"             {_range(rows, lambda n: f'{n:,.0f}')} rows each"
            yield f"Compression: {', '.join(codecs)}"
        warnings += _parquet_warnings(len(sizes), nbytes, codecs)
    else:
        yield f"Rows:        {len(sizes) if kind is _OTHER else dataset.count():,}"
    try:
        yield from _schema_lines(dataset, files.listing.label_names)
    except SchemaError as error:
        warnings.append(f"the files cannot be read together: {error}".rstrip("."))
    yield ""
    yield from [f"Warning: {text}." for text in warnings] or [
        "Nothing in this layout reads slowly."
    ]


def _extension(path: str) -> str:
    parts = path.partition("?" if "://" in path else "\0")[0].rpartition("/")[2].lower().split(".")
    if parts[-1] in _PACKED and len(parts) > 2:
        parts.pop()
    return parts[-1] if len(parts) > 1 else ""


def _choose_format(files: Files) -> tuple[_Format, list[int]]:
    """Returns the format that has the most bytes, and the places of its files."""
    sizes = [nbytes for nbytes, _ in files.listing.stamps]
    groups: dict[str, list[int]] = collections.defaultdict(list)
    for index, path in enumerate(files.listing.paths):
        groups[_extension(path)].append(index)
    places: dict[_Format, list[int]] = collections.defaultdict(list)
    for extension, group in groups.items():
        kind = next((each for each in _FORMATS if extension in each.extensions), _OTHER)
        if kind is _OTHER and _is_parquet(files, max(group, key=sizes.__getitem__)):
            # Hive and Athena give Parquet files no extension, and nor has a README.
            kind, group = _PARQUET, [index for index in group if _is_parquet(files, index)]
        places[kind] += group
    kind = max(places, key=lambda each: sum(sizes[index] + 1 for index in places[each]))
    return kind, sorted(places[kind])


def _is_parquet(files: Files, index: int) -> bool:
    try:
        core.parquet_layouts(files.storage.spec(), files.listing.files_at([index]))
    except (OSError, ValueError):
        return False
    return True


def _range(values: Sequence[int], show: Callable[[float], str]) -> str:
    least, most = show(min(values)), show(max(values))
    return least if least == most else f"{least} to {most}"


def _spread(values: Sequence[int], show: Callable[[float], str]) -> str:
    if len(values) < 2:
        return f"{len(values)}" + "".join(f", of {show(value)}" for value in values)
    return f"{len(values):,}, of {_range(values, show)} (median {show(statistics.median(values))})"


def _schema_lines(dataset: Dataset, partitions: Sequence[str]) -> Iterator[str]:
    schema = dataset.schema()
    fields = [] if schema is None else list(schema.base_schema)
    yield f"Columns:     {len(fields):,}"
    width = max((len(field.name) for field in fields[:_MOST_COLUMNS]), default=0)
    for field in fields[:_MOST_COLUMNS]:
        note = ", from the folders' names" * (field.name in partitions)
        yield f"  {field.name:{width}}  {describe(field.type)}{note}"
    if len(fields) > _MOST_COLUMNS:
        yield f"  and {len(fields) - _MOST_COLUMNS:,} more"


def _file_warnings(files: Files, sizes: Sequence[int], kind: _Format) -> Iterator[str]:
    if len(sizes) >= _MANY and statistics.median(sizes) < _SMALL_FILE:
        yield (
            f"{len(sizes):,} small files. Each costs an open, and on remote storage a request or "
            f"two. {_REWRITE}"
        )
    if kind in (_PARQUET, _OTHER):
        return
    packed = [
        (nbytes, path)
        for path, nbytes in zip(files.listing.paths, sizes, strict=True)
        if path.lower().rpartition(".")[2] in _PACKED
    ]
    if packed and (largest := max(packed))[0] >= _LARGE_PACKED:
        yield (
            f"{files.storage.name_of(largest[1])} is {size(largest[0])} compressed, which only one "
            "core can read. Store it uncompressed, in several files, or as Parquet"
        )
    if kind.name in ("CSV", "JSON") and sum(sizes) >= _LARGE_GROUP:
        yield f"{kind.name} is parsed anew in each pass, with all its columns. {_REWRITE}"


def _parquet_warnings(files: int, groups: Sequence[int], codecs: Sequence[str]) -> Iterator[str]:
    if len(groups) >= max(_MANY, 2 * files) and statistics.median(groups) < _SMALL_GROUP:
        yield (
            f"{len(groups):,} small row groups. Each costs a place in the footer, and a reader for "
            f"each column. {_REWRITE}"
        )
    cores = len(os.sched_getaffinity(0))
    if groups and max(groups) >= (_LARGE_GROUP if len(groups) >= cores else _LARGE_PACKED):
        yield (
            f"a large row group, of {size(max(groups))}. Only one core can read it, and a resumed "
            f"pass goes back to its start. {_REWRITE}"
        )
    if slow := [codec for codec in codecs if codec in _SLOW_CODECS]:
        yield f"{' and '.join(slow)} is slow to decompress. Write it again with snappy, lz4 or zstd"
