"""The arguments that readers share: for blocks, workers and compression."""

from collections.abc import Mapping
from typing import Any

from headrace.data import _checks
from headrace.data._compute import Workers, workers_for

_CODECS = ("brotli", "bz2", "gzip", "lz4", "uncompressed", "zstd")


def parts_of(parallelism: int, override_num_blocks: int | None) -> int:
    """`parallelism` is Ray's older name for `override_num_blocks`."""
    if override_num_blocks is None and parallelism != -1:
        return _checks.optional_count("parallelism", parallelism)
    return _checks.optional_count("override_num_blocks", override_num_blocks)


def readers_for(
    function: str, concurrency: int | None, given: dict[str, Any] | None, named: dict[str, Any]
) -> Workers:
    """Takes a reader's `ray_remote_args`, and those of them that it was passed by name."""
    workers = workers_for(function, False, None, concurrency, {**(given or {}), **named})
    _checks.refuse(function, num_gpus=workers.gpus or None)
    return workers


def codec_in(name: str, arguments: Mapping[str, Any] | None) -> str | None:
    """None leaves it to each file's extension. A `buffer_size` changes no result."""
    for key in (arguments or {}).keys() - {"compression", "buffer_size"}:
        raise TypeError(f"{name} has an unexpected key {key!r}")
    codec = (arguments or {}).get("compression")
    if codec is None or codec == "detect":
        return None
    if codec not in _CODECS:
        raise ValueError(f"{name}: compression must be one of {', '.join(_CODECS)}, not {codec!r}")
    return str(codec)
