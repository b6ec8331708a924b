"""Sources that make one row of each file."""

import dataclasses
import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from headrace._native import core
from headrace.data import _checks
from headrace.data._file_origins import WholeFiles
from headrace.data._find_files import Paths, find_files
from headrace.data._plan import Apply, Plan
from headrace.data._read_arguments import codec_in, parts_of, readers_for
from headrace.data._udf import Udf
from headrace.data.dataset import Dataset

_IMAGE_EXTENSIONS = ("png", "jpg", "jpeg", "tif", "tiff", "bmp", "gif")
_USUAL_IMAGE_EXPANSION = 8


def read_binary_files(
    paths: Paths,
    *,
    include_paths: bool = False,
    filesystem: Any = None,
    parallelism: int = -1,
    arrow_open_stream_args: Mapping[str, Any] | None = None,
    meta_provider: Any = None,
    partition_filter: Any = None,
    partitioning: Any = None,
    ignore_missing_paths: bool = False,
    shuffle: Any = None,
    file_extensions: Sequence[str] | None = None,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    **remote_args: Any,
) -> Dataset:
    """Reads each file into a row: its contents as "bytes" and, with `include_paths`, its "path".

    Files are found as by `read_parquet`. Those that end in .gz, .bz2, .lz4 or .zst are
    decompressed. `arrow_open_stream_args={"compression": name}` chooses one codec for all, or
    "uncompressed".

    >>> import pathlib
    >>> _ = pathlib.Path("note.bin").write_bytes(b"abc")
    >>> headrace.data.read_binary_files("note.bin").take_all()
    [{'bytes': b'abc'}]
    """
    _checks.refuse("read_binary_files", meta_provider=meta_provider)
    workers = readers_for("read_binary_files", concurrency, ray_remote_args, remote_args)
    codec = codec_in("arrow_open_stream_args", arrow_open_stream_args)
    parts = parts_of(parallelism, override_num_blocks)
    files = find_files(
        "read_binary_files",
        paths,
        filesystem=filesystem,
        file_extensions=file_extensions,
        partitioning=partitioning,
        partition_filter=partition_filter,
        ignore_missing_paths=ignore_missing_paths,
        shuffle=shuffle,
        include_paths=include_paths,
        compressed=False,
    )
    return Dataset(
        Plan(
            WholeFiles(
                name="ReadBinary",
                parts=parts,
                workers=workers,
                files=files,
                codec=codec,
            )
        )
    )


def read_images(
    paths: Paths,
    *,
    filesystem: Any = None,
    parallelism: int = -1,
    arrow_open_file_args: Mapping[str, Any] | None = None,
    meta_provider: Any = None,
    partition_filter: Any = None,
    partitioning: Any = None,
    size: tuple[int, int] | None = None,
    mode: str | None = None,
    include_paths: bool = False,
    ignore_missing_paths: bool = False,
    shuffle: Any = None,
    file_extensions: Sequence[str] | None = _IMAGE_EXTENSIONS,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    **remote_args: Any,
) -> Dataset:
    """Decodes each file with Pillow into a tensor, "image", and with `include_paths` its "path".

    Each is resized to `size`, which is (height, width), and then converted to `mode`, such as
    "RGB" or "L". Images of different shapes make a ragged column.

    >>> from PIL import Image
    >>> Image.new("RGB", (40, 30)).save("black.png")
    >>> headrace.data.read_images("black.png", size=(3, 4)).take_batch()["image"].shape
    (1, 3, 4, 3)
    """
    _checks.refuse("read_images", meta_provider=meta_provider)
    if importlib.util.find_spec("PIL") is None:
        raise ImportError("read_images() needs Pillow: install headrace[images].")
    from headrace.data import _images

    workers = readers_for("read_images", concurrency, ray_remote_args, remote_args)
    codec = codec_in("arrow_open_file_args", arrow_open_file_args)
    parts = parts_of(parallelism, override_num_blocks)
    files = find_files(
        "read_images",
        paths,
        filesystem=filesystem,
        file_extensions=file_extensions,
        partitioning=partitioning,
        partition_filter=partition_filter,
        ignore_missing_paths=ignore_missing_paths,
        shuffle=shuffle,
        include_paths=include_paths,
        compressed=False,
    )
    labels = [name for name in files.listing.label_names if name not in ("bytes", "image")]
    decoder = _images.Decoder(files.storage, size, mode, labels)
    # Under a name that no folder can give, since the decoder's errors always need it.
    listing = files.listing.with_label(_images.PATH, core.LabelKind.PATH, [])
    files = dataclasses.replace(files, listing=listing)
    expansion = 1 if size else _USUAL_IMAGE_EXPANSION
    origin = WholeFiles(
        name="ReadImage",
        parts=parts,
        workers=workers,
        files=files,
        codec=codec,
        expansion=expansion,
        row_bytes=decoder.image_bytes,
    )
    udf = Udf("map_batches", "DecodeImage", decoder, "pyarrow")
    step = Apply(udf, 0, True, workers, (_images.__name__,), keeps_places=True)
    return Dataset(Plan(origin, (step,)))
