import itertools
import os
import signal
import threading
import traceback

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pipelines import FORMATS, eventually, id_blocks, ids, tables

from headrace import data
from headrace.exceptions import SchemaError, WorkerCrashedError

pytestmark = pytest.mark.usefixtures("job")

STEPS = {
    "add": (
        lambda d, n: d.map_batches(lambda b: {"id": b["id"] + n}, batch_size=n or None),
        lambda rows, n: [i + n for i in rows],
    ),
    "frame": (
        lambda d, n: d.map_batches(lambda f: f[f["id"] % 7 != n], batch_format="pandas"),
        lambda rows, n: [i for i in rows if i % 7 != n],
    ),
    "map": (
        lambda d, n: d.map(lambda row: {"id": row["id"] * 2}, concurrency=n % 3 or None),
        lambda rows, n: [i * 2 for i in rows],
    ),
    "filter": (
        lambda d, n: d.filter(lambda row: row["id"] % 5 > n % 5),
        lambda rows, n: [i for i in rows if i % 5 > n % 5],
    ),
    "flat_map": (
        lambda d, n: d.flat_map(lambda row: [row] * (row["id"] % 3)),
        lambda rows, n: [i for i in rows for _ in range(i % 3)],
    ),
    "limit": (lambda d, n: d.limit(n * 4), lambda rows, n: rows[: n * 4]),
    "select": (lambda d, n: d.select_columns("id"), lambda rows, n: rows),
    "materialize": (lambda d, n: d.materialize(), lambda rows, n: rows),
}


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    sizes=st.lists(st.integers(0, 30), min_size=1, max_size=6),
    stored=st.booleans(),
    steps=st.lists(st.tuples(st.sampled_from(sorted(STEPS)), st.integers(0, 12)), max_size=5),
    batch_size=st.none() | st.integers(1, 40),
)
def test_random_pipelines_agree_with_plain_python(sizes, stored, steps, batch_size):
    rows = list(range(sum(sizes)))
    dataset = id_blocks(*sizes) if stored else data.range(len(rows))
    for name, number in steps:
        dataset, rows = STEPS[name][0](dataset, number), STEPS[name][1](rows, number)
    assert ids(dataset, batch_size=batch_size) == rows
    assert dataset.count() == len(rows)


@pytest.mark.parametrize("batch_format", FORMATS)
def test_batch_size_is_exact_whatever_the_blocks(batch_format):
    for source in (
        id_blocks(1, 0, 70, 2, 27),
        data.range(100),
        data.range(100, override_num_blocks=7),
    ):
        sizes = source.map_batches(
            lambda batch: {"id": [len(batch["id"])]}, batch_size=16, batch_format=batch_format
        )
        assert ids(sizes) == [16] * 6 + [4]


def test_a_class_is_built_once_in_each_of_its_workers_which_end_with_the_pass():
    class Tag:
        def __init__(self, base, *, scale):
            self.calls, self.base, self.scale = 0, base, scale

        def __call__(self, batch, extra, *, more):
            self.calls += 1
            value = batch["id"] * self.scale + self.base + extra + more
            return {"id": value, "pid": [os.getpid()], "calls": [self.calls]}

    rows = (
        data.range(30)
        .map_batches(
            Tag,
            batch_size=1,
            compute=data.ActorPoolStrategy(size=3),
            fn_constructor_args=[1000],
            fn_constructor_kwargs={"scale": 2},
            fn_args=[100],
            fn_kwargs={"more": 1},
        )
        .take_all()
    )
    assert [row["id"] for row in rows] == [2 * i + 1101 for i in range(30)]
    pids = {row["pid"] for row in rows}
    assert len(pids) == 3
    for pid in pids:
        calls = [row["calls"] for row in rows if row["pid"] == pid]
        assert calls == list(range(1, len(calls) + 1))
        assert eventually(lambda pid=pid: not os.path.exists(f"/proc/{pid}"))


@pytest.mark.parametrize(
    ("options", "workers"),
    [({}, 2), ({"concurrency": 4}, 4), ({"num_cpus": 0.5}, 4), ({"num_cpus": 2}, 1)],
)
def test_a_function_runs_on_as_many_workers_as_asked(tmp_path, options, workers):
    def meet(batch):
        (tmp_path / str(os.getpid())).touch()
        assert eventually(lambda: len(os.listdir(tmp_path)) >= workers)
        return batch

    assert ids(id_blocks(*[1] * 12).map_batches(meet, **options)) == list(range(12))
    assert len(os.listdir(tmp_path)) == workers


