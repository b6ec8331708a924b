"""Sources that read CSV, JSON and lines of text."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from headrace._native import core
from headrace.data import _checks
from headrace.data._find_files import HIVE, Paths, find_files
from headrace.data._origins import FileSource
from headrace.data._plan import Plan
from headrace.data._read_arguments import codec_in, parts_of, readers_for
from headrace.data._text_options import Settings, csv_settings, iconv_name, json_settings
from headrace.data.dataset import Dataset

_Kind = Literal["csv", "json", "text"]
_NAMES = {"csv": "ReadCSV", "json": "ReadJSON", "text": "ReadText"}
_READINGS: dict[_Kind, type[core.CsvReading | core.JsonReading | core.LineReading]] = {
    "csv": core.CsvReading,
    "json": core.JsonReading,
    "text": core.LineReading,
}
_JSON_EXTENSIONS = ("json", "jsonl", "json.br", "jsonl.br")
_LONGEST_RECORD = 1 << 30
"""Arrow counts the bytes of a block in 31 bits."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Text(FileSource):
    kind: _Kind
    settings: Settings
    codec: str | None
    encoding: str
    longest_record: int

    def _origin(self, most_workers: int) -> core.Origin:
        reading = _READINGS[self.kind]()
        for name, value in self.settings.items():
            setattr(reading, name, value)
        options = core.TextOptions(reading)
        options.codec, options.encoding = self.codec, self.encoding
        options.longest_record = max(options.longest_record, self.longest_record)
        storage, listing = self.files.storage.spec(), self.files.listing
        return core.text_origin(self.name, storage, listing, options, self.parts, most_workers)


def read_csv(
    paths: Paths,
    *,
    filesystem: Any = None,
    parallelism: int = -1,
    arrow_open_stream_args: Mapping[str, Any] | None = None,
    partition_filter: Any = None,
    partitioning: Any = HIVE,
    include_paths: bool = False,
    ignore_missing_paths: bool = False,
    shuffle: Any = None,
    file_extensions: Sequence[str] | None = None,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    read_options: Any = None,
    parse_options: Any = None,
    convert_options: Any = None,
    **remote_args: Any,
) -> Dataset:
    """Reads CSV files, which are found as by `read_parquet` and may be compressed.

    The three options are those of `pyarrow.csv`. Without `parse_options`, a file's first rows tell
    whether commas, semicolons, tabs or bars part its fields. Types come from the first rows of
    several files; a later value that does not fit is an error that names its line.

    >>> import pathlib
    >>> _ = pathlib.Path("prices.csv").write_text("name,price\\ntea,1.5\\n")
    >>> headrace.data.read_csv("prices.csv").take_all()
    [{'name': 'tea', 'price': 1.5}]
    """
    return _read(
        "csv",
        csv_settings(read_options, parse_options, convert_options),
        "utf-8" if read_options is None else read_options.encoding,
        0 if read_options is None else read_options.block_size,
        arrow_open_stream_args,
        parts_of(parallelism, override_num_blocks),
        concurrency,
        {**(ray_remote_args or {}), **remote_args},
        paths=paths,
        filesystem=filesystem,
        file_extensions=file_extensions,
        partitioning=partitioning,
        partition_filter=partition_filter,
        ignore_missing_paths=ignore_missing_paths,
        shuffle=shuffle,
        include_paths=include_paths,
    )


def read_json(
    paths: Paths,
    *,
    lines: bool = False,
    filesystem: Any = None,
    parallelism: int = -1,
    arrow_open_stream_args: Mapping[str, Any] | None = None,
    partition_filter: Any = None,
    partitioning: Any = HIVE,
    include_paths: bool = False,
    ignore_missing_paths: bool = False,
    shuffle: Any = None,
    file_extensions: Sequence[str] | None = _JSON_EXTENSIONS,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    read_options: Any = None,
    parse_options: Any = None,
    **remote_args: Any,
) -> Dataset:
    """Reads a row from each JSON object. A file is a series of them, or one array of them.

    The two options are those of `pyarrow.json`. Strings such as "2024-05-01 10:00:00" become
    timestamps, but with `lines=True` only in columns with names such as "date" or "created_at".

    >>> import pathlib
    >>> _ = pathlib.Path("rows.jsonl").write_text('{"x": 1}\\n{"x": 2, "tags": ["new"]}\\n')
    >>> headrace.data.read_json("rows.jsonl").take_all()
    [{'x': 1, 'tags': None}, {'x': 2, 'tags': ['new']}]
    """
    return _read(
        "json",
        json_settings(read_options, parse_options) | {"dates_by_name": bool(lines)},
        "utf-8",
        0 if read_options is None else read_options.block_size,
        arrow_open_stream_args,
        parts_of(parallelism, override_num_blocks),
        concurrency,
        {**(ray_remote_args or {}), **remote_args},
        paths=paths,
        filesystem=filesystem,
        file_extensions=file_extensions,
        partitioning=partitioning,
        partition_filter=partition_filter,
        ignore_missing_paths=ignore_missing_paths,
        shuffle=shuffle,
        include_paths=include_paths,
    )


def read_text(
    paths: Paths,
    *,
    encoding: str = "utf-8",
    drop_empty_lines: bool = True,
    filesystem: Any = None,
    parallelism: int = -1,
    arrow_open_stream_args: Mapping[str, Any] | None = None,
    partition_filter: Any = None,
    partitioning: Any = None,
    include_paths: bool = False,
    ignore_missing_paths: bool = False,
    shuffle: Any = None,
    file_extensions: Sequence[str] | None = None,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    **remote_args: Any,
) -> Dataset:
    """Reads a row from each line, in a column "text". Lines end as in `str.splitlines`.

    >>> import pathlib
    >>> _ = pathlib.Path("poem.txt").write_text("one\\n\\ntwo\\n")
    >>> headrace.data.read_text("poem.txt").take_all()
    [{'text': 'one'}, {'text': 'two'}]
    """
    return _read(
        "text",
        {"drop_empty_lines": bool(drop_empty_lines)},
        encoding,
        0,
        arrow_open_stream_args,
        parts_of(parallelism, override_num_blocks),
        concurrency,
        {**(ray_remote_args or {}), **remote_args},
        paths=paths,
        filesystem=filesystem,
        file_extensions=file_extensions,
        partitioning=partitioning,
        partition_filter=partition_filter,
        ignore_missing_paths=ignore_missing_paths,
        shuffle=shuffle,
        include_paths=include_paths,
    )


def _read(
    kind: _Kind,
    settings: Settings,
    encoding: str,
    longest_record: int,
    stream_arguments: Mapping[str, Any] | None,
    parts: int,
    concurrency: int | None,
    remote_args: dict[str, Any],
    **finding: Any,
) -> Dataset:
    function = f"read_{kind}"
    _checks.refuse(function, meta_provider=remote_args.pop("meta_provider", None))
    remote_args.pop("memory_pool", None)  # the engine has its own
    origin = Text(
        name=_NAMES[kind],
        parts=parts,
        workers=readers_for(function, concurrency, None, remote_args),
        kind=kind,
        settings=settings,
        codec=codec_in("arrow_open_stream_args", stream_arguments),
        encoding=iconv_name(encoding),
        longest_record=min(longest_record, _LONGEST_RECORD),
        files=find_files(function, **finding),
    )
    return Dataset(Plan(origin))
