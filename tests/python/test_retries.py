"""Workers that die, and errors that the user wants tried again."""

import os
import signal
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from pipelines import count_call, eventually, id_blocks, ids, ids_in_threads, memory

from headrace import data
from headrace.exceptions import EngineError, WorkerCrashedError

pytestmark = pytest.mark.usefixtures("job")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


ENDS = {"signal": die, "_exit": lambda: os._exit(0), "exit": lambda: sys.exit(0)}


@pytest.fixture
def long_tasks(tmp_path, context):
    """4,000 ids in two row groups, each a task of many blocks."""
    context.target_max_block_size = 1024
    pq.write_table(pa.table({"id": np.arange(4000)}), tmp_path / "x.parquet", row_group_size=2000)
    return data.read_parquet(tmp_path / "x.parquet")


@pytest.mark.parametrize("end", ENDS.values(), ids=ENDS)
@pytest.mark.parametrize("options", [{}, {"batch_size": 300}], ids=["fused", "batches"])
def test_a_death_in_mid_task_loses_and_repeats_no_row(long_tasks, tmp_path, end, options, caplog):
    def fragile(batch):
        for row in (0, 1500, 3999):
            if row in batch["id"] and count_call(tmp_path, row) == 1:
                batch["id"][:] = -1
                end()
        return batch

    dataset = long_tasks.map_batches(fragile, **options)
    assert ids(dataset) == list(range(4000))
    assert "Retries: 3" in dataset.stats()
    assert caplog.text.count("being tried again") == 1
    assert eventually(lambda: memory().in_use == 0)


def test_blocks_that_were_finished_are_not_run_again(long_tasks, tmp_path):
    def fragile(batch):
        count_call(tmp_path, "all")
        if 1900 in batch["id"] and count_call(tmp_path, "death") == 1:
            die()
        return batch

    blocks = len(list(long_tasks.iter_batches(batch_size=None)))
    assert ids(long_tasks.map_batches(fragile)) == list(range(4000))
    assert count_call(tmp_path, "all") - 1 <= blocks + 1


@pytest.mark.parametrize("after", [0, 1, 3, 4])
def test_a_generator_goes_on_after_its_last_delivered_block(tmp_path, after):
    def expand(batch):
        for piece in range(5):
            if batch["id"][0] == 1 and piece == after and count_call(tmp_path, "death") == 1:
                die()
            if piece < 4:
                yield {"id": batch["id"] * 4 + piece, "text": [None if piece else "a"]}

    assert ids(id_blocks(1, 1, 1).map_batches(expand)) == list(range(12))


@pytest.mark.parametrize("disguised", [False, True])
def test_a_generator_that_gives_other_rows_the_second_time_is_an_error(tmp_path, disguised):
    def unrepeatable(batch):
        first = count_call(tmp_path, "calls") == 1
        yield {"id": [0 if first else 1]}
        if first:
            die()

    fn = (lambda batch: unrepeatable(batch)) if disguised else unrepeatable
    batches = iter(id_blocks(1).map_batches(fn).iter_batches(batch_size=1))
    assert next(batches)["id"] == [0]
    with pytest.raises(EngineError, match=r"MapBatches\(.*\) cannot be resumed"):
        next(batches)


@pytest.mark.parametrize("generates", [False, True])
def test_a_random_function_may_die_between_batches(long_tasks, tmp_path, generates):
    def noisy(batch):
        if 1000 in batch["id"] and count_call(tmp_path, "death") == 1:
            die()
        return {"id": batch["id"], "noise": np.random.random(len(batch["id"]))}

    def generator(batch):
        yield noisy(batch)

    assert ids(long_tasks.map_batches(generator if generates else noisy)) == list(range(4000))


@pytest.mark.parametrize("kind", ["map", "flat_map", "filter"])
def test_functions_on_rows_are_retried(long_tasks, tmp_path, kind):
    def fragile(row):
        if row["id"] == 2500 and count_call(tmp_path, "death") == 1:
            die()
        return {"map": {**row, "text": "x" * 100}, "flat_map": [row], "filter": True}[kind]

    assert ids(getattr(long_tasks, kind)(fragile)) == list(range(4000))


def test_a_map_with_random_values_and_sizes_goes_on_at_the_next_row(tmp_path, context):
    context.target_max_block_size = 10_000

    def augment(row):
        if row["id"] in (80, 90) and count_call(tmp_path, row["id"]) == 1:
            die()
        return {"id": row["id"], "noise": os.urandom(np.random.randint(2000))}

    assert ids(id_blocks(100).map(augment)) == list(range(100))


def test_a_function_that_keeps_its_row_count_is_not_trusted_to_keep_their_order(tmp_path, context):
    context.target_max_block_size = 10_000

    def reorder(batch):
        return {"id": np.roll(batch["id"], count_call(tmp_path, "calls"))}

    def load(row):
        if row["id"] == 80 and count_call(tmp_path, "death") == 1:
            die()
        return {"id": row["id"], "blob": bytes(1000)}

    dataset = id_blocks(100).map_batches(reorder, udf_modifying_row_count=False).map(load)
    with pytest.raises(EngineError, match="cannot be resumed"):
        ids(dataset)


def test_batches_that_give_no_rows_count_as_getting_further(long_tasks, tmp_path):
    def never(row):
        if row["id"] % 250 == 0 and count_call(tmp_path, row["id"]) == 1:
            die()
        return row["id"] == 3999

    assert ids(long_tasks.filter(never)) == [3999]


