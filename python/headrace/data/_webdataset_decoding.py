"""Turns the members of WebDataset samples into values, inside a worker. It never unpickles."""

import functools
import io
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from headrace.data import _shaping
from headrace.data.context import DataContext

_IMAGES = ("jpg", "png", "ppm", "pgm", "pbm", "pnm")
_PICKLES = ("pickle", "pkl", "pt", "pth")
_SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "suffixes": pa.list_(pa.string()),
        "contents": pa.list_(pa.large_binary()),
        "url": pa.string(),
        "shard": pa.string(),
    }
)


class Sample(NamedTuple):
    key: str
    members: dict[str, bytes]


def table_of_samples(samples: list[Sample], url: str, shard: str) -> pa.Table:
    """Returns the form in which they travel to a `Decoder`. `shard` is the name for messages."""
    columns = [
        [sample.key for sample in samples],
        [list(sample.members) for sample in samples],
        [list(sample.members.values()) for sample in samples],
        [url] * len(samples),
        [shard] * len(samples),
    ]
    return pa.table(columns, schema=_SCHEMA)


def functions_in(argument: str, given: Any) -> list[Callable[[Any], Any]]:
    functions = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(map(callable, functions)):
        raise TypeError(f"{argument} must be a function or a list of them, not {given!r}")
    return functions


class Decoder:
    def __init__(self, decoder: Any, expands_json: bool) -> None:
        given = decoder if isinstance(decoder, list | tuple) else [decoder] * (decoder is not None)
        usual = functools.partial(functools.partial, _by_extensions)
        steps = [usual(step == "PIL") if isinstance(step, bool | str) else step for step in given]
        self._steps = functions_in("decoder", steps)
        self._expands_json = expands_json

    def __call__(self, samples: pa.Table) -> Iterator[pa.Table]:
        rows = map(self._row, samples.to_pylist())
        # Twice the size, so that a block whose members grow a little stays one block.
        yield from _shaping.tables_of(rows, 2 * DataContext.get_current()._block_bytes)

    def _row(self, sample: dict[str, Any]) -> dict[str, Any]:
        members = dict(zip(sample["suffixes"], sample["contents"], strict=True))
        row = {"__key__": sample["key"], **members, "__url__": sample["url"]}
        try:
            for step in self._steps:
                row = step(row)
                if not isinstance(row, dict):
                    raise TypeError(f"A decoder must return a dict, not {type(row).__name__}.")
            if self._expands_json:
                row = _expanded(row)
        except Exception as error:
            error.add_note(f"It was decoding the sample {sample['key']!r} of {sample['shard']}.")
            raise
        return row | {"path": sample["path"]} if "path" in sample else row


def _by_extensions(keeps_pil: bool, row: dict[str, Any]) -> dict[str, Any]:
    decoded = dict(row)
    for name, value in row.items():
        if not name.startswith("__") and isinstance(value, bytes):
            try:
                decoded[name] = _value_of(name.rpartition(".")[2], value, keeps_pil)
            except (ValueError, OSError, EOFError) as error:
                raise ValueError(f"cannot decode the member {name!r}: {error}") from error
    return decoded


def _value_of(extension: str, data: bytes, keeps_pil: bool) -> Any:
    if extension in ("txt", "text"):
        return data.decode()
    if extension in ("cls", "cls2"):
        return int(data)
    if extension == "json":
        return json.loads(data)
    if extension == "npy":
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    if extension == "mp":
        import msgpack

        return msgpack.unpackb(data, raw=False)
    if extension in _IMAGES:
        from PIL import Image

        from headrace.data._images import FORMATS

        image = Image.open(io.BytesIO(data), formats=FORMATS)
        return image.copy() if keeps_pil else np.asarray(image)
    if extension in _PICKLES:
        raise ValueError(
            "it is a pickle, and Headrace never unpickles a file. Leave it out with suffixes=, "
            "or pass decoder=None or a decoder of your own."
        )
    return data


def _expanded(row: dict[str, Any]) -> dict[str, Any]:
    fields = row.get("json")
    fields = json.loads(fields) if isinstance(fields, bytes | str) else fields
    if not isinstance(fields, dict):
        raise ValueError("expand_json needs a member 'json' that holds an object")
    if both := fields.keys() & row.keys():
        raise ValueError(f"expand_json: {min(both)!r} is both a member and a field of 'json'")
    return row | fields
