"""What users hand over becomes a block with the same values, or a clear error."""

import datetime as dt
import pickle
import subprocess
import sys
import threading
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from headrace._native import core
from headrace.data._formats import block_of_rows, check_format, exporter, rows_of, to_block
from headrace.runtime import _job

NOON = dt.datetime(2024, 3, 31, 12)
RAGGED = pa.struct([("data", pa.large_list(pa.int16())), ("shape", pa.list_(pa.int64()))])


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setattr(_job, "secret", lambda: "ours")
    monkeypatch.setattr(_job, "is_secret", lambda mark: mark == "ours")


def both_ways(values):
    return to_block({"x": values}), block_of_rows([{"x": value} for value in values])


def cells(batch):
    return [row["x"] for row in rows_of(batch)]


def test_format_names():
    names = ["default", "numpy", "pandas", "pyarrow", None]
    assert list(map(check_format, names)) == ["numpy", "numpy", "pandas", "pyarrow", "pyarrow"]
    with pytest.raises(ValueError, match="'polars'"):
        check_format("polars")


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, None, 2**53 + 1], pa.int64()),
        ([2**64 - 1, 1], pa.uint64()),
        ([1, 0.5], pa.float64()),
        ([True, None], pa.bool_()),
        ([np.float32(0.5), None], pa.float32()),
        ([None, None], pa.null()),
        (["a", None, "é\0"], pa.string()),
        ([b"a\0", bytearray(b"\0")], pa.binary()),
        ([NOON, None], pa.timestamp("us")),
        ([NOON.replace(tzinfo=dt.UTC)], pa.timestamp("us", "UTC")),
        ([pd.Timestamp(1)], pa.timestamp("ns")),
        ([NOON.date()], pa.date32()),
        ([NOON.time()], pa.time64("us")),
        ([dt.timedelta(1)], pa.duration("us")),
        ([Decimal("1.5"), Decimal("0.25")], pa.decimal128(38, 2)),
        ([[1, 2], [3, 4], None], pa.list_(pa.int64())),
        ([[], [[0.5]]], pa.list_(pa.list_(pa.float64()))),
        ([{"a": 1, "b": ["x"]}, None], pa.struct({"a": pa.int64(), "b": pa.list_(pa.string())})),
    ],
)
def test_python_values_get_their_arrow_type(values, kind):
    for block in both_ways(values):
        assert pa.table(block).equals(pa.table({"x": pa.array(values, kind)}))


@pytest.mark.parametrize(
    "values",
    [
        [Fraction(1, 3), None],
        [1, "a"],
        ["a", b"a"],
        [2**70],
        [2**63, -1],
        [2**53 + 1, 0.5],
        [1j],
        [{1, 2}],
        [{1: 2}],
        [(1, "a")],
        ["\ud800"],
        [NOON.date(), NOON],
        [NOON, NOON.replace(tzinfo=dt.UTC)],
        [dt.time(1, tzinfo=dt.UTC)],
        [Decimal("Infinity")],
        [{"a": [Fraction(1, 2)]}],
    ],
)
def test_values_that_arrow_would_change_are_pickled(values):
    for block in both_ways(values):
        assert pa.schema(block).field("x").metadata == {b"headrace.pickled": b"ours"}
        for got in (cells(block), exporter("numpy")(block)["x"], exporter("pandas")(block)["x"]):
            assert [(type(cell), cell) for cell in got] == [(type(cell), cell) for cell in values]


def test_bytes_with_someone_elses_mark_are_not_unpickled():
    data = pickle.dumps(Fraction(1, 2))
    field = pa.field("x", pa.large_binary(), metadata={"headrace.pickled": "forged"})
    block = core.Batch.from_arrow(pa.table([[data]], pa.schema([field])))
    assert cells(block) == exporter("numpy")(block)["x"].tolist() == [data]
    assert exporter("pandas")(block)["x"].tolist() == [data]


def test_every_kind_of_missing_value_is_a_null():
    for block in both_ways(["a", None, float("nan"), pd.NA, pd.NaT]):
        assert cells(block) == ["a", None, None, None, None]


