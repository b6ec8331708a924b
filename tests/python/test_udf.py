"""The chain of fused UDFs: its results, its laziness, whose memory it edits, and its errors."""

import itertools
import pickle
import traceback
import weakref
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from headrace._native import core
from headrace.data._chain import Chain, StageError
from headrace.data._formats import rows_of, to_block
from headrace.data._udf import Udf
from headrace.runtime import _job
from headrace.runtime._objects import ObjectRef

KINDS = ["map_batches", "map", "flat_map", "filter"]


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setattr(_job, "secret", lambda: "ours")
    monkeypatch.setattr(_job, "is_secret", lambda mark: mark == "ours")


class Writable:
    """A batch as the engine hands it out when nothing will read it again."""

    writable = True

    def __init__(self, batch):
        self._batch = batch

    def __getattr__(self, name):
        return getattr(self._batch, name)


def batches(fn, batch_format="numpy", **options):
    return Udf("map_batches", "Batches", fn, batch_format, **options)


def ids(count=4):
    return to_block({"id": np.arange(count)})


def run(batch, *udfs, block_bytes=1 << 20):
    """Copies each block before it asks for the next, as the engine does."""
    chain = Chain(udfs, block_bytes)
    return [pickle.loads(pickle.dumps(pa.table(block))) for block in chain.run(batch)]


def column(tables, name="id"):
    return [row[name] for table in tables for row in rows_of(core.Batch.from_arrow(table))]


def increment(batch):
    batch["id"] += 1
    return batch


def address(values):
    return np.asarray(values).__array_interface__["data"][0]


def test_stages_of_every_kind_and_format_compose():
    got = run(
        ids(),
        batches(lambda frame: frame * 10, "pandas"),
        Udf("filter", "Filter", lambda row: row["id"] != 10),
        Udf("flat_map", "FlatMap", lambda row: [row, {"id": row["id"] + 1}]),
        batches(lambda table: table.slice(1), "pyarrow"),
        Udf("map", "Map", lambda row: {"id": -row["id"]}),
        batches(increment),
    )
    assert column(got) == [0, -19, -20, -29, -30]


def test_class_is_constructed_once_with_its_arguments():
    made = []

    class Affine:
        def __init__(self, scale, *, shift):
            made.append((scale, shift))

        def __call__(self, batch, scale, *, shift):
            return {"id": batch["id"] * scale + shift}

    udf = batches(
        Affine,
        fn_constructor_args=(1,),
        fn_constructor_kwargs={"shift": 2},
        fn_args=(3,),
        fn_kwargs={"shift": 4},
    )
    chain = Chain([udf], 1 << 20)
    assert made == [(1, 2)]
    for _ in range(2):
        assert column(map(pa.table, chain.run(ids(2)))) == [4, 7]
    assert made == [(1, 2)]


def test_object_refs_among_arguments_reach_the_udf_as_they_are():
    reference, seen = ObjectRef(1, None, "value"), []

    class Model:
        def __init__(self, first, *, second):
            seen.extend([first, second])

        def __call__(self, batch, first, *, second):
            seen.extend([first, second])
            return batch

    args, kwargs = (reference,), {"second": reference}
    udf = batches(
        Model,
        fn_args=args,
        fn_kwargs=kwargs,
        fn_constructor_args=args,
        fn_constructor_kwargs=kwargs,
    )
    run(ids(), udf)
    assert [each is reference for each in seen] == [True] * 4


def test_frame_made_from_an_ndarray_has_numbered_columns():
    [got] = run(ids(2), batches(lambda _: pd.DataFrame(np.eye(2, dtype=int)), "pandas"))
    assert got.to_pydict() == {"0": [1, 0], "1": [0, 1]}


def test_each_batch_result_stays_one_block():
    def halves(batch):
        yield {"id": batch["id"][:700]}
        yield pd.DataFrame({"id": batch["id"][700:]})

    assert [len(table) for table in run(ids(1000), batches(halves), block_bytes=64)] == [700, 300]


def test_next_udf_gets_a_fresh_index():
    udfs = [lambda frame: frame[frame["id"] > 1], lambda frame: pd.DataFrame({"id": frame.index})]
    assert column(run(ids(), *(batches(udf, "pandas") for udf in udfs))) == [0, 1]


