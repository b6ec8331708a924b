"""A column marked as a ragged tensor shows the values and shapes that it holds, or is refused."""

import sys

import atheris
import numpy as np
import pyarrow as pa

with atheris.instrument_imports(include=["headrace"]):
    from headrace.data import _formats
    from headrace.data._formats import _arrow, _tensors

EXTENTS = [1, 2, 0, 3, -1, -2, 2**31, 2**62, None]


def any_list(choices, item, longest):
    if choices.ConsumeIntInRange(0, 7) == 7:
        return None
    return [item() for _ in range(choices.ConsumeIntInRange(0, longest))]


def any_column(choices):
    pick = choices.PickValueInList

    def row():
        longest = pick([3, 3, 3, 70])
        shape = any_list(choices, lambda: pick(EXTENTS if longest == 3 else [1]), longest)
        return {"data": any_list(choices, lambda: pick([1, 0]), 6), "shape": shape}

    rows = [row() if pick([1, 1, 1, 0]) else None for _ in range(pick([2, 3, 4]))]
    plain = pa.list_(pa.int64())
    column = pa.array(rows, pa.struct([("data", plain), ("shape", plain)]))
    data = pick([pa.large_list, pa.list_])(pick([pa.int64(), pa.float32(), pa.bool_(), pa.utf8()]))
    shape = pick([pa.list_, pa.large_list])(pick([pa.int64(), pa.int32(), pa.float64(), pa.utf8()]))
    return column.cast(pa.struct([("data", data), ("shape", shape)]), safe=False)[1:]


def one_input(data):
    choices = atheris.FuzzedDataProvider(data)
    column = any_column(choices)
    field = pa.field("marked", column.type, metadata=_tensors.RAGGED)
    batch, form = _arrow.batch_of(field, column), choices.PickValueInList(["numpy", "pandas", ""])
    try:
        if form:
            cells = list(_formats.exporter(form)(batch)["marked"])
        else:
            cells = [row["marked"] for row in _formats.rows_of(batch)]
    except ValueError as error:
        assert "marked" in str(error), error
        return
    assert len(cells) == len(column)
    if _tensors.is_ragged(field):
        for cell, row in zip(cells, column.to_pylist(), strict=True):
            if row is None:
                assert cell is None
            else:
                assert list(np.shape(cell)) == row["shape"]
                assert np.ravel(cell).tolist() == row["data"]


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
