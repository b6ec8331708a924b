"""Runs mixed pipelines while killing their workers and consumers, and checks every row.

It fails if a row is wrong, or if memory, descriptors, threads or processes have grown by the end.
"""

import argparse
import collections
import contextlib
import gc
import logging
import os
import pathlib
import random
import tempfile
import threading
import time

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pipelines import MIB, eventually, memory

import headrace

ROWS, WIDTH = 6000, 2048
# Spare workers come and go, and bring their own descriptors and memory.
ALLOWED_GROWTH = {"descriptors": 24, "threads": 12, "processes": 4, "MiB": 200}
# A task has three retries, and a worker killed as the last pass ended may cost it one.
KILLS_PER_PASS = 2


def payload(ids):
    return ((ids[:, None] + np.arange(WIDTH)) % 251).astype(np.uint8)


def checked_ids(batches):
    ids = []
    for batch in batches:
        assert np.array_equal(batch["data"], payload(batch["id"])), "a row has another's bytes"
        ids += batch["id"].tolist()
    return ids


class Killer(threading.Thread):
    """Kills processes that have signed its list, if they are descendants of this one."""

    def __init__(self, folder, seed):
        super().__init__(daemon=True)
        self.folder, self.dice, self.stop = folder, random.Random(seed), threading.Event()
        self.kills = self.most_kills = 0

    def begin_pass(self):
        self.most_kills = self.kills + KILLS_PER_PASS

    def run(self):
        while not self.stop.wait(self.dice.uniform(0.1, 0.4)):
            signed = {int(name) for name in os.listdir(self.folder)}
            ours = [p for p in psutil.Process().children(recursive=True) if p.pid in signed]
            for pid in signed - {process.pid for process in ours}:
                (self.folder / str(pid)).unlink()
            if ours and self.kills < self.most_kills:
                with contextlib.suppress(psutil.NoSuchProcess):
                    self.dice.choice(ours).kill()
                    self.kills += 1