def test_order_is_kept_unless_the_context_lets_it_go(tmp_path, context):
    def first_is_slow(batch, marker):
        if batch["id"][0] == 0:
            assert eventually(marker.exists)
        elif batch["id"][0] == 3:
            marker.touch()
        return batch

    def run(marker):
        return ids(data.range(4).map_batches(first_is_slow, fn_args=[tmp_path / marker]))

    assert run("kept") == [0, 1, 2, 3]
    context.execution_options.preserve_order = False
    got = run("dropped")
    assert (got[:2], sorted(got)) == ([1, 2], [0, 1, 2, 3])


def test_a_limit_ends_an_endless_generator():
    def endless(batch):
        for index in itertools.count():
            yield {"id": [index]}

    assert ids(data.range(1).map_batches(endless).limit(50)) == list(range(50))


def test_workers_follow_the_drivers_folder_variables_and_context(tmp_path, monkeypatch, context):
    def look(batch):
        context = data.DataContext.get_current()
        return {
            "seen": [f"{os.getcwd()} {os.environ.get('FLAVOUR')} {context.get_config('flavour')}"]
        }

    for flavour in ("mint", "lime"):
        (tmp_path / flavour).mkdir()
        monkeypatch.chdir(tmp_path / flavour)
        monkeypatch.setenv("FLAVOUR", flavour)
        context.set_config("flavour", flavour)
        seen = {row["seen"] for row in data.range(8).map_batches(look).take_all()}
        assert seen == {f"{tmp_path / flavour} {flavour} {flavour}"}


def test_workers_draw_different_random_numbers():
    class Draw:
        def __call__(self, batch):
            return {"id": np.random.randint(1 << 60, size=1)}

    assert len(set(ids(data.range(4).map_batches(Draw, concurrency=4)))) == 4


def test_a_dataset_runs_inside_a_function_that_holds_every_core():
    def nested(batch):
        return {"id": [data.range(10).map(lambda row: row).count()]}

    assert ids(data.range(4).map_batches(nested)) == [10] * 4


def test_an_exception_arrives_in_order_as_itself_and_ends_at_the_users_line():
    def check(batch):
        if 7 in batch["id"]:
            raise KeyError("seven")
        return batch

    got = []
    with pytest.raises(KeyError, match="seven") as caught:
        for batch in data.range(20).map_batches(check).map(lambda r: r).iter_batches(batch_size=1):
            got += batch["id"].tolist()
    assert got == list(range(7))
    assert "MapBatches(check)" in caught.value.__notes__[0]
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.filename, last.line) == (__file__, 'raise KeyError("seven")')
    assert ids(data.range(3).map_batches(check)) == [0, 1, 2]


@pytest.mark.parametrize("result", [None, 3, np.zeros(2), {"a": [1], "b": [1, 2]}])
def test_a_result_that_is_no_batch_names_the_stage(result):
    def wrong(batch):
        return result

    with pytest.raises((TypeError, ValueError), match=r"MapBatches\(wrong\)"):
        data.range(2).map_batches(wrong).take_all()


@pytest.mark.parametrize(
    ("leave", "status"),
    [
        (lambda: os._exit(7), "exit status 7"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
        (lambda: __import__("sys").exit(3), "exit status 3"),
    ],
)
def test_a_worker_that_always_dies_fails_with_its_stage_and_status(leave, status):
    def fragile(batch):
        leave()

    with pytest.raises(WorkerCrashedError, match=rf"MapBatches\(fragile\).*{status}"):
        data.range(4).map_batches(fragile).take_all()
    assert ids(data.range(3).map(lambda row: row)) == [0, 1, 2]


def test_a_function_that_cannot_be_pickled_names_its_stage():
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"Map\(<lambda>\)"):
        data.range(1).map(lambda row: lock and row).take_all()


def test_conflicting_outputs_name_the_column_and_the_stage():
    def waver(batch):
        return {"x": ["text"] if batch["id"][0] else [1]}

    with pytest.raises(SchemaError, match=r'"x" is int64 .*waver.* but string'):
        data.range(2).map_batches(waver).take_all()


