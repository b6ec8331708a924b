"""The user's side of each job, which is the same on every engine.

A `tally_` function is the body of a consumer's loop. Tallies add up to the same total in any order
and at any batch size, so that one expected value serves every engine.
"""

import dataclasses
import itertools
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from benchmarks.jobs.inputs import PAGE_BYTES

T = TypeVar("T")
Array: TypeAlias = npt.NDArray[Any]
Columns: TypeAlias = Mapping[str, Any]

BLOCKS_PER_SEED, BLOCK_ROWS = 8, 128
TRAINERS = 8
CHECK_SHAPE, BULK_SHAPE = (80, 80, 4), (1280,)
IMAGE_SIZE = (224, 224)
MARK_BITS = 14
"""Each picture has its number along its lower edge, in black and white cells."""
IMAGE_MEAN, IMAGE_DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
BOOSTING_ROUNDS = 10
BOOSTING_PARAMS = {
    "xgboost": {"objective": "binary:logistic", "eval_metric": ["logloss", "error"]},
    "lightgbm": {"objective": "binary", "metric": ["binary_logloss", "binary_error"]},
}
BATCH_ROWS = {
    "first_batch": 256,
    "parquet_split": 256,
    "bulk_ingest": 4096,
    "small_batches": 32,
    "predict": 8192,
    "text_filter": 1024,
    "small_files": 4096,
    "row_map": 4096,
    "wide_table": 4096,
    "jpeg_loader": 32,
}

_DEVIATION = np.array(IMAGE_DEVIATION, np.float32).reshape(3, 1, 1)
_GAIN = 1 / (255 * _DEVIATION)
_OFFSET = np.array(IMAGE_MEAN, np.float32).reshape(3, 1, 1) / _DEVIATION


class WrongOutputError(Exception):
    """A job delivered something other than what its input implies."""


@dataclasses.dataclass
class Tally:
    """What consumers received, and how many seconds they waited for each batch."""

    rows: int = 0
    total: float = 0
    waits: list[float] = dataclasses.field(default_factory=list)
    marks: int = 0
    """A second total, which is exact where the first cannot be."""

    def __iadd__(self, other: "Tally") -> "Tally":
        self.rows += other.rows
        self.total += other.total
        self.waits += other.waits
        self.marks += other.marks
        return self


def combined(tallies: Iterable[Tally]) -> Tally:
    whole = Tally()
    for tally in tallies:
        whole += tally
    return whole


def drain(batches: Iterable[T], use: Callable[[T], object]) -> list[float]:
    """Gives each batch to `use`, and returns the time that the loop waited for each."""
    waits = []
    asked = time.perf_counter()
    for batch in batches:
        waits.append(time.perf_counter() - asked)
        use(batch)
        asked = time.perf_counter()
    return waits


def consume(batches: Iterable[T], tally: Callable[[T], Tally]) -> Tally:
    whole = Tally()
    waits = drain(batches, lambda batch: whole.__iadd__(tally(batch)))
    return dataclasses.replace(whole, waits=waits)


def consume_first(batches: Iterable[T], tally: Callable[[T], Tally]) -> Tally:
    return consume(itertools.islice(batches, 1), tally)


def as_numpy(batch: Any) -> dict[str, Array]:
    """Converts an Arrow batch to what `iter_batches` gives by default. This imports pandas."""
    columns = zip(batch.schema.names, batch.columns, strict=True)
    return {name: column.to_numpy(zero_copy_only=False) for name, column in columns}


def first_step(ids: Array) -> Array:
    odd: Array = ids * 2 + 1
    return odd


def tally_first(ids: Array) -> Tally:
    """Counts the distinct values that `first_step` can have made, as any rows may come first."""
    return Tally(len(ids), len(set(ids.tolist()) & set(range(1, 2000, 2))))


def wide_block(seed: int, row_bytes: int) -> Array:
    return np.full((BLOCK_ROWS, row_bytes), seed % 255 + 1, np.uint8)


