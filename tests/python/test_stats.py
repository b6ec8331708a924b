"""Statistics, and the verdicts on planted bottlenecks."""

import json
import pickle
import time

import fsspec.implementations.local
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace
from headrace.data.block import BlockMetadata

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _job():
    """With its workers started, so that only what a test plants is slow."""
    if not headrace.is_initialized():
        headrace.init(num_cpus=2, object_store_memory=128 * MIB)
        headrace.data.range(64).map_batches(sleeper(0.01)).count()


@pytest.fixture(scope="module", autouse=True)
def _own_job():
    headrace.shutdown()
    yield
    headrace.shutdown()


def sleeper(seconds):
    def slow(batch):
        time.sleep(seconds)
        return batch

    return slow


quick = sleeper(0)  # a closure, so that no worker has to import this file
quick.__name__ = "quick"


def drain(rows, pause=0.0, **options):
    for _ in rows.iter_batches(**options):
        time.sleep(pause)
    return rows.stats()


def verdict_of(stats):
    found = stats.to_dict()["verdict"]
    assert stats.endswith(f"Verdict: {found['text']}\n")
    return found["bottleneck"], found["subject"]


@pytest.mark.parametrize("batch_size", [None, 100])
def test_a_slow_function_is_found_among_quick_ones(batch_size):
    rows = headrace.data.range(3200).map_batches(quick)
    stats = drain(rows.map_batches(sleeper(0.04), batch_size=batch_size).map_batches(quick))
    assert verdict_of(stats) == ("transform", "MapBatches(slow)"), stats


def test_a_narrow_stage_is_told_to_widen():
    stats = drain(headrace.data.range(3200).map_batches(sleeper(0.02), concurrency=1))
    assert "It had 1 worker on 2 cores: raise its concurrency" in stats


@pytest.mark.parametrize("after", ["sort", "shuffle"])
def test_a_slow_function_is_found_behind_a_rearrangement(after):
    rows = headrace.data.range(6400, override_num_blocks=64).map_batches(sleeper(0.04))
    rows = rows.sort("id") if after == "sort" else rows.shuffle(window_bytes=4096)
    for count, _ in enumerate(rows.iter_batches(batch_size=100)):
        if count == 40:
            break
    assert verdict_of(rows.stats()) == ("transform", "MapBatches(slow)"), rows.stats()


def test_slow_storage_is_a_slow_read(tmp_path):
    class Distant(fsspec.implementations.local.LocalFileSystem):
        protocol = "distant"

        def _open(self, *arguments, **options):
            time.sleep(0.25)
            return super()._open(*arguments, **options)

        def cat_file(self, *arguments, **options):
            time.sleep(0.25)
            return super().cat_file(*arguments, **options)

    for index in range(8):
        pq.write_table(pa.table({"x": np.arange(1000)}), tmp_path / f"{index}.parquet")
    stats = drain(headrace.data.read_parquet(tmp_path, filesystem=Distant()).map_batches(quick))
    assert verdict_of(stats) == ("read", "ReadParquet"), stats


def test_a_slow_source_of_the_users_is_a_slow_read():
    def page():
        time.sleep(0.1)
        yield pa.table({"x": [1]})

    class Pages(headrace.data.Datasource):
        def get_read_tasks(self, parallelism):
            return [headrace.data.ReadTask(page, BlockMetadata()) for _ in range(16)]

    stats = drain(headrace.data.read_datasource(Pages()).map_batches(quick))
    assert verdict_of(stats) == ("read", "ReadPages"), stats


def test_a_slow_consumer_is_found():
    stats = drain(headrace.data.range(5000).map_batches(quick), pause=0.03)
    assert verdict_of(stats) == ("consumer", "the consumer"), stats
    (stage,) = stats.to_dict()["stages"]
    assert stage["time"]["output"] > stage["time"]["busy"]


def test_a_slow_sink_is_the_write():
    class Distant(headrace.data.Datasink):
        def write(self, blocks, context):
            time.sleep(0.05)

    rows = headrace.data.range(3200)
    rows.write_datasink(Distant())
    assert verdict_of(rows.stats()) == ("consumer", "the write"), rows.stats()


