"""`local_shuffle_buffer_size` and `local_shuffle_seed`."""

import datetime
import decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pipelines import MIB, eventually, heavy, id_blocks, ids, ids_in_threads, is_intact, memory

import headrace

pytestmark = pytest.mark.usefixtures("job")


def shuffled(source, buffer=100, seed=1, batch_size=10, **options):
    return ids(
        source,
        batch_size=batch_size,
        local_shuffle_buffer_size=buffer,
        local_shuffle_seed=seed,
        **options,
    )


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    sizes=st.lists(st.integers(0, 300), min_size=1, max_size=8),
    buffer=st.integers(1, 2000),
    batch_size=st.integers(1, 400),
)
def test_each_row_comes_once_in_full_batches_wherever_the_blocks_end(sizes, buffer, batch_size):
    options = {"local_shuffle_buffer_size": buffer, "local_shuffle_seed": 3}
    batches = list(id_blocks(*sizes).iter_batches(batch_size=batch_size, **options))
    order = [i for batch in batches for i in batch["id"].tolist()]
    assert sorted(order) == list(range(sum(sizes)))
    assert all(len(batch["id"]) == batch_size for batch in batches[:-1])
    assert all(row < place + max(buffer, batch_size) for place, row in enumerate(order))
    assert order == ids(id_blocks(sum(sizes)), batch_size=batch_size, **options)


def test_a_seed_repeats_its_order_and_no_seed_does_not():
    rows = headrace.data.range(1000)
    assert shuffled(rows) == shuffled(rows) != shuffled(rows, seed=2)
    assert shuffled(rows, seed=0) == shuffled(rows, seed=0)
    epochs = rows.iter_batches(batch_size=1000, local_shuffle_buffer_size=100)
    assert next(iter(epochs))["id"].tolist() != next(iter(epochs))["id"].tolist()


def test_a_buffer_of_all_the_rows_makes_every_order_equally_likely():
    rows = headrace.data.range(3).materialize()
    orders = [tuple(shuffled(rows, buffer=3, seed=seed, batch_size=1)) for seed in range(600)]
    counts = [orders.count(order) for order in set(orders)]
    assert len(counts) == 6 and min(counts) > 70


def test_rows_stay_for_as_long_as_uniform_draws_imply():
    order = np.array(shuffled(headrace.data.range(200_000), buffer=1000, batch_size=64))
    draws_survived = (np.arange(len(order)) - (order - 999))[5000:-5000]
    assert draws_survived.mean() == pytest.approx(1000, rel=0.03)
    assert draws_survived.std() == pytest.approx(1000, rel=0.03)


def test_every_type_keeps_its_values_beside_its_row():
    numbers = range(500)

    def column(make, kind=None):
        return pa.array([None if i % 7 == 3 and i > 250 else make(i) for i in numbers], kind)

    table = pa.table(
        {
            "id": numbers,
            "short": column(lambda i: i, pa.int16()),
            "flag": column(lambda i: i % 3 == 0),
            "text": column(lambda i: "é" * (i % 5)),
            "blob": column(lambda i: bytes([i % 256]) * (i % 4), pa.large_binary()),
            "view": column(lambda i: f"a text that is not inline {i}", pa.string_view()),
            "money": column(decimal.Decimal, pa.decimal128(9, 2)),
            "day": column(lambda i: datetime.date(2000, 1, 1) + datetime.timedelta(i)),
            "tokens": column(lambda i: list(range(i % 4))),
            "record": column(lambda i: {"a": i, "b": [str(i)]}),
            "pairs": column(lambda i: [("k", i)], pa.map_(pa.string(), pa.int64())),
            "kind": pa.DictionaryArray.from_arrays(
                column(lambda i: i % 2, pa.int8()), ["z", "y", "unused"], ordered=True
            ),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(
                np.arange(3000).reshape(-1, 2, 3)
            ),
            "nothing": pa.nulls(500),
        }
    )
    blocks = headrace.data.from_blocks([table.slice(first, 50) for first in range(0, 500, 50)])
    options = {"batch_size": 32, "local_shuffle_buffer_size": 120, "batch_format": "pyarrow"}
    rows = table.to_pylist()
    for batch in blocks.iter_batches(**options):
        assert batch.schema == table.schema
        assert batch.to_pylist() == [rows[i] for i in batch["id"].to_pylist()]
        assert batch["kind"].chunk(0).dictionary.to_pylist() == ["z", "y", "unused"]


