"""Every Arrow type, through every format: what a UDF passes on comes back exactly."""

import copy
import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace._native import core
from headrace.data._chain import Chain
from headrace.data._formats import exporter, rows_of
from headrace.data._udf import Udf

NAN = float("nan")
TEXT = ["a", "é\0b", None, "", "a"]
BYTES = [b"a\0", b"\0\0", None, b"zz", b"a\0"]
LISTS = [[1, 2], [3, 4], None, [], [5]]
TICKS = [1, 86_400_000_001, None, -5, 1]
DATES = [dt.date(2024, 2, 29), dt.date(1900, 1, 1), None, dt.date(9999, 12, 31), dt.date(1, 1, 1)]


def tensors(kind, rows, shape, **options):
    storage = pa.array(rows, pa.list_(kind, int(np.prod(shape))))
    return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(kind, shape, **options), storage)


SIX = [list(range(row, row + 6)) for row in range(5)]
COLUMNS = {
    "int8": pa.array([1, 2, None, -128, 5], pa.int8()),
    "int64": pa.array([1, 2**53 + 1, None, -(2**63), 2**62 + 1]),
    "uint64": pa.array([1, 2**64 - 1, None, 0, 7], pa.uint64()),
    "float16": pa.array(np.arange(5, dtype=np.float16), mask=np.arange(5) == 2),
    "float32": pa.array([0.1, -0.0, None, float("inf"), 2], pa.float32()),
    "bool": pa.array([True, False, None, True, True]),
    "null": pa.nulls(5),
    "string": pa.array(TEXT),
    "large_string": pa.array(TEXT, pa.large_string()),
    "string_view": pa.array(TEXT, pa.string_view()),
    "binary": pa.array(BYTES),
    "large_binary": pa.array(BYTES, pa.large_binary()),
    "fixed_binary": pa.array(BYTES, pa.binary(2)),
    "timestamp": pa.array(TICKS, pa.timestamp("ns")),
    "zoned": pa.array(TICKS, pa.timestamp("ms", "Europe/Paris")),
    "offset": pa.array(TICKS, pa.timestamp("ns", "+05:30")),
    "zero_offset": pa.array(TICKS, pa.timestamp("us", "+00:00")),
    "duration": pa.array(TICKS, pa.duration("s")),
    "date32": pa.array(DATES),
    "date64": pa.array(DATES, pa.date64()),
    "time32": pa.array([1, 2, None, 3, 4], pa.time32("s")),
    "time64": pa.array([1, 2001, None, 3000, 4], pa.time64("ns")),
    "interval": pa.array(
        [(1, 2, 3), (0, 0, 0), None] + [(4, 5, 6)] * 2, pa.month_day_nano_interval()
    ),
    "decimal": pa.array([Decimal("0.10"), Decimal(1), None, Decimal(0), 3], pa.decimal128(20, 2)),
    "dictionary": pa.array(TEXT).dictionary_encode(),
    "ordered": pa.DictionaryArray.from_arrays(
        pa.array([2, 0, None, 0, 2], pa.int8()), ["low", "mid", "high"], ordered=True
    ),
    "dictionary_of_ints": pa.array([7, 2**53 + 1, None, 7, 9]).dictionary_encode(),
    "null_category": pa.DictionaryArray.from_arrays([0, 1, 0, 1, 0], ["a", None]),
    "list": pa.array(LISTS, pa.list_(pa.field("element", pa.int32()))),
    "large_list": pa.array(LISTS, pa.large_list(pa.float32())),
    "list_view": pa.array(LISTS, pa.list_view(pa.int16())),
    "fixed_list": pa.array([[1, 2], [3, 4], None, [5, 6], [7, 8]], pa.list_(pa.int8(), 2)),
    "list_with_nulls": pa.array([[1, None], [2**53 + 1], None, [], [None]]),
    "list_of_lists": pa.array([[["a"], []], [None], None, [], [["b", None]]]),
    "struct": pa.array(
        [{"n": 1, "v": [0.5]}, {"n": None, "v": None}, None, {"n": 3, "v": []}, {"n": 4}],
        pa.struct([("n", pa.int16()), ("v", pa.list_(pa.float32()))]),
    ),
    "map": pa.array([{"a": 1}, {}, None, {"b": None, "c": 2}, {}], pa.map_(pa.string(), pa.int8())),
    "union": pa.UnionArray.from_sparse(
        pa.array([0, 1, 0, 1, 0], pa.int8()), [pa.array(range(5)), pa.array(TEXT)]
    ),
    "uuid": pa.array([uuid.UUID(int=n).bytes if n != 2 else None for n in range(5)], pa.uuid()),
    "tensor": tensors(pa.uint8(), SIX, [2, 3]),
    "bool_tensor": tensors(pa.bool_(), [[bool(n % 3) for n in row] for row in SIX], [2, 3]),
    "empty_tensor": tensors(pa.float32(), [[]] * 5, [0, 3]),
    "permuted_tensor": tensors(pa.int8(), SIX, [2, 3], permutation=[1, 0]),
    "nullable_tensor": tensors(pa.int8(), [*SIX[:2], None, *SIX[3:]], [2, 3]),
}
each_type = pytest.mark.parametrize("name", COLUMNS)