def test_an_aggregate_is_a_pass_over_its_dataset():
    rows = headrace.data.range(3200).map_batches(sleeper(0.03))
    assert rows.sum("id") == 3200 * 3199 // 2
    assert verdict_of(rows.stats()) == ("transform", "MapBatches(slow)"), rows.stats()


def test_the_slow_consumer_of_an_equal_split_is_named_wherever_it_ran():
    @headrace.remote(num_cpus=0)
    class Trainer:
        def run(self, shard, pause):
            return shard and drain(shard, pause, batch_size=4)

    trainers = [Trainer.remote() for _ in range(3)]
    headrace.get([trainer.run.remote(None, 0) for trainer in trainers])
    rows = headrace.data.range_tensor(601, shape=(MIB // 8,))
    work = zip(trainers, rows.streaming_split(3, equal=True), [0, 0.03, 0], strict=True)
    theirs = headrace.get([trainer.run.remote(*arguments) for trainer, *arguments in work])
    for stats in (rows.stats(), *theirs):
        assert verdict_of(stats) == ("consumer", "consumer 1"), stats
    figures = rows.stats().to_dict()
    assert [(each["rank"], each["batches"]) for each in figures["consumers"]] == [
        (rank, 50) for rank in range(3)
    ]
    assert (figures["rows"], figures["dropped_rows"]) == (600, 1)


def test_a_small_budget_is_found_and_a_large_one_is_not_blamed():
    def blocks_at_a_pace(batch):
        for _ in range(10):
            time.sleep(0.02)
            yield {"data": np.zeros((1, 2 * MIB), np.uint8)}

    def run():
        rows = headrace.data.range(8, override_num_blocks=8)
        return drain(rows.map_batches(blocks_at_a_pace), batch_size=None)

    assert verdict_of(run()) == ("transform", "MapBatches(blocks_at_a_pace)")
    headrace.shutdown()
    headrace.init(num_cpus=4, object_store_memory=3 * MIB)
    stats = run()
    headrace.shutdown()
    assert verdict_of(stats)[0] == "memory", stats
    assert "budget of 3 MiB" in stats and "Raise object_store_memory" in stats
    assert stats.to_dict()["stages"][-1]["time"]["memory"] > 0.5


def test_a_straggler_is_blamed_on_the_order():
    def uneven(batch):
        time.sleep(0.4 * (batch["id"][0] % 1600 == 0))
        return batch

    stats = drain(headrace.data.range(3200, override_num_blocks=32).map_batches(uneven))
    assert verdict_of(stats)[0] == "order", stats


def test_the_figures_are_data_that_can_be_pickled():
    rows = headrace.data.range(1000).map_batches(sleeper(0.01), batch_size=100, concurrency=1)
    assert (rows.stats(), rows.stats().to_dict()) == ("", {})
    figures = pickle.loads(pickle.dumps(drain(rows, batch_size=10))).to_dict()
    assert figures == json.loads(json.dumps(figures))
    last, (consumer,) = figures["stages"][-1], figures["consumers"]
    assert (last["rows"], last["blocks"], consumer["batches"]) == (1000, 10, 100)
    assert last["bytes"] >= 8000 and last["time"]["busy"] >= 0.1
    assert consumer["p50_delay"] == 0 < consumer["p95_delay"] <= consumer["longest_delay"]
    assert 0 < consumer["starved_share"] <= 1
    assert 0 < figures["peak_bytes"] < figures["budget_bytes"] == 128 * MIB


def test_spills_and_failures_are_reported():
    wide = headrace.data.range_tensor(100, shape=(MIB // 8,))
    assert 30 * MIB < wide.materialize().stats().to_dict()["spilled_bytes"] < 50 * MIB
    broken = headrace.data.range(1).map(lambda row: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        broken.take_all()
    assert "Failed: Map(<lambda>) raised ZeroDivisionError" in broken.stats()


def test_a_datasets_stats_keep_no_split_alive():
    rows = headrace.data.range_tensor(64, shape=(MIB // 8,))
    first, never_started = rows.streaming_split(2, equal=True)
    drain(first, batch_size=None)
    session = headrace.runtime._job.current().session
    assert session.memory().in_use > 16 * MIB
    del first, never_started
    assert rows.stats().to_dict()["rows"] == 32
    assert session.memory().in_use == 0
