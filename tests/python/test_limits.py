"""Data past the stated limits, and files damaged at random."""

import random
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pipelines import tables

from headrace import data

pytestmark = pytest.mark.usefixtures("job")


def nested(levels, kind):
    column = pa.array([1])
    for _ in range(levels):
        column = (
            pa.StructArray.from_arrays([column], ["inner"])
            if kind == "struct"
            else pa.ListArray.from_arrays([0, 1], column)
        )
    return pa.table({"id": [0], "deep": column})


@pytest.mark.parametrize("kind", ["struct", "list"])
def test_nesting_works_up_to_its_limit_and_is_named_past_it(tmp_path, kind):
    for levels in (62, 63):
        pq.write_table(nested(levels, kind), tmp_path / f"{levels}.parquet", store_schema=False)
    want = nested(62, kind).to_pylist()
    assert data.from_arrow(nested(62, kind)).take_all() == want
    assert data.read_parquet(tmp_path / "62.parquet").take_all() == want

    too_deep = data.read_parquet(tmp_path / "63.parquet")
    with pytest.raises(
        ValueError, match=r'"deep" of .*63\.parquet is nested beyond the limit of 62'
    ):
        too_deep.take_all()
    assert too_deep.select_columns(["id"]).take_all() == [{"id": 0}]
    with pytest.raises(ValueError, match="nested beyond the limit of 62") as raised:
        data.range(1).map_batches(lambda batch: nested(63, kind)).take_all()
    assert "MapBatches" in raised.value.__notes__[0]


def test_a_vast_footer_is_refused_unread(tmp_path):
    with open(tmp_path / "vast.parquet", "wb") as file:
        file.write(b"PAR1")
        file.seek(3 << 30)  # a hole, which takes no room
        file.write(struct.pack("<I", (3 << 30) - 4) + b"PAR1")
    with pytest.raises(ValueError, match=r"vast\.parquet.*3071 MiB, beyond the limit of 512"):
        data.read_parquet(tmp_path).count()


def test_a_tensor_past_its_limit_is_refused():
    with pytest.raises(ValueError, match=r"2\*\*31 - 1 elements"):
        data.range_tensor(1, shape=(1 << 31,)).take_all()


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_a_file_damaged_anywhere_is_read_or_named(tmp_path, compression):
    rows = {
        "id": np.arange(300),
        "text": [None if row % 7 == 0 else f"word {row % 9}" for row in range(300)],
        "lists": [[{"x": row}] * (row % 3) for row in range(300)],
    }
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(rows), sink, row_group_size=150, compression=compression)
    whole, dice, refused = sink.getvalue().to_pybytes(), random.Random(0), 0
    for index in range(400):
        damaged = bytearray(whole)
        for _ in range(dice.randint(1, 3)):
            start = dice.choice([0, len(whole) - 2500])  # half of them in or near the footer
            damaged[dice.randrange(start, len(whole))] = dice.choice(
                [0, 127, 255, dice.randrange(256)]
            )
        path = tmp_path / f"{index}.parquet"
        path.write_bytes(damaged)
        try:
            tables(data.read_parquet(path))
        except (ValueError, OSError) as error:
            assert path.name in str(error)
            refused += 1
    assert 100 < refused < 400


@pytest.mark.parametrize(
    ("values", "shape"),
    [
        ([1, 2, 3], [2, 2]),
        ([1, 2], [-1]),
        ([1, 2], None),
        (None, [0]),
        ([1], [None]),
        ([1], [1] * 70),
    ],
)
def test_a_ragged_tensor_whose_shape_does_not_fit_is_named(tmp_path, values, shape):
    kind = pa.struct([("data", pa.large_list(pa.int64())), ("shape", pa.list_(pa.int64()))])
    schema = pa.schema([pa.field("image", kind, metadata={"headrace.tensor": "ragged"})])
    rows = [{"data": [7], "shape": [1]}, None, {"data": values, "shape": shape}]
    pq.write_table(pa.table([rows], schema), tmp_path / "a.parquet")
    assert data.read_parquet(tmp_path).limit(2).take_all()[0]["image"].tolist() == [7]
    with pytest.raises(ValueError, match="'image' is marked as a ragged tensor"):
        data.read_parquet(tmp_path).take_all()