@pytest.mark.parametrize("present", ["text", ["a", "b"], 7])
@pytest.mark.parametrize("missing_at", [0, 1, 2])
def test_a_block_of_nothing_but_nan_gives_way_to_the_others_type(present, missing_at):
    dataset = data.range(3).map(lambda r: {"x": np.nan if r["id"] == missing_at else present})
    for source in (dataset, dataset.materialize()):
        got = source.take_batch(batch_format="pyarrow")["x"].to_pylist()
        gap = got.pop(missing_at)
        assert got == [present, present]
        assert np.isnan(gap) if present == 7 else gap is None


@pytest.mark.parametrize("words", [["a", "bc"], [1, 2]])
def test_an_empty_array_takes_the_other_rows_element_type(words):
    dataset = data.range(3).map(lambda row: {"x": np.array(words[: row["id"] % 2 * 2])})
    got = dataset.take_batch()["x"]
    assert [list(row) for row in got] == [[], words, []]
    assert np.array(list(got[1])).dtype.kind == np.array(words).dtype.kind


def test_a_functions_stop_iteration_does_not_pass_for_the_end():
    dataset = data.range(10).map(lambda row: {"x": next(i for i in range(5) if i == row["id"])})
    for use in (dataset.count, dataset.take_all, dataset.to_pandas, lambda: tables(dataset)):
        with pytest.raises(RuntimeError, match=r"StopIteration.*Map\(<lambda>\)"):
            use()


def test_columns_are_still_known_when_a_filter_leaves_nothing():
    empty = data.range(20).filter(lambda row: False)
    assert empty.columns() == list(empty.to_pandas()) == empty.materialize().columns() == ["id"]
    assert tables(empty.map_batches(lambda batch: 1 / 0)) == []


def test_editing_a_batch_in_place_leaves_a_cache_alone():
    def bump(batch):
        batch["id"] += 1
        return batch

    source = id_blocks(5, 5)
    for options in ({}, {"batch_size": 2}, {"batch_size": 7}):
        assert ids(source.map_batches(bump, **options)) == list(range(1, 11))
    for batch in source.iter_batches(batch_size=3):
        bump(batch)
    with pytest.raises(ValueError, match="read-only"):
        source.map_batches(bump, zero_copy_batch=True).take_all()
    assert ids(source) == list(range(10))


@pytest.mark.parametrize("step", [1, 1 << 20], ids=["every value", "a few"])
def test_editing_a_large_batch_in_place_leaves_a_cache_alone(step):
    def bump(batch):
        batch["id"][::step] += 1
        return batch

    rows = 3 << 20
    source = id_blocks(rows, rows, rows)
    edited = np.arange(3 * rows)
    edited[::step] += 1
    for dataset, want in ((source.map_batches(bump, concurrency=1), edited), (source, None)):
        got = np.concatenate([batch["id"] for batch in dataset.iter_batches(batch_size=None)])
        assert np.array_equal(got, np.arange(3 * rows) if want is None else want)


def test_the_names_of_a_tensors_dimensions_survive_a_function():
    kind = pa.fixed_shape_tensor(pa.int8(), [1, 2], dim_names=["h", "w"])
    column = pa.ExtensionArray.from_storage(kind, pa.array([[1, 2]], kind.storage_type))
    source = data.from_arrow(pa.table({"x": column}))
    for batch_format in FORMATS:
        [block] = tables(source.map_batches(lambda batch: batch, batch_format=batch_format))
        assert block["x"].type.dim_names == ["h", "w"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"batch_size": 0}, ValueError),
        ({"batch_format": "polars"}, ValueError),
        ({"concurrency": (1, 2)}, ValueError),
        ({"fn_constructor_args": [1]}, ValueError),
        ({"batchsize": 3}, TypeError),
        ({"runtime_env": {"pip": ["x"]}}, NotImplementedError),
    ],
)
def test_a_wrong_argument_is_named_at_once(options, error):
    with pytest.raises(error, match=next(iter(options))):
        data.range(1).map_batches(lambda batch: batch, **options)


def test_a_setting_that_would_change_results_is_refused(context):
    context.use_polars_sort = True
    with pytest.raises(NotImplementedError, match="retried_map_errors"):
        context.retried_map_errors = True
    with pytest.raises(AttributeError, match=r"Headrace lacks .*DataContext\.issue_detectors"):
        context.issue_detectors.clear()
