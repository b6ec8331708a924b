"""Datasets on real nodes of Ray's. `pytest --cluster` runs the other files' tests there too."""

import collections
import json
import os
import pathlib
import re
import time
import zlib

import clusters
import numpy as np
import pyarrow as pa
import pytest
from pipelines import MIB, eventually, heavy, ids, is_intact
from resumable import batches, flat, on_each, stored

import headrace
from headrace.data import ActorPoolStrategy
from headrace.exceptions import EngineError

pytestmark = pytest.mark.usefixtures("context")

FIXTURES = pathlib.Path(__file__).with_name("fixtures")
BUDGET = 64 * MIB
SMALL_BLOCKS = 4096


def on_one_machine():
    """What the tests compare a cluster with."""
    headrace.data.DataContext.get_current().target_max_block_size = SMALL_BLOCKS
    shard, _ = numbers().streaming_split(2, equal=True)
    whole = numbers().iterator()
    return {
        "shuffled": ids(numbers().random_shuffle(seed=3)),
        "global": on_each(numbers().streaming_split(2, equal=True, global_batch_size=64), ids),
        "streamed": {name: blocks_of(make()) for name, make in STREAMED.items()},
        "whole": (flat(batches(whole, 7, batch_size=100)), whole.state_dict()),
        "shard": shard.state_dict(),
    }


def numbers():
    return headrace.data.range(40_000).map_batches(lambda batch: batch, batch_size=700)


STREAMED = {
    "union": lambda: (
        numbers().limit(900).union(headrace.data.range(500).map(lambda r: {"id": 0.5}))
    ),
    "sample": lambda: numbers().random_sample(0.1, seed=1),
    "known parts": lambda: headrace.data.range(9000).repartition(7),
    "counted parts": lambda: numbers().repartition(7),
    "blocks": lambda: numbers().randomize_block_order(seed=2),
    "windows": lambda: numbers().shuffle(seed=4, window_bytes=30_000),
}


def blocks_of(rows):
    return [batch["id"].tolist() for batch in rows.iter_batches(batch_size=None)]


@pytest.fixture(scope="module")
def embedded():
    headrace.shutdown()
    with pytest.MonkeyPatch.context() as patch, headrace.init(num_cpus=2):
        patch.setattr("headrace.data.context._current", headrace.data.DataContext())
        return on_one_machine()


@pytest.fixture(scope="module")
def cluster(embedded):
    nodes = [{}, {"num_gpus": 2, "resources": {"licence": 1}}]
    with (
        clusters.for_test(nodes, cpus=2) as started,
        headrace.init(started.address, object_store_memory=BUDGET),
    ):
        yield started


@pytest.fixture(scope="module")
def read_on(cluster):
    """Calls `work` on each shard in an actor of Ray's, the first on the first node."""
    import ray

    @ray.remote(num_cpus=0)
    class Consumer:
        def call(self, work, shard):
            return work(shard)

    here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    actors = [
        Consumer.options(scheduling_strategy=here(node, False)).remote()
        for node in cluster.node_ids
    ]

    def read(shards, work):
        return ray.get([a.call.remote(work, s) for a, s in zip(actors, shards, strict=True)])

    read([None, None], lambda _: headrace.data.range(1).take())
    return read


def where(batch):
    return {"id": batch["id"], "node": [os.environ["HEADRACE_NODE"]] * len(batch["id"])}


def nodes_of(dataset):
    return collections.Counter(row["node"] for row in dataset.iter_rows())


def crossed(stats):
    return float(re.search(r"crossed between them: .* \(([\d.]+)%\)", stats)[1]) / 100


def test_a_node_with_no_consumer_makes_rows_for_one_that_has(cluster):
    rows = headrace.data.range(1000).map_batches(where)
    assert nodes_of(rows).keys() == set(cluster.node_ids)
    assert crossed(rows.stats()) > 0
    assert ids(rows) == list(range(1000))