def test_a_schema_may_widen_inside_the_buffer():
    early = pa.table({"id": range(50), "x": range(50)})
    late = pa.table({"id": range(50, 100), "x": np.arange(50, 100) + 0.5, "new": ["a"] * 50})
    dataset = headrace.data.range(2, override_num_blocks=2).map_batches(
        lambda batch: [early, late][batch["id"][0]]
    )
    [batch] = dataset.iter_batches(batch_size=100, local_shuffle_buffer_size=100)
    assert batch["x"].tolist() == [i + 0.5 * (i >= 50) for i in batch["id"]]
    assert batch["new"].tolist() == ["a" if i >= 50 else None for i in batch["id"]]


def test_each_shard_of_a_split_shuffles_its_own_rows():
    plain = ids_in_threads(headrace.data.range(1000).streaming_split(2, equal=True))
    shards = headrace.data.range(1000).streaming_split(2, equal=True)
    mixed = ids_in_threads(shards, batch_size=32, local_shuffle_buffer_size=100)
    assert list(map(sorted, mixed)) == plain != mixed


def test_drop_last_drops_only_the_short_batch():
    assert len(set(shuffled(headrace.data.range(105), drop_last=True))) == 100


def test_the_buffer_is_on_the_budget_and_old_blocks_are_freed():
    charged = held = rows = 0
    for batch in heavy(400, 4).iter_batches(batch_size=2, local_shuffle_buffer_size=20):
        assert is_intact(batch)
        rows += len(batch["id"])
        charged, held = max(charged, memory().cached), max(held, memory().arena_in_use)
    assert rows == 400 and charged >= 20 * MIB and held < 110 * MIB
    del batch
    assert eventually(lambda: memory().in_use == 0)


def test_a_buffer_beyond_the_budget_still_fills():
    assert sorted(shuffled(heavy(200, 4), buffer=180, batch_size=8)) == list(range(200))


def test_a_functions_error_is_not_hidden_by_the_buffer():
    def fail_late(batch):
        if 900 in batch["id"]:
            raise KeyError("planted")
        return batch

    with pytest.raises(KeyError, match="planted"):
        shuffled(headrace.data.range(1000).map_batches(fail_late))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": None}, "needs a batch_size"),
        ({"buffer": -1}, "local_shuffle_buffer_size must be at least 1"),
        ({"seed": -1}, "local_shuffle_seed must be at least 0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        shuffled(headrace.data.range(10), **options)


def test_a_buffer_of_no_rows_holds_one_batch():
    source = headrace.data.range(100)
    assert shuffled(source, buffer=0) == shuffled(source, buffer=10) != list(range(100))


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.dictionary_encode(),
        lambda text: text.cast(pa.string_view()),
        lambda text: pa.StructArray.from_arrays([text.cast(pa.string_view())], ["inner"]),
        lambda text: pa.ListViewArray.from_arrays(range(len(text)), [1] * len(text), text),
    ],
    ids=["dictionary", "string view", "nested view", "list view"],
)
def test_batches_do_not_drag_along_the_values_of_earlier_rows(encode):
    def block(first):
        numbers = range(first, first + 200)
        return pa.table({"id": numbers, "x": encode(pa.array([f"{n:050}" for n in numbers]))})

    blocks = [block(first) for first in range(0, 20_000, 200)]
    batches = list(
        headrace.data.from_blocks(blocks).iter_batches(
            batch_size=100, batch_format="pyarrow", local_shuffle_buffer_size=400
        )
    )
    assert max(batch.get_total_buffer_size() for batch in batches) < 10 * blocks[0].nbytes
    got = sorted((row for batch in batches for row in batch.to_pylist()), key=lambda r: r["id"])
    assert got == [row for each in blocks for row in each.to_pylist()]


def test_categories_that_all_blocks_share_stay_whole():
    names = pa.array([f"name {n}" for n in range(1000)])
    blocks = [pa.table({"x": pa.DictionaryArray.from_arrays([n] * 50, names)}) for n in range(20)]
    options = {"batch_size": 10, "batch_format": "pyarrow", "local_shuffle_buffer_size": 120}
    for batch in headrace.data.from_blocks(blocks).iter_batches(**options):
        assert batch["x"].chunk(0).dictionary.equals(names)


def test_a_buffer_beyond_half_the_budget_warns_once(caplog):
    assert sorted(shuffled(heavy(120, 4), buffer=100)) == list(range(120))
    assert caplog.text.count("outgrown half the memory budget") == 1