def random_dataset(dice, table, signed):
    """Returns a dataset, and the ids that it must give."""

    def fill(batch):
        (signed / str(os.getpid())).touch()
        return {"id": batch["id"], "data": payload(batch["id"])}

    def triple(batch):
        for part in np.array_split((batch["id"][:, None] * 3 + np.arange(3)).ravel(), 3):
            yield fill({"id": part})

    def in_place(batch):
        batch["id"] += 1
        return fill(batch)

    class Pool:
        def __call__(self, batch):
            return fill(batch)

    class AsyncPool:
        async def __call__(self, batch):
            return fill(batch)

    batch_size = dice.choice([None, None, 97, 1000])
    steps = [
        (lambda d: d.map_batches(triple), lambda ids: (ids[:, None] * 3 + np.arange(3)).ravel()),
        (lambda d: d.map_batches(in_place, batch_size=batch_size), lambda ids: ids + 1),
        (lambda d: d.map_batches(Pool, concurrency=2, batch_size=batch_size), lambda ids: ids),
        (lambda d: d.map_batches(AsyncPool, concurrency=1), lambda ids: ids),
        (lambda d: d.filter(lambda row: row["id"] % 5), lambda ids: ids[ids % 5 != 0]),
        (lambda d: d.map(lambda row: row), lambda ids: ids),
        (lambda d: d.limit(ROWS // 2), lambda ids: ids[: ROWS // 2]),
    ]
    source = headrace.data.read_parquet(table) if dice.random() < 0.5 else headrace.data.range(ROWS)
    dataset, ids = source.map_batches(fill), np.arange(ROWS)
    for step, model in dice.sample(steps, dice.randint(0, 3)):
        dataset, ids = step(dataset), model(ids)
    return dataset, ids.tolist()


@headrace.remote
class Consumer:
    def read(self, shard, batch_size, dies_after):
        def batches():
            for step, batch in enumerate(shard.iter_batches(batch_size=batch_size)):
                if step == dies_after:
                    psutil.Process().kill()
                yield batch

        return checked_ids(batches())


def read_whole(dice, dataset, want):
    assert checked_ids(dataset.iter_batches(batch_size=dice.choice([None, 64, 5000]))) == want


def read_shuffled(dice, dataset, want):
    batches = dataset.iter_batches(local_shuffle_buffer_size=dice.randint(1, 3000))
    assert sorted(checked_ids(batches)) == sorted(want)


def abandon(dice, dataset, want):
    rows = dice.randint(1, 2000)
    assert checked_ids([next(iter(dataset.iter_batches(batch_size=rows)))]) == want[:rows]


def cache(dice, dataset, want):
    read_whole(dice, dataset.materialize(), want)


def write(dice, dataset, want):
    with tempfile.TemporaryDirectory() as folder:
        dataset.write_parquet(folder)
        assert checked_ids(headrace.data.read_parquet(folder).iter_batches()) == want


def split(dice, dataset, want):
    """One consumer in two dies. The others' shares must not suffer."""
    count, equal = dice.randint(2, 4), dice.random() < 0.5
    deaths = [dice.choice([None, dice.randint(0, 5)])] + [None] * (count - 1)
    consumers = [Consumer.remote() for _ in deaths]
    shards = dataset.streaming_split(count, equal=equal)
    calls = []
    for consumer, shard, death in zip(consumers, shards, deaths, strict=True):
        if not equal and deaths[0] is not None and shard is shards[-1]:
            # The dead one's rows go to those who have not finished, so there must be one.
            headrace.wait(calls[:1])
        calls.append(consumer.read.remote(shard, 100, death))
    shares = []
    for call, death in zip(calls, deaths, strict=True):
        expected = () if death is None else (headrace.exceptions.RayActorError,)
        with contextlib.suppress(*expected):
            shares.append(headrace.get(call))
    got = collections.Counter(row for share in shares for row in share)
    assert got <= collections.Counter(want), "a row was repeated or invented"
    if equal:
        assert {len(share) for share in shares} == {len(want) // count}, "a share is not equal"
    else:
        most_taken_by_the_dead = 0 if len(shares) == count else (deaths[0] + 1) * 100
        assert len(want) - got.total() <= most_taken_by_the_dead, "rows were lost"


def usage():
    gc.collect()
    assert eventually(lambda: memory().arena_in_use == 0), "blocks are still held"
    assert eventually(lambda: memory().arena_resident == 0), "free pages were not given back"
    driver = psutil.Process()
    family = [driver, *driver.children(recursive=True)]
    held = 0
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            held += process.memory_full_info().uss
    return {
        "descriptors": sum(process.num_fds() for process in (driver, *driver.children())),
        "threads": driver.num_threads(),
        "processes": len(family),
        "MiB": held // MIB,
    }


def soak(seconds, seed):
    """Returns what it did and found. It needs a job, and the first fifth of its time to warm up."""
    dice, passes, kills, before = random.Random(seed), collections.Counter(), 0, {}
    with tempfile.TemporaryDirectory() as name:
        table, signed = pathlib.Path(name, "table.parquet"), pathlib.Path(name, "signed")
        signed.mkdir()
        pq.write_table(pa.table({"id": np.arange(ROWS)}), table, row_group_size=ROWS // 3)
        for share in (0.2, 0.8):
            killer, end = Killer(signed, dice.random()), time.monotonic() + share * seconds
            killer.start()
            try:
                while time.monotonic() < end:
                    for use in (read_whole, read_shuffled, abandon, cache, write, split):
                        killer.begin_pass()
                        use(dice, *random_dataset(dice, table, signed))
                        passes[use.__name__] += 1
            finally:
                killer.stop.set()
                killer.join()
            kills += killer.kills
            after = usage()
            before = before or after
    for what, allowed in ALLOWED_GROWTH.items():
        assert after[what] - before[what] <= allowed, f"{what} grew: {before}, then {after}"
    return {"passes": passes.total(), "kills": kills, "warm": before, "end": after}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    arguments = parser.parse_args()
    print(f"Seed {arguments.seed}", flush=True)
    logging.getLogger("headrace").addFilter(lambda record: "tried again" not in record.getMessage())
    headrace.init(object_store_memory=32 * MIB)
    print(soak(arguments.seconds, arguments.seed))