@pytest.mark.parametrize(
    ("values", "want"),
    [
        (np.arange(6)[::2], pa.array([0, 2, 4])),
        (np.arange(2, dtype=">i4"), pa.array([0, 1], pa.int32())),
        (np.frombuffer(bytes(9), "i4", offset=1), pa.array([0, 0], pa.int32())),
        (np.broadcast_to(np.float32(1), 2), pa.array([1, 1], pa.float32())),
        (np.arange(2, dtype=np.longlong), pa.array([0, 1])),
        (np.array([True, False]), pa.array([True, False])),
        (np.array(["a", "b\0c"]), pa.array(["a", "b\0c"])),
        (np.array([b"a\0b"]), pa.array([b"a\0b"])),
        (np.array([], str), pa.array([], pa.string())),
        (np.array(["2024-03-31", "NaT"], "M8[D]"), pa.array([NOON.date(), None])),
        (np.array(["2024-03-31T12"], "M8[h]"), pa.array([NOON], pa.timestamp("s"))),
        (np.array([1], "m8[m]"), pa.array([60], pa.duration("s"))),
        (np.ma.array([1, 2], mask=[False, True]), pa.array([1, None])),
        (range(2), pa.array([0, 1])),
        (pd.Series([1, 2], index=[5, 3]), pa.array([1, 2])),
        (pd.Series([1, None], dtype="Int8"), pa.array([1, None], pa.int8())),
        (pd.Series(["a", None], dtype="string"), pa.array(["a", None])),
        (pd.Series(["a"], dtype="category"), pa.array(["a"]).dictionary_encode()),
        (pd.Series([0, 3], dtype="Sparse[int]"), pa.array([0, 3])),
        (pd.Series([[1]], dtype=pd.ArrowDtype(pa.list_(pa.int64()))), pa.array([[1]])),
        (pa.chunked_array([[1], [2]]), pa.array([1, 2])),
    ],
)
def test_arrays_of_any_layout(values, want):
    assert pa.table(to_block({"x": values})).equals(pa.table({"x": want}))


@pytest.mark.parametrize(
    "values",
    [
        pd.cut([1, 5, np.nan], [0, 3, 9]),
        pd.array([pd.Period("2024-03"), None]),
        pd.array([pd.Interval(0.0, 1.0), None]),
    ],
)
def test_bins_periods_and_intervals_stay_pandas_values(values):
    block = to_block(pd.DataFrame({"x": values}))
    assert cells(block) == exporter("pandas")(block)["x"].tolist() == [*values[:-1], None]


def test_numbers_are_viewed_not_copied():
    values = np.ones((4, 3))
    assert np.shares_memory(to_block({"x": values}).numpy_views(False)[0], values)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    arrays.arrays(
        st.sampled_from(["?", "u1", ">i4", "f2", "f8", "M8[ms]"]),
        arrays.array_shapes(min_dims=2, max_dims=4, min_side=0, max_side=3),
    )
)
def test_tensors_of_any_shape_round_trip(values):
    block = to_block({"x": values})
    assert pa.schema(block).field("x").type.shape == list(values.shape[1:])
    want = values.astype(values.dtype.newbyteorder("="))
    for again in (block, to_block(exporter("pandas")(block))):
        np.testing.assert_array_equal(exporter("numpy")(again)["x"], want, strict=True)


def test_arrays_of_one_shape_make_a_fixed_tensor():
    images = np.arange(12, dtype=np.uint8).reshape(3, 2, 2)
    for block in both_ways([image.T for image in images]):
        got = pa.table(block)["x"].chunk(0).to_numpy_ndarray()
        np.testing.assert_array_equal(got, images.transpose(0, 2, 1), strict=True)


def test_arrays_of_many_shapes_make_a_ragged_tensor():
    values = [np.full(shape, 7, np.int16) for shape in [(2, 3), (0, 3), (4,)]] + [None]
    for block in both_ways(values):
        field = pa.schema(block).field("x")
        assert (field.type, field.metadata) == (RAGGED, {b"headrace.tensor": b"ragged"})
        for got in (cells(block), exporter("numpy")(block)["x"], exporter("pandas")(block)["x"]):
            for cell, want in zip(got, values, strict=True):
                np.testing.assert_array_equal(cell, want, strict=True)
        np.testing.assert_array_equal(cells(block.slice(2, 1))[0], values[2], strict=True)


def test_another_librarys_tensors_are_arrays():
    class Tensor:
        __dlpack__ = None

        def __array__(self, dtype=None, copy=None):
            return np.ones((2, 3))

    assert exporter("numpy")(to_block({"x": Tensor()}))["x"].shape == (2, 3)
    for block in both_ways([Tensor()]):
        assert exporter("numpy")(block)["x"].shape == (1, 2, 3)


def test_rows_may_have_different_keys():
    block = block_of_rows([{"a": 1}, {"b": "x"}, {}, {"b": "y", "a": 2}])
    assert pa.table(block).to_pydict() == {"a": [1, None, None, 2], "b": [None, "x", None, "y"]}


def test_rows_without_columns_are_counted():
    assert list(rows_of(block_of_rows([{}, {}]))) == [{}, {}]
    assert to_block(pd.DataFrame(index=range(3))).num_rows == 3
    assert block_of_rows([]).num_rows == to_block({}).num_rows == 0