@pytest.mark.parametrize("batch_format", ["numpy", "pandas"])
def test_shared_input_is_handed_out_as_a_copy(batch_format):
    def edit(batch):
        if isinstance(batch, dict):
            batch["id"][0] = 9
        else:
            batch.loc[0, "id"] = 9
        return batch

    source = np.arange(2)
    assert column(run(to_block({"id": source}), batches(edit, batch_format))) == [9, 1]
    assert source.tolist() == [0, 1]


def test_zero_copy_batch_is_a_read_only_view():
    source, seen = np.arange(2), []
    run(
        to_block({"id": source}), batches(lambda b: seen.append(b["id"]) or b, zero_copy_batch=True)
    )
    assert np.shares_memory(seen[0], source)
    assert not seen[0].flags.writeable


@pytest.mark.parametrize("batch_format", ["numpy", "pandas"])
@pytest.mark.parametrize("first", [lambda b: b, lambda b: b * 2 if hasattr(b, "loc") else dict(b)])
def test_arrays_that_nobody_else_holds_pass_between_udfs_without_a_copy(batch_format, first):
    source, seen = np.ones((4, 3)), []

    def note(batch):
        values = batch["x"]
        seen.append(address(values if batch_format == "numpy" else values.array.to_ndarray()))
        return batch

    udfs = [note, lambda batch: note(first(batch)), note]
    run(Writable(to_block({"x": source})), *(batches(udf, batch_format) for udf in udfs))
    assert seen[0] == address(source)
    assert seen[1] == seen[2]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda kept: {"id": kept},
        lambda kept: {"id": kept[:]},
        lambda kept: {"id": np.frombuffer(kept, kept.dtype)},
        lambda kept: {"id": pa.array(kept)},
        lambda kept: pa.table({"id": kept}),
        lambda kept: pd.DataFrame({"id": kept}, copy=False),
    ],
)
def test_later_udf_cannot_edit_an_earlier_ones_own_array(wrap):
    kept = np.arange(4)
    assert column(run(ids(), batches(lambda _: wrap(kept)), batches(increment))) == [1, 2, 3, 4]
    assert kept.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "kept", [{"id": np.arange(2)}, pd.DataFrame({"id": [0, 1]}), {"id": np.arange(2)[:]}]
)
def test_later_udf_cannot_edit_an_earlier_ones_constant_batch(kept):
    for _ in range(2):
        assert column(run(ids(), batches(lambda _: kept), batches(increment))) == [1, 2]


