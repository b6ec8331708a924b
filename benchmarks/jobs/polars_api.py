"""The plain scans in Polars, through its streaming engine."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from benchmarks.jobs import program, work
from benchmarks.jobs.inputs import Inputs
from benchmarks.jobs.work import BATCH_ROWS, Columns, Tally


def small_files(inputs: Inputs) -> Tally:
    batches = _numpy_batches(inputs, "small_files", BATCH_ROWS["small_files"])
    return work.consume(batches, work.tally_orders)


def wide_table(inputs: Inputs) -> Tally:
    batches = _numpy_batches(inputs, "wide", BATCH_ROWS["wide_table"])
    return work.consume(batches, work.tally_numbers)


def parquet_scan(inputs: Inputs) -> Tally:
    batches = (frame.to_arrow() for frame in _frames(inputs, "table", None))
    return work.consume(batches, work.tally_arrow)


def _frames(inputs: Inputs, data_set: str, rows: int | None) -> Iterator[Any]:
    scan = pl.scan_parquet(f"{inputs.folder(data_set)}/*.parquet")
    yield from scan.collect_batches(chunk_size=rows, maintain_order=False)


def _numpy_batches(inputs: Inputs, data_set: str, rows: int) -> Iterator[Columns]:
    for frame in _frames(inputs, data_set, rows):
        yield {column.name: column.to_numpy() for column in frame.get_columns()}


JOBS = program.by_name(small_files, wide_table, parquet_scan)

if __name__ == "__main__":
    program.main(__doc__, JOBS, {"parquet_scan": ["pyarrow"]})