def run(table, fn, kind="map_batches", **options):
    chain = Chain([Udf(kind, "Stage", fn, **options)], 1 << 20)
    return pa.concat_tables(pa.table(block) for block in chain.run(core.Batch.from_arrow(table)))


def check(got, want):
    got.validate(full=True)
    assert got.type == want.type
    if pa.types.is_dictionary(want.type):
        assert got.to_pylist() == want.to_pylist()
    else:
        assert got.equals(want if isinstance(want, pa.ChunkedArray) else pa.chunked_array([want]))


def layouts(values):
    """Whole, without nulls, only a null, at an offset, and in pieces."""
    pieces = pa.chunked_array([values[:2], values[2:2], values[2:]])
    return [values, values[:2], values[2:3], values[1:], pieces]


@each_type
@pytest.mark.parametrize("batch_format", ["numpy", "pandas", "pyarrow"])
def test_identity_keeps_type_nulls_and_values(name, batch_format):
    for values in layouts(COLUMNS[name]):
        check(run(pa.table({"x": values}), lambda b: b, batch_format=batch_format)["x"], values)


@each_type
def test_map_keeps_what_it_passes_on(name):
    for values in layouts(COLUMNS[name]):
        check(run(pa.table({"x": values}), lambda row: {**row, "y": 1}, "map")["x"], values)


@each_type
def test_flat_map_keeps_what_it_repeats(name):
    values = COLUMNS[name]
    want = pa.chunked_array([values[row : row + 1] for row in range(5) for _ in range(2)])
    check(run(pa.table({"x": values}), lambda row: [row, row], "flat_map")["x"], want)


@each_type
def test_filter_keeps_exact_types(name):
    values = COLUMNS[name]
    got = run(pa.table({"x": values, "id": range(5)}), lambda row: row["id"] != 3, "filter")
    check(got["x"], pa.chunked_array([values[:3], values[4:]]))


@each_type
def test_renamed_column_keeps_its_type(name):
    table = pa.table({"x": COLUMNS[name]})
    check(run(table, lambda batch: {"y": batch["x"]})["y"], table["x"])
    check(run(table, lambda row: {"y": row["x"]}, "map")["y"], table["x"])
    if name not in ("large_string", "string_view", "zero_offset", "ordered"):
        got = run(table, lambda frame: frame.rename(columns={"x": "y"}), batch_format="pandas")
        check(got["y"], table["x"])


@pytest.mark.parametrize("name", sorted(set(COLUMNS) - {"permuted_tensor"}))
@pytest.mark.parametrize(
    ("batch_format", "select"),
    [
        ("numpy", lambda batch: {"x": batch["x"][[4, 2, 1]]}),
        ("pandas", lambda frame: frame.iloc[[4, 2, 1]]),
        ("pandas", lambda frame: frame.iloc[[4, 2, 1]].reset_index(drop=True)),
    ],
)
def test_selected_rows_keep_their_type(name, batch_format, select):
    values = COLUMNS[name]
    want = pa.chunked_array([values[row : row + 1] for row in (4, 2, 1)])
    check(run(pa.table({"x": values}), select, batch_format=batch_format)["x"], want)


@each_type
def test_empty_batch_converts_in_every_format(name):
    for values in (COLUMNS[name][:0], pa.chunked_array([], COLUMNS[name].type)):
        batch = core.Batch.from_arrow(pa.table({"x": values}))
        assert len(exporter("numpy")(batch)["x"]) == 0
        assert exporter("pandas")(batch).shape == (0, 1)
        assert exporter("pyarrow")(batch).schema == pa.schema({"x": values.type})
        assert list(rows_of(batch)) == []


@each_type
def test_arrays_and_frames_can_be_edited_without_touching_the_batch(name):
    for values in layouts(COLUMNS[name]):
        batch = core.Batch.from_arrow(pa.table({"x": values}))
        before = pa.table(batch)["x"].to_string()
        array = exporter("numpy")(batch)["x"]
        array[0] = array[-1]
        frame = exporter("pandas")(batch)
        frame.iloc[:1] = frame.iloc[-1:]
        assert pa.table(batch)["x"].to_string() == before


