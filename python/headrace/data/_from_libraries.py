"""Sources made from the datasets of PyTorch and Hugging Face."""

import copy
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from headrace.data import _shaping
from headrace.data._compute import Workers
from headrace.data._formats import _tensors
from headrace.data._from_memory import from_arrow
from headrace.data._origins import Provenance
from headrace.data._python_source import FEWEST_BLOCKS, PythonSource, tasks_for
from headrace.data._read_arguments import parts_of, readers_for
from headrace.data.context import DataContext
from headrace.data.dataset import Dataset
from headrace.runtime import _job, _membership

_MOST_ITEMS_PER_TASK = 256  # their size is unknown until they are read
_STREAMED_ROWS = 256


def from_torch(dataset: Any, local_read: bool = False) -> Dataset:
    """Makes a column "item" of a PyTorch dataset's items, in order. Workers read it in each pass.

    A map-style dataset is read on all the cores, and an iterable one by one worker. On a
    cluster, `local_read` keeps them to the caller's node.

    >>> import torch
    >>> pairs = torch.utils.data.TensorDataset(torch.ones(2, 3), torch.arange(2))
    >>> headrace.data.from_torch(pairs).take(1)
    [{'item': (tensor([1., 1., 1.]), tensor(0))}]
    """
    kind = type(dataset)
    if hasattr(kind, "__iter__"):
        source = PythonSource(name="ReadTorch", pieces=1, read=lambda _: _item_tables(dataset))
        count = None
    elif hasattr(kind, "__getitem__") and hasattr(kind, "__len__"):
        count = len(dataset)
        size = min(-(-count // FEWEST_BLOCKS), _MOST_ITEMS_PER_TASK) or 1

        def read(piece: int) -> Iterator[pa.Table]:
            return _item_tables(dataset[i] for i in range(count)[piece * size : (piece + 1) * size])

        source = PythonSource(
            name="ReadTorch", pieces=-(-count // size), read=read, keeps_places=True
        )
    else:
        raise TypeError(
            f"from_torch() needs __iter__, or __getitem__ and __len__, which {kind.__name__} lacks"
        )
    node = _job.node_id() if local_read and _membership.on_ray() else None
    return source.dataset(Workers(), reads=Provenance(settings={"rows": count}, node=node))


def _item_tables(items: Iterable[Any]) -> Iterator[pa.Table]:
    rows = ({"item": _detached(item)} for item in items)
    return _shaping.tables_of(rows, DataContext.get_current()._block_bytes)


def _detached(item: Any) -> Any:
    """Copies its tensors: the pickle of a view would hold all the tensor that it is a view of."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(item, torch.Tensor):
        return item.detach().to("cpu", copy=True)
    if isinstance(item, dict):
        copied = copy.copy(item)
        for key, value in item.items():
            copied[key] = _detached(value)
        return copied
    if isinstance(item, tuple) and hasattr(item, "_make"):
        return item._make(map(_detached, item))
    return type(item)(map(_detached, item)) if type(item) in (list, tuple) else item


def from_huggingface(
    dataset: Any,
    parallelism: int = -1,
    concurrency: int | None = None,
    override_num_blocks: int | None = None,
) -> Dataset:
    """Makes a dataset of one split of a Hugging Face dataset, with its stored Arrow types.

    One in memory is copied now. One in files is read in each pass on all the cores, and an
    `IterableDataset` by one worker. The rows are those of any `select`, `filter` or `shuffle`.

    >>> import datasets
    >>> letters = datasets.Dataset.from_dict({"letter": ["a", "b", "c"]})
    >>> headrace.data.from_huggingface(letters.select([2, 0])).take_all()
    [{'letter': 'c'}, {'letter': 'a'}]
    """
    datasets = sys.modules.get("datasets")
    if datasets is None or not isinstance(dataset, datasets.Dataset | datasets.IterableDataset):
        advice = ""
        if datasets and isinstance(dataset, datasets.DatasetDict | datasets.IterableDatasetDict):
            advice = f". Choose one of its splits, {list(dataset)}, as in dataset['train']"
        raise TypeError(
            "from_huggingface() takes a datasets.Dataset or IterableDataset, "
            f"not {type(dataset).__name__}{advice}"
        )
    workers = readers_for("from_huggingface", concurrency, None, {})
    blocks = parts_of(parallelism, override_num_blocks)
    tables = dataset.with_format("arrow")
    if isinstance(dataset, datasets.IterableDataset):
        return PythonSource(
            name="ReadHuggingFace",
            pieces=1,
            read=lambda _: map(_with_tensors, tables.iter(_STREAMED_ROWS)),
        ).dataset(workers, blocks)
    if not dataset.cache_files or not len(dataset):
        return from_arrow(_with_tensors(tables[:]), override_num_blocks=blocks or None)
    row_bytes = max(dataset.data.nbytes / len(dataset.data), 1)
    runs = _shaping.even_runs(len(dataset), blocks or tasks_for(row_bytes * len(dataset)))
    step = max(int(DataContext.get_current()._block_bytes / row_bytes), 1)

    def read(piece: int) -> Iterator[pa.Table]:
        rows = runs[piece]
        for first in rows[::step]:
            yield _with_tensors(tables[first : min(first + step, rows.stop)])

    source = PythonSource(name="ReadHuggingFace", pieces=len(runs), read=read, brief=not blocks)
    return source.dataset(workers, blocks, reads=Provenance(settings={"rows": len(dataset)}))


def _with_tensors(table: pa.Table) -> pa.Table:
    """Turns Array2D and its kin into tensors, which need no library to be understood."""
    for index, field in enumerate(table.schema):
        if getattr(field.type, "extension_name", "").startswith("datasets.features"):
            tensors = _tensors_of(field, table.column(index).combine_chunks().storage)
            table = table.set_column(index, tensors.field(0).with_name(field.name), tensors[0])
    return table


def _tensors_of(field: pa.Field, lists: pa.Array) -> pa.Table:
    shape, items = field.type.shape, lists
    for _ in shape:
        items = items.flatten()
    if None not in shape and not lists.null_count:
        return pa.table({field.name: _tensors.fixed(items, (len(lists), *shape))})
    # Only the first dimension can vary.
    shapes = [None if n is None else (n, *shape[1:]) for n in lists.value_lengths().to_pylist()]
    ragged = _tensors.ragged(items, shapes)
    return pa.table([ragged], pa.schema([pa.field("", ragged.type, metadata=_tensors.RAGGED)]))
