import itertools
import multiprocessing
import os
import pickle
import subprocess
import sys

import pytest
from pipelines import eventually, heavy, id_blocks, ids, ids_in_threads, is_intact, memory

import headrace
from headrace import data
from headrace.exceptions import EngineError

pytestmark = pytest.mark.usefixtures("job")


def union(shares):
    return sorted(itertools.chain(*shares))


@pytest.mark.parametrize("sizes", [(1, 1, 1000, 0), (700, 3, 3, 299), (1, 1), (400_000, 5)])
@pytest.mark.parametrize("n", [1, 3])
def test_equal_shares_drop_only_the_remainder_and_repeat_each_epoch(sizes, n):
    shards = id_blocks(*sizes).streaming_split(n, equal=True)
    shares = ids_in_threads(shards, batch_size=64)
    each, dropped = divmod(sum(sizes), n)
    assert [len(share) for share in shares] == [each] * n
    assert union(shares) == list(range(each * n))
    assert (f"equal: {dropped} rows" in shards[0].stats()) == (dropped > 0)
    assert ids_in_threads(shards, batch_size=None, prefetch_batches=0) == shares


def test_unequal_shares_lose_no_row_and_keep_some_for_a_late_starter():
    shards = data.range(4001).streaming_split(3)
    assert union(ids_in_threads(shards)) == list(range(4001))
    shares = [ids(shard) for shard in shards]
    assert union(shares) == list(range(4001))
    assert min(map(len, shares)) > 1000


def test_one_thread_reads_equal_shares_in_lock_step_without_spilling():
    before = memory().spilled
    shards = heavy(300, 10).streaming_split(3, equal=True)
    steps = zip(*[shard.iter_batches(batch_size=50) for shard in shards], strict=True)
    assert [[is_intact(batch) for batch in step] for step in steps] == [[True] * 3] * 2
    assert memory().spilled == before


def test_an_absent_consumers_share_is_spilled_with_one_warning(caplog):
    first, second = heavy(400, 4).streaming_split(2, equal=True)
    shares = [ids(first, batch_size=4), []]
    for batch in second.iter_batches(batch_size=9):
        assert is_intact(batch)
        shares[1] += batch["id"].tolist()
    assert union(shares) == list(range(400))
    assert [record.message[:12] for record in caplog.records] == ["Since rank 1"]


def test_rows_that_a_leaver_never_received_go_to_the_others():
    leaver, stayer = data.range(1000).streaming_split(2)
    first = next(iter(leaver.iter_batches(batch_size=10, prefetch_batches=20)))["id"].tolist()
    assert union([first, ids(stayer)]) == list(range(1000))


def test_a_consumer_finishes_without_waiting_for_rows_that_another_may_leave():
    leaver, stayer = data.range(1000).streaming_split(2)
    batches = iter(leaver.iter_batches(batch_size=10, prefetch_batches=20))
    first = next(batches)["id"].tolist()
    finished = ids(stayer)
    assert len(first) + len(finished) < 1000
    del batches
    assert union(ids_in_threads([leaver, stayer])) == list(range(1000))


@pytest.mark.parametrize("equal", [False, True])
def test_when_all_have_left_nothing_is_held_and_the_next_epoch_is_whole(equal):
    shards = heavy(120, 2).streaming_split(2, equal=equal)
    for shard in shards:
        next(iter(shard.iter_batches(batch_size=1)))
    assert eventually(lambda: memory().in_use == 0)
    assert union(ids_in_threads(shards)) == list(range(120))


def test_a_new_loop_ends_the_iterators_earlier_one():
    [shard] = data.range(100).streaming_split(1)
    earlier = iter(shard.iter_batches(batch_size=1))
    next(earlier)
    assert ids(shard) == list(range(100))
    with pytest.raises(EngineError, match="another has started"):
        next(earlier)


def test_asking_for_the_schema_starts_no_epoch():
    shards = data.range(10).map(lambda row: {**row, "x": 0.5}).streaming_split(2, equal=True)
    assert shards[1].schema().names == ["id", "x"]
    assert union([ids(shards[1].materialize()), ids(shards[0])]) == list(range(10))


def test_an_empty_share_still_has_its_columns():
    assert data.range(0).streaming_split(2)[0].schema().names == ["id"]


def test_a_rank_far_behind_gets_its_equal_share_and_no_row_twice_otherwise():
    for equal in (False, True):
        ahead, behind = data.range(640).streaming_split(2, equal=equal)
        epochs = [[ids(shard) for _epoch in range(4)] for shard in (ahead, behind)]
        assert [union(shares) for shares in zip(*epochs, strict=True)] == [list(range(640))] * 4


def test_an_error_reaches_every_consumer():
    for shard in data.range(10).map(lambda row: 1 / 0).streaming_split(2, equal=True):
        with pytest.raises(ZeroDivisionError):
            ids(shard)


def test_iterators_work_in_actors_forks_and_unrelated_processes():
    @headrace.remote(num_cpus=0)
    class Reader:
        def read(self, shard):
            return [row["id"] for row in shard.iter_rows()]

    shards = data.range(3000).map(lambda row: row).streaming_split(3, equal=True)
    in_actor = Reader.remote().read.remote(shards[0])
    receiver, sender = multiprocessing.Pipe()
    fork = multiprocessing.get_context("fork").Process(target=lambda: sender.send(ids(shards[1])))
    fork.start()
    program = (
        "import pickle, sys; print(*(r['id'] for r in pickle.load(sys.stdin.buffer).iter_rows()))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program], input=pickle.dumps(shards[2])
    )
    shares = [headrace.get(in_actor), receiver.recv(), list(map(int, printed.split()))]
    fork.join()
    assert union(shares) == list(range(3000))


@pytest.mark.parametrize("leave", [os._exit, sys.exit])
def test_a_dead_consumer_holds_nobody_back_in_any_epoch(leave):
    before = memory().spilled
    survivor, victim = heavy(400, 4).streaming_split(2, equal=True)

    def die_with_a_batch():
        for _ in victim.iter_batches(batch_size=2):
            leave(1)

    child = multiprocessing.get_context("fork").Process(target=die_with_a_batch)
    child.start()
    child.join()
    assert [len(ids(survivor, batch_size=4)) for _epoch in range(2)] == [200, 200]
    assert (memory().spilled, memory().in_use) == (before, 0)


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match="n must be at least 1"):
        data.range(1).streaming_split(0)
    with pytest.raises(ValueError, match="locality_hints"):
        data.range(1).streaming_split(2, locality_hints=["one"])