@pytest.mark.parametrize(
    "name", ["int8", "int64", "float32", "bool", "string", "binary", "zoned", "date32", "decimal"]
)
def test_numpy_format_is_that_of_pyarrow(name):
    for values in layouts(COLUMNS[name]):
        got = exporter("numpy")(core.Batch.from_arrow(pa.table({"x": values})))["x"]
        np.testing.assert_array_equal(got, values.to_numpy(zero_copy_only=False), strict=True)


def test_pandas_format_is_that_of_pyarrow():
    names = ["int8", "bool", "string", "binary", "timestamp", "zoned", "duration", "date32"]
    table = pa.table({name: COLUMNS[name] for name in [*names, "decimal", "ordered", "list"]})
    for part in (table, table[:2]):
        got = exporter("pandas")(core.Batch.from_arrow(part))
        pd.testing.assert_frame_equal(got, part.to_pandas())


def test_rows_are_those_of_pyarrow():
    table = pa.table({name: values for name, values in COLUMNS.items() if "tensor" not in name})
    assert list(rows_of(core.Batch.from_arrow(table))) == table.to_pylist()


def test_permuted_tensor_is_shown_in_its_logical_order():
    values = COLUMNS["permuted_tensor"]
    got = exporter("numpy")(core.Batch.from_arrow(pa.table({"x": values})))["x"]
    np.testing.assert_array_equal(got, values.to_numpy_ndarray(), strict=True)


def test_times_beyond_pythons_last_year_are_numpys():
    far = pa.array([2**40, None], pa.timestamp("s"))
    table = pa.table({"x": pa.StructArray.from_arrays([far], ["t"])})
    got = [row["x"]["t"] for row in rows_of(core.Batch.from_arrow(table))]
    assert got == [np.datetime64(2**40, "s"), None]
    assert run(table, lambda batch: batch) == run(table, lambda row: row, "map") == table


def test_null_and_nan_stay_apart():
    table = pa.table({"x": [NAN, None, 1.0]})
    for batch_format in ("numpy", "pandas"):
        got = run(table, lambda batch: batch, batch_format=batch_format)["x"]
        assert got.is_null().to_pylist() == [False, True, False]


def test_integers_that_share_a_float_follow_the_frames_index():
    table = pa.table({"x": [2**60 + 1, 2**60 + 2, None]})
    got = run(table, lambda frame: frame.iloc[[1, 0, 2]], batch_format="pandas")
    assert got["x"].to_pylist() == [2**60 + 2, 2**60 + 1, None]


def test_integers_that_share_a_float_are_not_guessed():
    table = pa.table({"x": [2**60 + 1, 2**60 + 2, None]})
    assert run(table, lambda batch: {"x": batch["x"][1:]})["x"].type == pa.float64()


def test_columns_that_look_alike_are_not_confused():
    table = pa.table({"a": [2**60 + 1, None], "b": [2**60 + 2, None]})
    got = run(table, lambda batch: {"a": batch["b"], "b": batch["a"]})
    assert got.to_pydict() == {"a": [2**60 + 2, None], "b": [2**60 + 1, None]}


GAPPED = pa.table({"i": pa.array([1, None, 4], pa.int32())})


@pytest.mark.parametrize(
    ("batch_format", "name", "cast"),
    [
        ("numpy", "i", lambda batch: {"i": batch["i"].astype(np.float64)}),
        ("numpy", "i", lambda batch: {"i": batch["i"][[0, 1, 2]].astype(float)}),
        ("numpy", "f", lambda batch: {"f": batch["i"].astype(float)}),
        ("numpy", "f", lambda batch: {**batch, "f": batch["i"].astype(float)}),
        ("pandas", "f", lambda frame: frame.assign(f=frame["i"].astype(float))),
        ("pandas", "f", lambda frame: frame.assign(f=frame["i"] / 1)),
    ],
)
def test_integers_cast_to_floats_are_floats_with_or_without_a_null(batch_format, name, cast):
    for values in ([1, None, 4], [1, 2, 4]):
        table = pa.table({"i": pa.array(values, pa.int32())})
        got = run(table, cast, batch_format=batch_format)
        check(got[name], pa.array(values, pa.float64()))
        if len(got.columns) > 1:
            check(got["i"], table["i"])