def test_later_udf_cannot_edit_an_input_that_an_earlier_one_kept():
    seen = []
    keep = batches(lambda batch: seen.append(batch["id"][1:]) or batch)
    run(Writable(ids()), keep, batches(increment))
    assert seen[0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("alias", [lambda values: values, lambda values: values[:]])
def test_columns_that_share_memory_are_separated(alias):
    twice = batches(lambda batch: {"id": batch["id"], "other": alias(batch["id"])})
    assert column(run(Writable(ids(2)), twice, batches(increment)), "other") == [0, 1]


def test_generator_that_repeats_its_input_gives_the_same_rows_each_time():
    def repeat(batch):
        yield batch
        yield batch

    assert column(run(Writable(ids(2)), batches(repeat), batches(increment))) == [1, 2, 1, 2]


def test_later_udf_may_keep_what_an_earlier_one_reuses():
    def frames(batch):
        frame = np.empty(1, np.int64)
        for frame[0] in batch["id"]:
            yield {"id": frame}

    seen = []
    run(ids(), batches(frames), batches(lambda batch: seen.append(batch["id"]) or {}))
    assert np.concatenate(seen).tolist() == [0, 1, 2, 3]


def test_row_udf_may_reuse_its_dict_and_everything_in_it():
    def reuse(_):
        row = {"array": np.zeros(1), "list": [], "object": {0}}
        for step in range(3):
            row["id"] = row["array"][0] = step
            row["list"].append(step)
            row["object"].add(step)
            yield row

    got = run(ids(1), Udf("flat_map", "FlatMap", reuse))
    assert column(got) == [array[0] for array in column(got, "array")] == [0, 1, 2]
    assert column(got, "list") == [[0], [0, 1], [0, 1, 2]]
    assert column(got, "object") == [{0}, {0, 1}, {0, 1, 2}]


def test_edits_to_a_row_count_in_map_but_not_in_filter():
    def edit(row):
        row["x"] += 1
        return row

    source = np.zeros((2, 2))
    for kind, want in [("filter", 0), ("map", 1)]:
        for batch in (to_block({"x": source}), Writable(to_block({"x": source.copy()}))):
            assert np.all(np.stack(column(run(batch, Udf(kind, "Edit", edit)), "x")) == want)
    assert not source.any()


PASS_ON = [
    batches(lambda batch: batch),
    batches(lambda frame: frame, "pandas"),
    batches(lambda table: pa.table({"x": table["x"]}), "pyarrow"),
    Udf("map", "Map", lambda row: row),
    Udf("filter", "Filter", lambda row: True),
]


@pytest.mark.parametrize("udf", PASS_ON)
@pytest.mark.parametrize("cells", [[np.ones(2), np.ones(3), None], [1, [2], Fraction(1, 2), None]])
def test_ragged_and_pickled_columns_stay_so_in_a_block_of_one_row(udf, cells):
    block = to_block({"x": cells})
    for row, cell in enumerate(cells):
        [got] = run(block.slice(row, 1), udf)
        np.testing.assert_equal(column([got], "x"), [cell])
        if cell is not None:
            assert got.schema.equals(pa.schema(block), check_metadata=True)


def test_ragged_rows_resized_to_one_shape_become_a_fixed_tensor():
    block = to_block({"x": [np.ones(2), np.ones(3)]})
    [got] = run(block, Udf("map", "Map", lambda row: {"x": row["x"][:2]}))
    assert got["x"].type == pa.fixed_shape_tensor(pa.float64(), [2])


@pytest.mark.parametrize("own", [lambda batch: batch, Writable])
def test_edits_inside_ragged_and_pickled_cells_are_kept(own):
    def edit(batch):
        batch["x"][0] += 1
        batch["y"][0].add(9)
        return batch

    got = run(own(to_block({"x": [np.ones(1), np.ones(2)], "y": [{1}, {2}]})), batches(edit))
    assert [cell.tolist() for cell in column(got, "x")] == [[2], [1, 1]]
    assert column(got, "y") == [{1, 9}, {2}]


def test_bytes_that_replace_a_pickled_column_are_not_unpickled():
    data = pickle.dumps("from a file")
    replace = batches(lambda _: pa.table({"x": pa.array([data], pa.large_binary())}), "pyarrow")
    assert column(run(to_block({"x": [Fraction(1, 2)]}), replace), "x") == [data]


def test_new_integers_are_wide_even_if_they_equal_a_narrow_column():
    block = to_block({"narrow": np.zeros(2, np.int8)})
    [got] = run(block, Udf("map", "Map", lambda row: {**row, "flag": 0}))
    assert got.schema.types == [pa.int8(), pa.int64()]


def test_rows_that_expand_are_cut_before_the_rest_are_made():
    calls = []

    def expand(row):
        calls.append(row["id"])
        return {**row, "image": np.zeros(1000, np.uint8)}

    blocks = Chain([Udf("map", "Map", expand)], 4000).run(ids(10))
    assert next(blocks).num_rows == len(calls) == 4
    assert [block.num_rows for block in blocks] == [4, 2]


def test_filter_cuts_a_large_input():
    got = run(ids(1000), Udf("filter", "Filter", lambda row: row["id"] % 2), block_bytes=2000)
    assert [len(table) for table in got] == [125] * 4
    assert column(got) == list(range(1, 1000, 2))


@pytest.mark.parametrize(
    ("kind", "value"), [("map_batches", {"id": [1]}), ("flat_map", {"id": 1}), ("flat_map", {})]
)
def test_endless_generator_waits_and_is_closed_with_the_chain(kind, value):
    made, closed = [], []

    def endless(_):
        try:
            while True:
                made.append(1)
                yield value
        finally:
            closed.append(True)

    blocks = Chain([Udf(kind, "Endless", endless), batches(lambda _: {"n": [1]})], 80).run(ids())
    assert len(list(itertools.islice(blocks, 3))) == 3
    assert len(made) <= 33
    blocks.close()
    assert closed == [True]


def test_no_block_is_held_while_the_next_is_made():
    alive, made = [], []

    def make():
        alive.append(sum(reference() is not None for reference in made))
        values = np.zeros(4)
        made.append(weakref.ref(values))
        return {"id": values}

    def produce(_):
        for _ in range(3):
            yield make()

    blocks = Chain([batches(produce), batches(increment)], 1 << 20).run(ids())
    while next(blocks, None) is not None:
        pass
    assert alive == [0, 0, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_no_udf_is_called_on_zero_rows(kind):
    never = Udf(kind, "Never", lambda _: pytest.fail("called"))
    assert column(run(ids(0), never)) == []
    assert column(run(ids(), Udf("filter", "None", lambda row: False), never)) == []
    assert column(run(ids(), batches(lambda batch: {"id": batch["id"][:0]}), never)) == []


@pytest.mark.parametrize(
    "udf",
    [
        Udf("filter", "Filter", lambda row: False),
        batches(lambda batch: {name: values[:0] for name, values in batch.items()}),
        batches(lambda frame: frame[frame["n"] > 9], "pandas"),
    ],
)
def test_empty_result_carries_its_schema(udf):
    table = pa.table({"n": [1, None], "s": ["a", "b"], "l": [[1], []]})
    [got] = run(core.Batch.from_arrow(table), udf)
    assert (len(got), got.schema) == (0, table.schema)


@pytest.mark.parametrize("empty", [{}, pd.DataFrame([]), iter([])])
def test_result_without_rows_or_columns_gives_no_block(empty):
    assert run(ids(), batches(lambda _: empty)) == []


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("error", [KeyError("user's"), StopIteration(), BaseException()])
def test_error_names_its_own_stage_and_keeps_its_traceback(kind, error):
    def broken(_):
        raise error

    def generate(batch):
        yield batch

    with pytest.raises(StageError) as caught:
        run(ids(), batches(generate), Udf(kind, "Broken", broken), batches(increment))
    assert (caught.value.stage, caught.value.error) == ("Broken", error)
    assert "broken" in [frame.name for frame in traceback.extract_tb(error.__traceback__)]


def test_constructor_error_names_the_stage():
    class Model:
        def __init__(self):
            raise FileNotFoundError("weights")

        def __call__(self, batch):
            return batch

    with pytest.raises(StageError, match="Batches failed: FileNotFoundError: weights"):
        Chain([batches(Model)], 1 << 20)


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_exits_are_not_stage_errors(error):
    def leave(_):
        raise error

    with pytest.raises(error):
        run(ids(), batches(leave))


@pytest.mark.parametrize(
    ("kind", "result", "message"),
    [
        ("map_batches", None, "must be a dict of columns, a pandas DataFrame or a pyarrow Table"),
        ("map_batches", iter([None]), "not None"),
        ("map_batches", [{"id": 1}], "type list"),
        ("map", None, "row must be a dict.*not None"),
        ("map", {1: 1}, "names must be strings"),
        ("flat_map", {"id": 1}, "list of rows.*type dict"),
        ("flat_map", None, "list of rows.*not None"),
        ("flat_map", [1], "row must be a dict.*type int"),
    ],
)
def test_wrong_result_says_what_is_accepted(kind, result, message):
    with pytest.raises(StageError, match=message) as caught:
        run(ids(), Udf(kind, "Wrong", lambda _: result))
    assert isinstance(caught.value.error, TypeError)


def test_udfs_that_cannot_work_are_refused_before_they_run():
    def generator(row):
        yield False

    with pytest.raises(TypeError, match="function or a class"):
        batches("name")
    with pytest.raises(TypeError, match="__call__"):
        batches(Writable)
    with pytest.raises(TypeError, match="cannot take a generator"):
        Udf("filter", "Filter", generator)
    with pytest.raises(ValueError, match="need a class"):
        batches(increment, fn_constructor_args=(1,))