@pytest.mark.parametrize("retried", [True, [ConnectionError]])
def test_a_readers_error_in_the_middle_of_a_block_is_retried(tmp_path, retried):
    class Flaky(MemoryFileSystem):
        def cat_file(self, path, **kwargs):
            if path.endswith("31.bin") and count_call(tmp_path, "opened") <= 2:
                raise OSError("busy")  # to the fetch ahead, and then to the task
            return super().cat_file(path, **kwargs)

    for index in range(100):
        Flaky().pipe(f"{tmp_path}/{index:02}.bin", b"%d" % index)
    options = {"filesystem": Flaky(), "ray_remote_args": {"retry_exceptions": retried}}
    files = data.read_binary_files(str(tmp_path), **options)
    assert [int(row["bytes"]) for row in files.iter_rows()] == list(range(100))
    assert "Retries:" in files.stats()


@pytest.mark.parametrize(
    ("retried", "is_retried"),
    [
        (True, True),
        ([OSError], True),
        ([FileNotFoundError], True),
        ([PermissionError], False),
        ([TimeoutError], False),
    ],
)
@pytest.mark.parametrize("function_retries", [0, 3, -1])
def test_a_reader_retries_the_errors_that_it_is_told_to_by_its_own_count(
    tmp_path, caplog, retried, is_retried, function_retries
):
    (tmp_path / "gone.bin").touch()
    files = data.read_binary_files(tmp_path, retry_exceptions=retried)
    (tmp_path / "gone.bin").unlink()
    with pytest.raises(FileNotFoundError, match=r"gone\.bin"):
        files.map(lambda row: row, max_retries=function_retries).take_all()
    assert ("being tried again" in caplog.text) == is_retried


def test_a_write_refuses_to_retry_errors(tmp_path):
    with pytest.raises(NotImplementedError, match="retry_exceptions"):
        data.range(1).write_parquet(tmp_path, ray_remote_args={"retry_exceptions": True})


@pytest.mark.parametrize("end", ENDS.values(), ids=ENDS)
def test_a_death_in_a_constructor_is_retried(tmp_path, end):
    class Model:
        def __init__(self):
            if count_call(tmp_path, "built") <= 2:
                end()

        def __call__(self, batch):
            return batch

    assert ids(id_blocks(3, 3).map_batches(Model, concurrency=1)) == list(range(6))


def test_the_calls_in_flight_in_a_worker_are_all_retried(tmp_path):
    class Model:
        async def __call__(self, batch):
            if 7 in batch["id"] and count_call(tmp_path, "death") == 1:
                die()
            return batch

    assert ids(id_blocks(*[1] * 30).map_batches(Model, concurrency=1)) == list(range(30))


def test_equal_shares_are_those_of_an_undisturbed_run(long_tasks, tmp_path):
    def fragile(batch):
        if 700 in batch["id"] and count_call(tmp_path, "death") == 1:
            die()
        return batch

    shards = long_tasks.map_batches(fragile).streaming_split(3, equal=True)
    assert ids_in_threads(shards) == ids_in_threads(shards)
    assert count_call(tmp_path, "death") > 2


@pytest.mark.parametrize(
    ("options", "attempts"),
    [({}, 4), ({"max_retries": 0}, 1), ({"max_retries": 6}, 7), ({"max_task_retries": 1}, 2)],
)
def test_attempts_are_bounded_and_the_rows_before_arrive(tmp_path, options, attempts):
    def poisoned(batch):
        if 5 in batch["id"]:
            count_call(tmp_path, "attempts")
            os._exit(9)
        return batch

    batches = iter(id_blocks(5, 5).map_batches(poisoned, **options).iter_batches(batch_size=5))
    assert next(batches)["id"].tolist() == list(range(5))
    with pytest.raises(WorkerCrashedError, match=r"\(poisoned\) died with exit status 9"):
        next(batches)
    assert count_call(tmp_path, "attempts") - 1 == attempts


def test_no_limit_on_retries(tmp_path):
    def fragile(batch):
        return batch if count_call(tmp_path, "calls") > 8 else die()

    assert ids(id_blocks(2).map_batches(fragile, max_retries=-1)) == [0, 1]


def test_a_task_that_keeps_getting_further_is_not_given_up(long_tasks, tmp_path):
    def leaky(batch):
        return batch if count_call(tmp_path, os.getpid()) < 4 else die()

    assert ids(long_tasks.map_batches(leaky)) == list(range(4000))


@pytest.mark.parametrize(
    ("retried", "attempts"), [(None, 1), (False, 1), (True, 3), ([OSError], 3), ([KeyError], 1)]
)
def test_retry_exceptions_chooses_the_errors_to_try_again(long_tasks, tmp_path, retried, attempts):
    def flaky(batch):
        if 1234 in batch["id"] and count_call(tmp_path, "attempts") < 3:
            batch["id"][:] = -1
            raise ConnectionError("busy")
        return batch

    dataset = long_tasks.map_batches(flaky, retry_exceptions=retried)
    if attempts == 1:
        with pytest.raises(ConnectionError, match="busy"):
            ids(dataset)
    else:
        assert ids(dataset) == list(range(4000))
    assert count_call(tmp_path, "attempts") - 1 == attempts


def test_an_error_that_outlasts_its_retries_arrives_as_itself(tmp_path, context):
    context.actor_task_retry_on_errors = [TimeoutError]

    class Client:
        def __call__(self, batch):
            raise TimeoutError(count_call(tmp_path, "attempts"))

    with pytest.raises(TimeoutError, match="4"):
        ids(data.range(1).map_batches(Client, concurrency=1))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"max_retries": -2}, ValueError),
        ({"max_restarts": "3"}, TypeError),
        ({"retry_exceptions": ["OSError"]}, TypeError),
    ],
)
def test_a_wrong_argument_is_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        data.range(1).map(lambda row: row, **options)