@pytest.mark.parametrize("batch_format", ["numpy", "pandas"])
def test_whole_results_of_a_division_stay_floats(batch_format):
    got = run(GAPPED, lambda batch: {"i": batch["i"] / 0.5}, batch_format=batch_format)
    check(got["i"], pa.array([2.0, None, 8.0]))


@pytest.mark.parametrize(
    ("select", "rows"),
    [
        (np.copy, [0, 1, 2]),
        (copy.deepcopy, [0, 1, 2]),
        (lambda values: values[np.ones(3, bool)], [0, 1, 2]),
        (lambda values: np.repeat(values, 2), [0, 0, 1, 1, 2, 2]),
        (lambda values: np.tile(values, 2), [0, 1, 2] * 2),
        (lambda values: np.delete(values, 0), [1, 2]),
        (pd.Series, [0, 1, 2]),
    ],
)
def test_copy_of_integers_with_a_null_is_not_a_cast(select, rows):
    check(run(GAPPED, lambda batch: {"i": select(batch["i"])})["i"], GAPPED["i"].take(rows))


def test_large_integers_that_a_udf_joins_are_not_rounded():
    table = pa.table({"x": [2**60 + 1, None]})
    got = run(table, lambda batch: {"x": np.concatenate([batch["x"]] * 2)})
    check(got["x"], table["x"].take([0, 1, 0, 1]))


def test_integers_with_a_null_pass_through_a_frame_that_a_udf_makes():
    assert run(GAPPED, lambda batch: pd.DataFrame(batch)) == GAPPED


def test_frame_may_give_one_column_the_name_of_another():
    table = GAPPED.append_column("j", pa.array([None, 2, 3], pa.int8()))
    got = run(table, lambda f: f.rename(columns={"i": "j", "j": "k"}), batch_format="pandas")
    assert got == table.rename_columns(["j", "k"])


@pytest.mark.parametrize(
    ("value", "kind", "dtype"),
    [
        (2**60 + 1, pa.int64(), "Int64"),
        (-(2**53) - 1, pa.int64(), "Int64"),
        (2**64 - 1, pa.uint64(), "UInt64"),
        (2**53, pa.int64(), "float64"),
    ],
)
def test_pandas_never_shows_a_rounded_integer(value, kind, dtype):
    table = pa.table({"x": pa.chunked_array([[7, value], [None]], kind)})[1:]
    got = exporter("pandas")(core.Batch.from_arrow(table))
    pd.testing.assert_frame_equal(got, pd.DataFrame({"x": pd.Series([value, None], dtype=dtype)}))


def test_pandas_never_shows_a_rounded_category():
    table = pa.table({"x": pa.DictionaryArray.from_arrays([0, 1], [2**60 + 1, None])})
    assert exporter("pandas")(core.Batch.from_arrow(table))["x"][0] == 2**60 + 1
    check(run(table, lambda frame: frame, batch_format="pandas")["x"], table["x"])


def test_pandas_computes_exactly_on_large_integers():
    got = run(pa.table({"x": [2**60 + 1, None]}), lambda frame: frame + 1, batch_format="pandas")
    check(got["x"], pa.array([2**60 + 2, None]))


@pytest.mark.parametrize(
    ("values", "edit", "want"),
    [
        ([1.5, None], lambda frame: frame * 2, pa.array([3.0, None])),
        ([1.5, None], lambda frame: {"x": frame["x"] * 2}, pa.array([3.0, None])),
        ([1.5, None], lambda frame: frame.astype("f4"), pa.array([1.5, None], pa.float32())),
        (["1.5", None], lambda frame: frame.astype(float), pa.array([1.5, None])),
        ([2**60, None], lambda frame: frame.astype(float), pa.array([2.0**60, None])),
    ],
)
def test_nulls_stay_null_when_pandas_computes_floats(values, edit, want):
    check(run(pa.table({"x": values}), edit, batch_format="pandas")["x"], want)


def test_nan_in_a_column_without_nulls_stays_nan():
    table = pa.table({"x": [NAN, 1.0], "other": [None, 1.0]})
    for udf in (lambda frame: frame, lambda frame: frame * 2):
        assert run(table, udf, batch_format="pandas")["x"].is_nan().to_pylist() == [True, False]


def set_first(value):
    def edit(batch):
        batch["x"][0] = value
        return batch

    return edit


def set_inside(key, value):
    def edit(batch):
        batch["x"][0][key] = value
        return batch

    return edit