def tally_pages(rows: Array) -> Tally:
    """Reads one value in every page, so that an engine cannot deliver bytes that are not there."""
    sampled = rows.reshape(len(rows), -1)[:, :: PAGE_BYTES // rows.itemsize]
    return Tally(len(rows), int(sampled.sum(dtype=np.int64)))


def slow_stage(rows: Array) -> Tally:
    time.sleep(0.05 * len(rows) / BLOCK_ROWS)
    return tally_pages(rows)


def tally_subtotals(batch: Columns) -> Tally:
    return Tally(int(batch["rows"].sum()), int(batch["total"].sum()))


def training_step(rows: Array) -> Tally:
    tally = tally_pages(rows)
    time.sleep(0.25)
    return tally


def tally_blobs(batch: Columns) -> Tally:
    pairs = zip(batch["image"], batch["label"].tolist(), strict=True)
    total = sum(zlib.crc32(blob[-64:], len(blob) + label) for blob, label in pairs)
    return Tally(len(batch["label"]), total)


def tally_numbers(batch: Columns) -> Tally:
    return _tally_bits(batch.values())


def _tally_bits(columns: Iterable[Array]) -> Tally:
    """Reads every bit of every column. The weights tell one column from another."""
    total = 0
    for index, column in enumerate(columns):
        total += (2 * index + 1) * int(np.add.reduce(column.view(np.uint32), dtype=np.uint32))
    return Tally(len(column), total)


def tally_arrow(batch: Any) -> Tally:
    """Takes a table or a record batch. It avoids `to_numpy`, which imports pandas."""
    pieces = batch.to_batches() if hasattr(batch, "to_batches") else [batch]
    return combined(_tally_bits(map(np.from_dlpack, piece.columns)) for piece in pieces)


def is_good_text(text: str) -> bool:
    """A quality filter of the kind that is run over a language model's corpus."""
    return len(text.split()) >= 30 and "deprecated" not in text.lower()


def tally_documents(batch: Columns) -> Tally:
    characters = sum(sum(map(len, batch[name])) for name in ("url", "title", "text"))
    return Tally(len(batch["id"]), int(batch["id"].sum()) + characters)


def tally_orders(batch: Columns) -> Tally:
    numbers = tally_numbers({name: batch[name] for name in ("id", "price", "quantity")})
    return Tally(numbers.rows, numbers.total + sum(map(len, batch["country"])))


def invoice(order: Columns) -> dict[str, Any]:
    tax = 0.2 if order["country"] in ("France", "United Kingdom") else 0.1
    cents = round(order["price"] * order["quantity"] * (1 + tax) * 100)
    return {"id": order["id"], "cents": cents, "code": f"{order['country'][:2].upper()}-{cents}"}


def tally_invoices(batch: Columns) -> Tally:
    total = int(batch["id"].sum()) + int(batch["cents"].sum()) + sum(map(len, batch["code"]))
    return Tally(len(batch["id"]), total)


def decode(path: str) -> Array:
    from PIL import Image

    with Image.open(path) as image:
        return np.asarray(image.resize(IMAGE_SIZE, Image.Resampling.BILINEAR).convert("RGB"))


def normalise(images: Array) -> Array:
    """Turns uint8 HWC images, one or a batch, to float32 CHW with ImageNet's statistics."""
    planes = np.moveaxis(images, -1, -3).astype(np.float32, order="C")
    planes *= _GAIN
    planes -= _OFFSET
    return planes


def tally_images(images: Array) -> Tally:
    """Weighs the top half by channel, so that swapped axes or colours change the total."""
    if images.dtype != np.float32 or images.shape[1:] != (3, *IMAGE_SIZE):
        raise WrongOutputError(f"a batch of images is {images.dtype}{list(images.shape)}")
    energy = np.square(images[:, :, : IMAGE_SIZE[0] // 2 : 4, ::8]).sum(axis=(0, 2, 3))
    cell = IMAGE_SIZE[1] // MARK_BITS
    numbers = (images[:, 0, -cell // 2, cell // 2 :: cell] > 0) @ (1 << np.arange(MARK_BITS))
    return Tally(len(images), float(energy @ [1, 3, 9]), marks=int(((numbers + 1) ** 2).sum()))


def tally_tensors(images: Any) -> Tally:
    return tally_images(images.numpy())


def tally_scores(scores: Array) -> Tally:
    """Counts the scores' sum, which is near the number of positive labels for a sound model."""
    if len(scores) >= 100 and scores.std() < 0.05:
        raise WrongOutputError("the model gives every row nearly the same score")
    return Tally(len(scores), float(scores.sum(dtype=np.float64)))
