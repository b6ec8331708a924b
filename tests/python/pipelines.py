"""What the tests of datasets share."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

import headrace
from headrace.runtime import _job

MIB = 1 << 20
FORMATS = ("numpy", "pandas", "pyarrow")


def id_blocks(*sizes):
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    return headrace.data.from_blocks([pa.table({"id": part}) for part in parts])


def heavy(rows, rows_per_block):
    """Rows of `id` and a MiB of `data`, every byte of which is the id modulo 251."""

    def fill(batch):
        data = np.repeat((batch["id"] % 251).astype(np.uint8)[:, None], 1 << 20, axis=1)
        return {"id": batch["id"], "data": data}

    return headrace.data.range(rows, override_num_blocks=rows // rows_per_block).map_batches(fill)


def is_intact(batch):
    wanted = batch["id"] % 251
    return bool(
        np.all((batch["data"].min(axis=1) == wanted) & (batch["data"].max(axis=1) == wanted))
    )


def ids(source, **options):
    return [i for batch in source.iter_batches(**options) for i in batch["id"].tolist()]


def ids_in_threads(shards, **options):
    with ThreadPoolExecutor(len(shards)) as pool:
        return list(pool.map(lambda shard: ids(shard, **options), shards))


def tables(dataset):
    return list(dataset.iter_batches(batch_size=None, batch_format="pyarrow"))


def memory():
    return _job.current().session.memory()


def count_call(folder, name):
    """Returns how often this has been called with `name`, in any process, this time included."""
    with open(folder / f".calls-{name}", "ab", buffering=0) as file:
        file.write(b".")
        return file.tell()


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