@pytest.mark.parametrize(
    ("name", "edit", "first"),
    [
        ("int8", set_first(9), 9),
        ("bool", set_first(None), None),
        ("large_string", set_first("new"), "new"),
        ("dictionary", set_first("new"), "new"),
        ("decimal", set_first(Decimal("7.5")), Decimal("7.50")),
        ("zoned", set_first(np.datetime64(0, "ms")), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)),
        ("date64", set_first(np.datetime64("2000-01-01")), dt.date(2000, 1, 1)),
        ("list", set_inside(1, 9), [1, 9]),
        ("list", set_first(np.array([7])), [7]),
        ("fixed_list", set_inside(1, 9), [1, 9]),
        ("struct", set_inside("n", 9), {"n": 9, "v": [0.5]}),
        ("map", set_inside(0, ("z", 9)), [("z", 9)]),
    ],
)
def test_edit_in_place_is_kept_and_so_is_the_type(name, edit, first):
    values = COLUMNS[name]
    got = run(pa.table({"x": values}), edit)["x"]
    assert got.type == values.type
    assert got.to_pylist() == [first, *values.to_pylist()[1:]]


def test_edit_deep_inside_a_row_is_kept():
    def edit(row):
        if row["x"] and row["x"]["v"]:
            row["x"]["v"].append(2.0)
        return row

    got = run(pa.table({"x": COLUMNS["struct"]}), edit, "map")["x"]
    assert got.type == COLUMNS["struct"].type
    assert got[0].as_py() == {"n": 1, "v": [0.5, 2.0]}


@pytest.mark.parametrize(
    ("name", "edit", "first"),
    [
        ("int8", set_first(1000), 1000),
        ("int8", set_first(0.5), 0.5),
        ("decimal", set_first(Decimal("0.125")), Decimal("0.125")),
        ("struct", set_inside("n", 2**40), {"n": 2**40, "v": [0.5]}),
        ("struct", set_inside("v", [0.1]), {"n": 1, "v": [0.1]}),
        ("struct", set_inside("extra", 1), {"n": 1, "v": [0.5], "extra": 1}),
    ],
)
def test_edit_that_the_old_type_cannot_hold_widens_it(name, edit, first):
    assert run(pa.table({"x": COLUMNS[name]}), edit)["x"][0].as_py() == first


def test_type_that_a_udf_asks_for_is_not_undone():
    def convert(frame):
        return pd.DataFrame(
            {
                "zoned": frame["zoned"].dt.tz_localize(None),
                "ordered": frame["ordered"].astype(object),
            }
        )

    table = pa.table({name: COLUMNS[name] for name in ("zoned", "ordered")})
    assert run(table, convert, batch_format="pandas").schema.types == [
        pa.timestamp("ms"),
        pa.string(),
    ]


def test_list_column_that_a_udf_turns_into_arrays_becomes_a_tensor():
    table = pa.table({"x": [[1.0, 2.0], [3.0, 4.0]]})
    for got in (
        run(table, lambda row: {"x": np.array(row["x"])}, "map"),
        run(table, lambda batch: {"x": [cell / 2 for cell in batch["x"]]}),
    ):
        assert got["x"].type == pa.fixed_shape_tensor(pa.float64(), [2])


def test_new_column_is_not_taken_for_one_that_is_all_null():
    table = pa.table({"text": pa.nulls(1, pa.string()), "count": pa.nulls(1, pa.int8())})
    got = run(table, lambda _: {"none": [None], "nan": np.array([NAN])})
    assert got.schema.types == [pa.null(), pa.float64()]


def test_text_column_that_a_udf_blanks_stays_text():
    def blank(frame):
        return frame.assign(x=pd.Series([NAN] * len(frame), dtype=object))

    check(run(pa.table({"x": TEXT}), blank, batch_format="pandas")["x"], pa.nulls(5, pa.string()))


VALUES = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float64(): st.floats(allow_nan=False),
    pa.string(): st.text(max_size=3),
    pa.list_(pa.int32()): st.lists(st.none() | st.integers(-9, 9), max_size=3),
    pa.struct([("a", pa.list_(pa.string()))]): st.fixed_dictionaries(
        {"a": st.none() | st.lists(st.text(max_size=2), max_size=2)}
    ),
}


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.data())
def test_any_selection_of_a_frames_rows_is_arrows_take(data):
    kind = data.draw(st.sampled_from(list(VALUES)))
    values = pa.array(data.draw(st.lists(st.none() | VALUES[kind], min_size=2, max_size=20)), kind)
    values = values[data.draw(st.integers(0, len(values) - 1)) :]
    rows = data.draw(st.lists(st.integers(0, len(values) - 1), min_size=1, max_size=20))
    got = run(pa.table({"x": values}), lambda frame: frame.iloc[rows], batch_format="pandas")
    check(got["x"], values.take(rows))