@pytest.mark.parametrize("equal", [True, False])
def test_consumers_read_what_their_own_node_has_made(cluster, read_on, equal):
    def read(shard):
        blocks = shard.iter_batches(batch_size=None)
        return [i for b in blocks for i in b["data"][:, 0].tolist()], shard.stats()

    rows = headrace.data.range_tensor(40_001, shape=(1280,))
    shards = rows.streaming_split(2, equal=equal, locality_hints=cluster.node_ids)
    (first, stats), (second, _) = read_on(shards, read)
    assert sorted(first + second) == list(range(40_000 if equal else 40_001))
    assert not equal or (len(first) == len(second) and crossed(stats) < 0.05)


def test_equal_shares_are_exact_after_a_filter_and_the_same_for_any_placement(cluster, read_on):
    rows = headrace.data.range(5000).filter(lambda row: row["id"] % 1000 < 300 or row["id"] == 999)
    shares = read_on(
        rows.streaming_split(2, equal=True), lambda it: [row["id"] for row in it.iter_rows()]
    )
    assert list(map(len, shares)) == [750, 750] and len(set(flat(shares))) == 1500
    assert on_each(rows.streaming_split(2, equal=True), ids) == shares


def test_shuffles_and_global_batches_are_those_of_one_machine(cluster, embedded, context):
    context.target_max_block_size = SMALL_BLOCKS
    shuffled = numbers().random_shuffle(seed=3)
    assert ids(shuffled) == embedded["shuffled"]
    assert "RandomShuffle->Scatter" in shuffled.stats()
    shards = numbers().streaming_split(2, equal=True, global_batch_size=64)
    assert on_each(shards, ids) == embedded["global"]


@pytest.mark.parametrize("name", STREAMED)
def test_all_nodes_together_make_the_blocks_that_one_machine_does(cluster, embedded, context, name):
    context.target_max_block_size = SMALL_BLOCKS
    rows = STREAMED[name]()
    assert blocks_of(rows) == embedded["streamed"][name]
    assert re.findall(r"from (\d+) tasks", rows.stats())[-1] != "1"


def test_a_local_path_is_read_on_the_callers_node_alone(cluster, tmp_path):
    for index in range(8):
        (tmp_path / f"{index}.csv").write_text(f"id\n{index}\n")
    rows = headrace.data.read_csv(f"local://{tmp_path}", override_num_blocks=8)
    assert ids(rows) == list(range(8)) and "Nodes: 1; crossed between them: 0 B" in rows.stats()


def test_a_large_function_reaches_every_node(cluster):
    weights = np.arange(MIB)
    rows = headrace.data.range(64).map_batches(lambda b: where({"id": weights[-1 - b["id"]]}))
    assert ids(rows) == weights[:-65:-1].tolist()
    assert nodes_of(rows).keys() == set(cluster.node_ids)


def test_a_full_cache_does_not_send_streams_through_the_disk(cluster):
    kept = heavy(200, 1).materialize()
    assert "Spilled on the nodes: 0 B" not in kept.stats()
    rows = heavy(40, 1).map_batches(lambda batch: batch, batch_size=1).select_columns(["id"])
    assert ids(rows) == list(range(40)) and "Spilled on the nodes: 0 B" in rows.stats()


def test_a_position_from_one_machine_goes_on_here_or_says_why_not(cluster, embedded, context):
    context.target_max_block_size = SMALL_BLOCKS
    received, state = embedded["whole"]
    whole = numbers().iterator()
    whole.load_state_dict(state)
    assert received + ids(whole) == list(range(40_000))
    with pytest.raises(ValueError, match=r"saved on one machine.*resume_from"):
        numbers().streaming_split(2, equal=True)[0].load_state_dict(embedded["shard"])


