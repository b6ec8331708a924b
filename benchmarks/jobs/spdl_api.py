"""The loader jobs as SPDL pipelines, on threads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from spdl.pipeline import PipelineBuilder

from benchmarks.jobs import parquet_files, program, work
from benchmarks.jobs.inputs import Inputs, cores
from benchmarks.jobs.program import Outcome
from benchmarks.jobs.work import BATCH_ROWS, Array, Columns, Tally


def parquet_split(inputs: Inputs) -> Tally:
    def read(path: str) -> Iterator[Columns]:
        yield from parquet_files.numpy_batches(path, BATCH_ROWS["parquet_split"])

    builder = PipelineBuilder().add_source(inputs.files("images")).pipe(read, concurrency=cores())
    return work.consume(_results(builder), work.tally_blobs)


def small_batches(inputs: Inputs) -> Outcome:
    def batches() -> Iterator[Columns]:
        columns = parquet_files.head_columns(inputs.files("table"), inputs.shuffled_rows)
        order = np.random.default_rng().permutation(inputs.shuffled_rows)
        rows = BATCH_ROWS["small_batches"]
        indices = (order[start : start + rows] for start in range(0, len(order), rows))
        builder = PipelineBuilder().add_source(indices)
        yield from _results(builder.pipe(lambda batch: parquet_files.take(columns, batch)))

    return program.consume_shuffled(inputs, batches())


def jpeg_loader(inputs: Inputs) -> Outcome:
    import spdl.io
    import torch

    height, width = work.IMAGE_SIZE
    resize = spdl.io.get_video_filter_desc(
        scale_width=width, scale_height=height, scale_algo="bilinear", scale_mode=None
    )

    def with_ffmpeg(paths: list[str]) -> Array:
        buffer = spdl.io.load_image_batch(paths, width=None, height=None, filter_desc=resize)
        return np.asarray(spdl.io.to_numpy(buffer))

    def with_pillow(paths: list[str]) -> Array:
        return np.stack([work.decode(path) for path in paths])

    has_ffmpeg = _has_ffmpeg()
    decode = with_ffmpeg if has_ffmpeg else with_pillow
    builder = (
        PipelineBuilder()
        .add_source(inputs.files("jpegs"))
        .aggregate(BATCH_ROWS["jpeg_loader"])
        .pipe(lambda paths: torch.from_numpy(work.normalise(decode(paths))), concurrency=cores())
    )
    tally = work.consume(_results(builder), work.tally_tensors)
    note = "decoded by FFmpeg" if has_ffmpeg else "decoded by Pillow: FFmpeg is not installed"
    return Outcome(lambda: tally, {"note": note})


def _has_ffmpeg() -> bool:
    """SPDL's decoders load the system's FFmpeg, which pip does not install."""
    import spdl.io.utils

    try:
        spdl.io.utils.get_ffmpeg_versions()
    except (ImportError, RuntimeError):
        return False
    return True


def _results(builder: Any) -> Iterator[Any]:
    pipeline = builder.add_sink(8).build(
        num_threads=cores(), max_failures=0, use_thread_output_queue=True
    )
    with pipeline.auto_stop():
        yield from pipeline


JOBS = program.by_name(parquet_split, small_batches, jpeg_loader)

if __name__ == "__main__":
    program.main(
        __doc__,
        JOBS,
        {job: ["pandas"] for job in JOBS} | {"jpeg_loader": ["torch", "spdl.io", "PIL.Image"]},
    )
