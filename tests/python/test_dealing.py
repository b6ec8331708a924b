"""An equal split's remainder, its global batches, and the count of a shard."""

import pytest
from pipelines import id_blocks, ids
from resumable import batches, flat, on_each

import headrace

pytestmark = pytest.mark.usefixtures("job")


@pytest.mark.parametrize("rows", [0, 1, 12, 14, 1001])
@pytest.mark.parametrize("size", [None, 8])
def test_the_remainder_is_dropped_kept_or_padded_as_count_foretells(rows, size):
    whole, left = divmod(rows, 4)
    wanted = {
        "drop": ([whole] * 4, rows - left),
        "keep": ([whole + (rank < left) for rank in range(4)], rows),
        "pad": ([whole + (left > 0)] * 4, rows),
    }
    for remainder, (counts, distinct) in wanted.items():
        shards = headrace.data.range(rows).streaming_split(
            4, equal=True, remainder=remainder, global_batch_size=size
        )
        assert [shard.count() for shard in shards] == counts
        taken = on_each(shards, ids)
        assert list(map(len, taken)) == counts
        assert set(flat(taken)) == set(range(distinct))


@pytest.mark.parametrize("size", [None, 1])
def test_an_edit_of_a_padded_row_reaches_no_other_consumer(size):
    def edit(shard):
        seen = []
        for batch in shard.iter_batches(batch_size=size):
            seen += batch["id"].tolist()
            batch["id"][:] = -1
        return seen

    shards = headrace.data.range(4).streaming_split(3, equal=True, remainder="pad")
    assert on_each(shards, edit) == [[0, 3], [1, 3], [2, 3]]


def test_counting_after_a_function_starts_no_epoch_and_disturbs_none():
    def make():
        return headrace.data.range(100).filter(lambda row: row["id"] % 10).shuffle(seed=1)

    counted = [*make().streaming_split(2, equal=True), make().iterator()]
    plain = [*make().streaming_split(2, equal=True), make().iterator()]
    for iterator, other, rows in zip(counted, plain, [45, 45, 90], strict=True):
        assert iterator.count() == rows
        taken = [(row["id"], iterator.count()) for row in iterator.iter_batches(batch_size=40)]
        assert flat(part for part, _ in taken) == ids(other)
        assert {count for _, count in taken} == {rows}


def test_the_count_of_a_sample_is_that_of_the_next_epoch():
    rows = headrace.data.range(5000).random_sample(0.5)
    for iterator in (rows.iterator(), *rows.streaming_split(1)):
        for _ in range(3):
            assert iterator.count() == len(ids(iterator))


def test_a_shard_is_counted_from_metadata_in_another_process():
    [_, shard] = headrace.data.range(10**12 + 1).streaming_split(2, equal=True, remainder="pad")
    count = headrace.remote(lambda shard: shard.count())
    assert headrace.get(count.remote(shard)) == 10**12 // 2 + 1


@pytest.mark.parametrize("n", [1, 2, 3, 4, 12])
def test_each_step_has_the_same_rows_for_any_number_of_consumers(n):
    shards = id_blocks(5, 1, 40, 7, 43).streaming_split(n, equal=True, global_batch_size=12)
    taken = on_each(shards, lambda shard: batches(shard, batch_size=12 // n))
    steps = [flat(parts) for parts in zip(*taken, strict=True)]
    assert steps == [[*range(first, first + 12)] for first in range(0, 96, 12)]


def test_the_steps_go_on_after_a_change_of_workers(context):
    context.execution_options.preserve_order = False

    def steps(n, count, states=None):
        rows = headrace.data.range(1200).map_batches(lambda batch: batch).shuffle(seed=4)
        shards = rows.streaming_split(n, equal=True, global_batch_size=24, resume_from=states)
        taken = on_each(shards, lambda shard: batches(shard, count, batch_size=24 // n))
        return list(map(flat, zip(*taken, strict=True))), [shard.state_dict() for shard in shards]

    first, states = steps(2, 17)
    assert first + steps(3, None, states)[0] == steps(1, None)[0]


def test_options_that_cannot_hold_are_refused():
    wrong = {
        "cannot be divided evenly among 3": {"equal": True, "global_batch_size": 10},
        "global_batch_size needs equal=True": {"global_batch_size": 9},
        "remainder='pad' needs equal=True": {"remainder": "pad"},
        "not 'fill'": {"equal": True, "remainder": "fill"},
        "global_batch_size": {"equal": True, "global_batch_size": 0},
    }
    for message, options in wrong.items():
        with pytest.raises(ValueError, match=message):
            headrace.data.range(9).streaming_split(3, **options)
    with pytest.raises(ValueError, match="cannot be counted ahead"):
        headrace.data.range(9).streaming_split(3)[0].count()