def test_a_split_resumes_as_it_was_or_on_another_number_of_consumers(cluster, context):
    context.target_max_block_size = SMALL_BLOCKS

    def split(n, **options):
        rows = numbers().random_shuffle(seed=1).map_batches(lambda b: b, batch_size=900)
        return rows.streaming_split(n, equal=True, remainder="keep", **options)

    whole, shards = on_each(split(2), ids), split(2)
    had = list(map(flat, on_each(shards, lambda it, n: batches(it, n, batch_size=99), [130, 150])))
    states = [stored(shard.state_dict()) for shard in shards]
    again = split(2)
    for shard, state in zip(again, states, strict=True):
        shard.load_state_dict(state)
    assert [a + b for a, b in zip(had, on_each(again, ids), strict=True)] == whole
    assert sorted(flat(had + on_each(split(3, resume_from=states), ids))) == list(range(40_000))


def stored_split():
    headrace.data.DataContext.get_current().target_max_block_size = SMALL_BLOCKS
    shuffled = headrace.data.range(40_000).random_shuffle(seed=5)
    return [rows.streaming_split(2, equal=True) for rows in (headrace.data.range(99_999), shuffled)]


def test_states_of_version_1_go_on_with_the_rows_that_were_to_come(cluster):
    saved = json.loads((FIXTURES / "cluster_states_v1.json").read_text())
    for shards, split in zip(stored_split(), saved, strict=True):
        for shard, state in zip(shards, split["states"], strict=True):
            shard.load_state_dict(state)
        rest = on_each(shards, ids)
        assert [zlib.crc32(np.array(share, np.int64)) for share in rest] == split["rest"]


def test_sorts_and_groups_run_on_all_nodes(cluster, context):
    context.target_max_block_size = SMALL_BLOCKS
    random = np.random.default_rng(0)
    keys = random.integers(9000, size=30_000)
    table = pa.table({"key": pa.array(keys.astype(str), mask=keys < 90), "id": range(30_000)})
    rows = headrace.data.from_arrow(table)
    ordered = rows.sort("key", descending=True)
    assert ids(ordered) == table.sort_by([("key", "descending")])["id"].to_pylist()
    assert "Sort->Scatter" in ordered.stats() and "Nodes: 2" in ordered.stats()
    scattered = rows.map_batches(lambda batch: batch).sort("key")
    assert blocks_of(scattered) == blocks_of(scattered) == blocks_of(scattered)
    sums = rows.groupby("key").sum("id")
    wanted = table.group_by("key").aggregate([("id", "sum")]).sort_by("key").to_pydict()
    assert [tuple(row.values()) for row in sums.iter_rows()] == list(
        zip(wanted["key"], wanted["id_sum"], strict=True)
    )
    assert "Aggregate->Scatter" in sums.stats()


def test_pools_spread_over_the_nodes_that_have_what_they_ask_for(cluster):
    class Tag:
        def __call__(self, batch):
            time.sleep(0.01)
            tag = os.environ["HEADRACE_NODE"], os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES")
            return {"worker": [repr(tag)]}

    def workers(**options):
        tagged = headrace.data.range(64).map_batches(Tag, batch_size=1, **options)
        return {eval(row["worker"]) for row in tagged.iter_rows()}

    first, second = cluster.node_ids
    assert sorted(node for node, *_ in workers(concurrency=2)) == sorted([first, second])
    assert sorted((n, gpu) for n, _, gpu in workers(num_gpus=1, concurrency=2)) == [
        (second, "0"),
        (second, "1"),
    ]
    assert [node for node, *_ in workers(resources={"licence": 1})] == [second]
    with pytest.raises(ValueError, match=r"Tag\) needs a node with 2 licence.* is 1 licence"):
        workers(resources={"licence": 2}, compute=ActorPoolStrategy(size=1))


def test_materialised_rows_stay_on_their_nodes_and_any_node_reads_them(cluster, read_on):
    kept = headrace.data.range(1000).map_batches(where).materialize()
    assert crossed(kept.stats()) == 0 and nodes_of(kept).keys() == set(cluster.node_ids)
    halves = read_on(kept.split(2), lambda half: [row["id"] for row in half.take_all()])
    assert halves == [list(range(500)), list(range(500, 1000))]