def test_rows_of_a_long_batch_come_in_order():
    assert cells(to_block({"x": np.arange(200_001)})) == list(range(200_001))


@pytest.mark.parametrize(
    ("values", "want"),
    [
        (np.array([1, np.nan]), pa.array([1.0, None])),
        (np.array([np.nan, np.inf], "f4"), pa.array([None, np.inf], pa.float32())),
        (np.array([np.nan]), pa.nulls(1, pa.float64())),
        (np.array([1, np.nan], object), pa.array([1, None])),
        (pd.arrays.SparseArray([1, np.nan]), pa.array([1.0, None])),
    ],
)
def test_nan_in_a_frame_is_null(values, want):
    assert pa.table(to_block(pd.DataFrame({"x": values}))).equals(pa.table({"x": want}))


def test_nan_in_a_dict_or_a_tensor_stays_nan():
    assert np.isnan(cells(to_block({"x": np.array([np.nan])}))).all()
    frame = exporter("pandas")(to_block({"x": np.full((2, 2), np.nan)}))
    assert pa.table(to_block(frame))["x"].chunk(0).storage.values.null_count == 0


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (None, ["0", "1"]),
        (["a", 0.5], ["a", "0.5"]),
        ([b"a", True], ["a", "True"]),
        (pd.MultiIndex.from_product([["a"], ["min", "max"]]), ["('a', 'min')", "('a', 'max')"]),
    ],
)
def test_labels_of_a_frame_become_strings(labels, names):
    got = pa.table(to_block(pd.DataFrame(np.array([[1, 2]]), columns=labels)))
    assert got.to_pydict() == dict(zip(names, [[1], [2]], strict=True))


def test_index_is_not_data():
    frame = pd.DataFrame({"a": [1, 2, 3]}, index=pd.Index([9, 4, 4], name="key"))
    pd.testing.assert_frame_equal(exporter("pandas")(to_block(frame)), frame.reset_index(drop=True))


@pytest.mark.filterwarnings("error")
def test_wide_frame_keeps_its_order_and_takes_new_columns_quietly():
    dtypes = ["f4", "i8", "f8"]
    want = pd.DataFrame({f"c{n}": np.arange(n, n + 3).astype(dtypes[n % 3]) for n in range(300)})
    got = exporter("pandas")(to_block(want))
    pd.testing.assert_frame_equal(got, want)
    got["new"] = 1


def test_frames_of_one_stream_share_nothing():
    export, block = exporter("pandas"), to_block({"a": np.arange(2)})
    first = export(block)
    first.columns.name = first.index.name = "renamed"
    first.loc[0, "a"] = 9
    pd.testing.assert_frame_equal(export(block), pd.DataFrame({"a": [0, 1]}))
    assert list(export(to_block({"b": [1]}))) == ["b"]


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (None, TypeError, "dict of columns.*not None"),
        (np.zeros(2), TypeError, "ndarray.*column name"),
        (pd.Series([1]), TypeError, "Series"),
        ({"a": [1], "b": [1, 2]}, ValueError, '"a" has length 1 and "b" has length 2'),
        ({"a": 1}, TypeError, '"a" must be an array.*int'),
        ({"a": "text"}, TypeError, '"a" must be an array.*str'),
        ({"a": np.array(1)}, TypeError, '"a" must be an array.*scalar'),
        ({"a": {"b": [1]}}, TypeError, '"a" must be an array.*dict'),
        ({0: [1]}, TypeError, "names must be strings, but 0"),
        (pd.DataFrame([[1, 2]], columns=[0, "0"]), ValueError, '2 columns are named "0"'),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, '2 columns are named "a"'),
        (pa.table([[1], [2]], names=["a", "a"]), ValueError, '2 columns are named "a"'),
        ({"a": [threading.Lock()]}, TypeError, '"a" holds a value of type lock'),
    ],
)
def test_what_is_not_a_batch_is_named(value, error, message):
    with pytest.raises(error, match=message):
        to_block(value)


def test_numpy_format_and_rows_do_not_import_pandas():
    program = """
import sys, numpy as np
from headrace.data._formats import exporter, to_block
from headrace.data._chain import Chain
from headrace.data._udf import Udf

block = to_block({"id": np.arange(4), "n": [1, None, 2, 3], "s": list("abcd"), "t": np.eye(4)})
chain = Chain([
    Udf("map_batches", "A", lambda batch: {**batch, "even": batch["id"] % 2 == 0}),
    Udf("filter", "B", lambda row: row["even"]),
    Udf("map", "C", lambda row: {**row, "id": row["id"] + 0.5}),
], 1 << 20)
assert [exporter("numpy")(out)["id"].tolist() for out in chain.run(block)] == [[0.5, 2.5]]
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
