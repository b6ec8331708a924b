"""`DataContext.max_errored_blocks`: what is skipped, and how the user hears of it."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from pipelines import count_call, id_blocks, ids

from headrace import data
from headrace.exceptions import WorkerCrashedError

pytestmark = pytest.mark.usefixtures("job")


def refuse_odd_blocks(batch):
    if batch["id"][0] // 10 % 2:
        raise ValueError(f"bad block at {batch['id'][0]}")
    return batch


@pytest.mark.parametrize("allowed", [3, -1])
def test_skipped_blocks_are_counted_listed_and_logged(context, caplog, allowed):
    context.max_errored_blocks = allowed
    dataset = id_blocks(*[10] * 6).map_batches(refuse_odd_blocks)
    assert ids(dataset) == [i for i in range(60) if i // 10 % 2 == 0]
    assert "Skipped for their errors: 3" in dataset.stats()
    for text in (dataset.stats(), caplog.text):
        for first in (10, 30, 50):
            assert f"(refuse_odd_blocks) raised ValueError: bad block at {first}" in text
        assert text.count("a block of 10 rows") == 3


def test_the_error_that_is_one_too_many_is_raised_in_its_place(context):
    context.max_errored_blocks = 2
    got = []
    with pytest.raises(ValueError, match="bad block at 50"):
        for batch in (
            id_blocks(*[10] * 20).map_batches(refuse_odd_blocks).iter_batches(batch_size=5)
        ):
            got += batch["id"].tolist()
    assert got == [*range(10), *range(20, 30), *range(40, 50)]


def test_only_the_failing_block_of_a_long_task_is_lost(tmp_path, context):
    context.max_errored_blocks, context.target_max_block_size = 1, 1024
    pq.write_table(pa.table({"id": np.arange(4000)}), tmp_path / "x.parquet", row_group_size=2000)
    source = data.read_parquet(tmp_path)

    def picky(batch):
        assert 1000 not in batch["id"]
        return batch

    blocks = [batch["id"].tolist() for batch in source.iter_batches(batch_size=None)]
    dataset = source.map_batches(picky)
    assert ids(dataset) == [i for block in blocks if 1000 not in block for i in block]
    assert "x.parquet" in dataset.stats()


def test_an_error_after_a_generator_loses_only_its_own_batch(context):
    context.max_errored_blocks = -1

    def expand(batch):
        for first in range(0, 40, 10):
            yield {"id": batch["id"][0] * 40 + first + np.arange(10)}

    dataset = id_blocks(1, 1, 1, 1).map_batches(expand).map_batches(refuse_odd_blocks)
    assert ids(dataset) == [i for i in range(160) if i // 10 % 2 == 0]


def test_what_a_generator_gave_before_its_error_is_not_listed_as_skipped(context):
    context.max_errored_blocks = 1

    def partly(batch):
        yield {"id": batch["id"][:7]}
        raise ValueError("no more")

    dataset = id_blocks(10).map_batches(partly)
    assert ids(dataset) == list(range(7))
    assert "the rest, after 7 rows of output, of a block of 10 rows" in dataset.stats()


def test_a_limit_and_a_count_go_by_the_rows_that_are_left(context):
    context.max_errored_blocks = -1
    dataset = id_blocks(*[10] * 6).map_batches(refuse_odd_blocks, udf_modifying_row_count=False)
    assert ids(dataset.limit(15)) == [*range(10), *range(20, 25)]
    assert dataset.count() == 30
    assert data.range(10**12).count() == 10**12


def test_retries_come_before_a_skip(tmp_path, context):
    context.max_errored_blocks = 1

    def flaky(batch):
        if count_call(tmp_path, batch["id"][0]) <= (2, 99, 0)[batch["id"][0]]:
            raise OSError("busy")
        return batch

    dataset = id_blocks(1, 1, 1).map_batches(flaky, retry_exceptions=True, max_retries=2)
    assert ids(dataset) == [0, 2]
    assert count_call(tmp_path, 1) - 1 == 3


def test_a_constructors_error_and_a_death_are_not_skipped(context):
    context.max_errored_blocks = -1

    class Broken:
        def __init__(self):
            raise KeyError("no model")

        def __call__(self, batch):
            return batch

    with pytest.raises(KeyError, match="no model"):
        ids(data.range(3).map_batches(Broken, concurrency=1))
    with pytest.raises(WorkerCrashedError):
        ids(data.range(3).map_batches(lambda batch: __import__("os")._exit(1)))


def write_damaged_folder(folder, files, damage):
    """Returns the ids of the files that are whole."""
    for index in range(files):
        path = folder / f"{index:03}.parquet"
        rows = pa.table({"id": np.arange(index * 100, index * 100 + 100)})
        pq.write_table(rows, path, write_page_checksum=True, use_dictionary=False)
        contents = bytearray(path.read_bytes())
        if damage.get(index) == "page":
            contents[200] ^= 0xFF
        path.write_bytes(contents[:-20] if damage.get(index) == "footer" else contents)
    return [i for i in range(files * 100) if i // 100 not in damage]


@pytest.mark.parametrize("parts", [None, 7])
@pytest.mark.parametrize("udf", [False, True])
def test_unreadable_parquet_files_are_skipped_and_named(tmp_path, context, parts, udf):
    damage = {0: "footer", 5: "page", 6: "page", 50: "footer", 98: "page", 99: "footer"}
    want = write_damaged_folder(tmp_path, 100, damage)
    context.max_errored_blocks = -1
    dataset = data.read_parquet(tmp_path, override_num_blocks=parts)
    assert dataset.columns() == ["id"]
    assert dataset.count() == len(want)
    assert ids(dataset.limit(700)) == want[:700]
    dataset = dataset.map_batches(lambda batch: batch) if udf else dataset
    assert ids(dataset) == want
    assert [i for i in range(100) if f"{i:03}.parquet as" in dataset.stats()] == list(damage)


def test_one_unreadable_file_too_many_is_an_error_and_so_are_only_bad_files(tmp_path, context):
    write_damaged_folder(tmp_path, 4, {1: "footer", 3: "footer"})
    context.max_errored_blocks = 1
    with pytest.raises(ValueError, match=r"003\.parquet"):
        ids(data.read_parquet(tmp_path))
    with pytest.raises(ValueError, match=r"001\.parquet"):
        ids(data.read_parquet(tmp_path / "001.parquet"))


def test_a_bad_file_takes_none_of_its_neighbours_with_it(tmp_path, context):
    context.max_errored_blocks = 2
    for index in range(200):
        (tmp_path / f"{index:03}.gz").write_bytes(gzip.compress(b"%d" % index))
        Image.new("L", (2, 2), index).save(tmp_path / f"{index:03}.png")
    for name in ("041.gz", "041.png"):
        (tmp_path / name).write_bytes(b"junk")
    files, images = (
        data.read_binary_files(tmp_path, file_extensions=["gz"]),
        data.read_images(tmp_path),
    )
    for name in ("150.gz", "150.png"):
        (tmp_path / name).unlink()
    want = [index for index in range(200) if index not in (41, 150)]
    assert [int(row["bytes"]) for row in files.iter_rows()] == want
    assert [row["image"][0, 0] for row in images.iter_rows()] == want
    assert "041.gz" in files.stats() and "150.gz" in files.stats()
    assert "041.png" in images.stats() and "150.png" in images.stats()