def test_a_producer_waits_for_its_credit(cluster, tmp_path):
    def endless(batch):
        while True:
            with open(tmp_path / "yields", "ab") as file:
                file.write(b".")
            yield {"data": np.ones((1, MIB), np.uint8)}

    loop = iter(headrace.data.range(8).map_batches(endless).iter_batches(batch_size=None))
    for _ in range(100):
        next(loop)
    sizes = [-1]

    def is_still():
        time.sleep(0.3)
        sizes.append((tmp_path / "yields").stat().st_size)
        return sizes[-1] == sizes[-2]

    assert eventually(is_still) and sizes[-1] <= 100 + 2 * BUDGET // MIB


def test_an_error_comes_after_the_rows_before_it_with_its_own_type(cluster):
    class Odd(LookupError):
        pass

    def fail(batch):
        if 700 in batch["id"]:
            raise Odd("seven hundred")
        return batch

    rows = headrace.data.range(1000, override_num_blocks=20).map_batches(fail)
    received = []
    with pytest.raises(Odd, match="seven hundred"):
        for batch in rows.iter_batches(batch_size=None):
            received += batch["id"].tolist()
    assert received == list(range(700))
    rows.context.max_errored_blocks = 1
    assert ids(rows) == [*range(700), *range(750, 1000)]
    assert "Skipped for their errors: 1" in rows.stats()


def join(cluster):
    node = cluster.add_node(num_cpus=2)
    assert eventually(lambda: node in nodes_of(headrace.data.range(64).map_batches(where)), 60)
    return node


def test_a_node_that_joins_is_used_and_its_loss_loses_no_row(cluster, caplog):
    node = join(cluster)
    kept = headrace.data.range(3000).map_batches(where).sort("id").map_batches(where, batch_size=50)
    kept = kept.materialize()
    assert node in nodes_of(kept)
    received = []
    for batch in heavy(600, 2).map_batches(lambda b: b, batch_size=3).iter_batches(batch_size=5):
        assert is_intact(batch)
        received += batch["id"].tolist()
        if len(received) == 100:
            cluster.kill_node(node)
    assert received == list(range(600))
    assert f"lost node {node[:8]}" in caplog.text
    assert ids(kept) == list(range(3000)) and node not in nodes_of(kept)


def test_rows_that_come_out_otherwise_when_made_again_are_an_error(cluster, context, tmp_path):
    def fails_at_first(batch):
        first = int(batch["id"][0])
        if first % 1024 == 0 and not (tmp_path / "later").exists():
            raise TimeoutError
        return where(batch)

    node = join(cluster)
    context.target_max_block_size, context.max_errored_blocks = SMALL_BLOCKS, -1
    kept = headrace.data.range(1 << 17).map_batches(fails_at_first).materialize()
    assert node in nodes_of(kept)
    (tmp_path / "later").touch()
    cluster.kill_node(node)
    with pytest.raises(EngineError, match="gave other rows than before"):
        ids(kept)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("raise ImportError('no such thing')", r"not installed there \(no such thing\)"),
        ("headrace.__version__ = '0.0.1'", "it has version 0.0.1 .* the driver has"),
    ],
)
def test_a_node_without_this_headrace_is_named(cluster, tmp_path, module, message):
    from headrace.cluster import _engines
    from headrace.runtime import _job

    (tmp_path / "sitecustomize.py").write_text(
        f"""
import sys

class Meddler:
    def find_spec(self, name, path=None, target=None):
        if name == "headrace._native":
            import headrace
            {module}

sys.meta_path.insert(0, Meddler())
"""
    )
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    node = cluster.add_node(num_cpus=1, env_vars={"PYTHONPATH": path})
    try:
        with pytest.raises(EngineError, match=f"cannot run on node {node[:8]}.*{message}"):
            _engines.await_node(_job.cluster_name(), node)
        assert ids(headrace.data.range(100)) == list(range(100))
    finally:
        cluster.kill_node(node)
