"""The loader jobs with PyTorch's DataLoader."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from benchmarks.jobs import parquet_files, program, work
from benchmarks.jobs.inputs import Inputs, cores
from benchmarks.jobs.program import Outcome
from benchmarks.jobs.work import BATCH_ROWS, Columns, Tally


class _Files(IterableDataset[Columns]):
    """Each worker reads its share of the files."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths

    def __iter__(self) -> Iterator[Columns]:
        worker = get_worker_info()
        share = self._paths[worker.id :: worker.num_workers] if worker else self._paths
        for path in share:
            yield from parquet_files.numpy_batches(path, BATCH_ROWS["parquet_split"])


class _Rows(Dataset[Columns]):
    """Columns in memory, fetched a batch at a time."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns["labels"])

    def __getitems__(self, indices: list[int]) -> Columns:
        return parquet_files.take(self._columns, indices)


class _Jpegs(Dataset[torch.Tensor]):
    def __init__(self, paths: list[str]) -> None:
        from torchvision.io import decode_image
        from torchvision.transforms import v2

        self._paths = paths
        self._decode = decode_image
        self._transform = v2.Compose(
            [
                v2.Resize(work.IMAGE_SIZE),  # on uint8, where it is fastest
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize(work.IMAGE_MEAN, work.IMAGE_DEVIATION, inplace=True),
            ]
        )

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Any:
        return self._transform(self._decode(self._paths[index], mode="RGB"))


def parquet_split(inputs: Inputs) -> Tally:
    files = _Files(inputs.files("images"))
    loader = DataLoader(files, batch_size=None, num_workers=cores(), collate_fn=_unchanged)
    return work.consume(loader, work.tally_blobs)


def small_batches(inputs: Inputs) -> Outcome:
    def batches() -> Iterator[Columns]:
        rows = _Rows(parquet_files.head_columns(inputs.files("table"), inputs.shuffled_rows))
        # No workers: sending a batch this small costs far more than making it.
        yield from DataLoader(
            rows, BATCH_ROWS["small_batches"], shuffle=True, collate_fn=_unchanged
        )

    return program.consume_shuffled(inputs, batches())


def jpeg_loader(inputs: Inputs) -> Tally:
    images = _Jpegs(inputs.files("jpegs"))
    loader = DataLoader(images, BATCH_ROWS["jpeg_loader"], num_workers=cores())
    return work.consume(loader, work.tally_tensors)


def _unchanged(batch: Any) -> Any:
    return batch


JOBS = program.by_name(parquet_split, small_batches, jpeg_loader)

if __name__ == "__main__":
    program.main(
        __doc__, JOBS, {job: ["pandas"] for job in JOBS} | {"jpeg_loader": ["torchvision"]}
    )
