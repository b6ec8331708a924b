"""Sources made from what the program already holds. Each takes a copy, in shared memory."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from headrace._native import core
from headrace.data import _formats
from headrace.data._plan import Plan
from headrace.data._read_arguments import parts_of
from headrace.data._stats import Record
from headrace.data._stored import Stored
from headrace.data.context import DataContext
from headrace.data.dataset import MaterializedDataset

_ITEM_BLOCKS = 32  # a short list still gets a block for each core


def from_blocks(blocks: Iterable[Any]) -> MaterializedDataset:
    """Makes a dataset of Arrow tables or pandas frames, each of which stays one block.

    >>> import pyarrow as pa
    >>> headrace.data.from_blocks([pa.table({"x": [1, 2]}), pa.table({"x": [3]})]).num_blocks()
    2
    """
    return MaterializedDataset(Plan(Stored.put("FromBlocks", map(_formats.to_block, blocks), 0)))


def from_arrow(tables: Any, *, override_num_blocks: int | None = None) -> MaterializedDataset:
    """Makes a dataset of an Arrow table or the bytes of an IPC stream, or of a list of them.

    >>> import pyarrow as pa
    >>> headrace.data.from_arrow(pa.table({"x": [1, 2]})).take_all()
    [{'x': 1}, {'x': 2}]
    """
    given = _each("from_arrow", tables, (pa.Table, pa.RecordBatch, bytes))
    read = [_decoded(table) for table in given]
    return _dataset("FromArrow", read, parts_of(-1, override_num_blocks))


def from_pandas(dfs: Any, override_num_blocks: int | None = None) -> MaterializedDataset:
    """Makes a dataset of a frame or a list of frames. The index is not data.

    >>> import pandas as pd
    >>> headrace.data.from_pandas(pd.DataFrame({"x": [1.5]}, index=[7])).take_all()
    [{'x': 1.5}]
    """
    import pandas as pd

    frames = _each("from_pandas", dfs, (pd.DataFrame,))
    return _dataset("FromPandas", frames, parts_of(-1, override_num_blocks))


def from_numpy(ndarrays: Any) -> MaterializedDataset:
    """Makes a column "data" of an array or a list of arrays. The first dimension is the rows.

    >>> import numpy as np
    >>> headrace.data.from_numpy(np.ones((5, 2, 2))).take_batch()["data"].shape
    (5, 2, 2)
    """
    arrays = _each("from_numpy", ndarrays, (np.ndarray,))
    return _dataset("FromNumpy", [{"data": array} for array in arrays], 0)


def from_items(
    items: Iterable[Any], *, parallelism: int = -1, override_num_blocks: int | None = None
) -> MaterializedDataset:
    """Makes a row of each item: a dict gives the columns, and any other value a column "item".

    >>> headrace.data.from_items(["a", "b"]).take_all()
    [{'item': 'a'}, {'item': 'b'}]
    """
    rows = [item if isinstance(item, Mapping) else {"item": item} for item in items]
    parts = parts_of(parallelism, override_num_blocks) or _ITEM_BLOCKS
    return _store("FromItems", _cut(_formats.block_of_rows(rows), parts) if rows else [])


def from_arrow_refs(tables: Any) -> MaterializedDataset:
    """Like `from_arrow`, for a reference or a list of them.

    >>> import pyarrow as pa
    >>> headrace.data.from_arrow_refs(headrace.put(pa.table({"x": [1]}))).take_all()
    [{'x': 1}]
    """
    values = _fetched("from_arrow_refs", tables, (pa.Table, pa.RecordBatch, bytes))
    return _store("FromArrow", (_formats.to_block(_decoded(table)) for table in values))


def from_pandas_refs(dfs: Any) -> MaterializedDataset:
    """Like `from_pandas`, for a reference or a list of them.

    >>> import pandas as pd
    >>> headrace.data.from_pandas_refs([headrace.put(pd.DataFrame({"x": [1]}))]).take_all()
    [{'x': 1}]
    """
    import pandas as pd

    frames = _fetched("from_pandas_refs", dfs, (pd.DataFrame,))
    return _store("FromPandas", map(_formats.to_block, frames))


def from_numpy_refs(ndarrays: Any) -> MaterializedDataset:
    """Like `from_numpy`, for a reference or a list of them.

    >>> import numpy as np
    >>> headrace.data.from_numpy_refs(headrace.put(np.arange(2))).take_all()
    [{'data': 0}, {'data': 1}]
    """
    arrays = _fetched("from_numpy_refs", ndarrays, (np.ndarray,))
    return _store("FromNumpy", (_formats.to_block({"data": array}) for array in arrays))


def _fetched(function: str, given: Any, kinds: tuple[type, ...]) -> Iterator[Any]:
    from headrace.runtime._objects import get, ref_class

    for ref in _each(function, given, (ref_class(),)):
        if not isinstance(value := get(ref), kinds):
            raise TypeError(
                f"{function}() takes references to a {kinds[0].__name__}, "
                f"not to a {type(value).__name__}"
            )
        yield value


def _decoded(table: Any) -> Any:
    return pa.ipc.open_stream(table).read_all() if isinstance(table, bytes) else table


def _each(function: str, given: Any, kinds: tuple[type, ...]) -> Sequence[Any]:
    values = given if isinstance(given, list | tuple) else [given]
    for value in values:
        if not isinstance(value, kinds):
            raise TypeError(
                f"{function}() takes a {kinds[0].__name__} or a list of them, "
                f"not {type(value).__name__}"
            )
    return values


def _dataset(name: str, values: Sequence[Any], parts: int) -> MaterializedDataset:
    if parts and len(values) == 1:
        return _store(name, _cut(_formats.to_block(values[0]), parts))
    dataset = _store(name, map(_formats.to_block, values))
    whole = dataset._as_one_batch(Record()) if parts else None
    return dataset if whole is None else _store(name, _cut(whole, parts))


def _cut(block: core.Batch, parts: int) -> list[core.Batch]:
    parts = max(1, min(parts, block.num_rows))
    size, longer = divmod(block.num_rows, parts)
    starts = [part * size + min(part, longer) for part in range(parts + 1)]
    return [block.slice(first, end - first) for first, end in itertools.pairwise(starts)]


def _store(name: str, blocks: Iterable[core.Batch]) -> MaterializedDataset:
    block_bytes = DataContext.get_current()._block_bytes
    return MaterializedDataset(Plan(Stored.put(name, blocks, block_bytes)))
