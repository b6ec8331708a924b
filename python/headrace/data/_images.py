"""Decodes image files, inside a worker. Importing this module imports Pillow."""

import io
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image, UnidentifiedImageError

from headrace._storage import Storage
from headrace._storage._hosted import without_secrets
from headrace.data import _checks
from headrace.data._formats._arrow import NDArray
from headrace.data.context import DataContext

# Pillow goes by a file's contents, and for some other formats it would run an outside program.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")

PATH = ""
"""The column that holds each file's path."""

Image.preinit()


class Decoder:
    """Turns batches of files into batches of images, which keep the columns in `labels`."""

    def __init__(
        self, storage: Storage, size: Sequence[int] | None, mode: str | None, labels: list[str]
    ) -> None:
        self._size = None
        if size is not None:
            if np.shape(size) != (2,):
                raise ValueError(f"size must be (height, width), not {size!r}")
            height, width = (_checks.integer("size", extent, 1) for extent in size)
            self._size = width, height
        if mode is not None and mode not in Image.MODES:
            raise ValueError(f"mode must be one of {', '.join(Image.MODES)}, not {mode!r}")
        self._mode = mode
        self._labels = labels
        self._prefix = storage.name_of("")  # the storage itself may not reach a worker

    @property
    def image_bytes(self) -> int:
        """About what an image takes, or 0 if that is unknown."""
        width, height = self._size or (0, 0)
        return width * height * Image.getmodebands(self._mode or "RGB")

    def __call__(self, files: pa.Table) -> Iterator[dict[str, Any]]:
        # A small file can hold a vast image, so a block may end before the batch does.
        most_bytes = 2 * DataContext.get_current()._block_bytes
        images: list[NDArray] = []
        nbytes = 0
        for end, contents in enumerate(files["bytes"], 1):
            try:
                image = self._decode(contents.as_py())
            except Exception as error:
                if images:
                    yield self._batch(images, files, end - 1)
                raise self._failure(files[PATH][end - 1], error) from error
            # One block would turn bits into numbers where two are an error, so bits go apart.
            if images and (image.dtype == bool) != (images[0].dtype == bool):
                yield self._batch(images, files, end - 1)
                images, nbytes = [], 0
            images.append(image)
            nbytes += image.nbytes
            if nbytes >= most_bytes or end == len(files):
                yield self._batch(images, files, end)
                images, nbytes = [], 0

    def _decode(self, contents: bytes) -> NDArray:
        image: Image.Image = Image.open(io.BytesIO(contents), formats=FORMATS)
        if self._size is not None and image.size != self._size:
            image = image.resize(self._size, Image.Resampling.BILINEAR)
        if self._mode is not None and image.mode != self._mode:
            image = image.convert(self._mode)
        return np.asarray(image)

    def _batch(self, images: list[NDArray], files: pa.Table, end: int) -> dict[str, Any]:
        rows = slice(end - len(images), end)
        return {"image": images} | {name: files[name][rows] for name in self._labels}

    def _failure(self, path: pa.StringScalar, error: Exception) -> ValueError:
        name = without_secrets(self._prefix + os.fsdecode(path.as_buffer().to_pybytes()))
        reason = str(error)
        if isinstance(error, UnidentifiedImageError):
            reason = f"it is not in any of the formats {', '.join(FORMATS)}"
        return ValueError(f"cannot read {name} as an image: {reason}")
