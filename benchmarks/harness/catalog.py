"""The jobs and the engines, and which engine can do which job."""

import dataclasses
from collections.abc import Mapping

JOBS = {
    "first_batch": "Start, and get one batch of `range(1000)` through a function",
    "slow_consumer": "16 GiB from a generator, in 128 MiB blocks, to a stage that sleeps 6.4 s",
    "training_prefetch": "The same 16 GiB to 8 trainers that prefetch 8 batches and sleep 4 s",
    "parquet_split": "4 GiB of images in Parquet to 4 consumers",
    "check_ingest": "9.5 GiB of tensors through two pandas functions to one consumer",
    "bulk_ingest": "20 GiB of vectors through one pandas function to 4 consumers",
    "small_batches": "500,000 rows of 41 columns, shuffled, in batches of 32",
    "xgboost_job": "XGBoost on 1 GiB: train for 10 rounds, then predict with a class",
    "lightgbm_job": "LightGBM on 1 GiB: train for 10 rounds, then predict with a class",
    "text_filter": "400,000 documents through a Python predicate on each row's text",
    "small_files": "5,000 Parquet files of 1,000 rows",
    "row_map": "1.5 million rows through a Python function on each",
    "wide_table": "1 GiB in 1,000 columns, to numpy batches",
    "jpeg_loader": "2,000 JPEG files decoded, resized and normalised into torch batches",
    "parquet_scan": "1 GiB in 41 columns, to pyarrow batches",
    "global_shuffle": "8 million rows of 15 columns, 0.9 GiB, shuffled",
    "global_sort": "The same rows, sorted by a float",
    "group_by": "A count, a sum and a mean of the same rows for each of 100,000 keys",
}


@dataclasses.dataclass(frozen=True)
class Engine:
    module: str
    """Its program, in `benchmarks.jobs`."""
    imports: str
    """What must be importable for it to count as installed."""
    is_peer: bool = True
    """Whether it runs in the peers' environment, and not in Headrace's."""
    jobs: tuple[str, ...] = tuple(JOBS)
    why_not_the_others: str = ""
    notes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Where its version of a job differs from the one in Ray's API."""


_LOADER_JOBS = ("parquet_split", "small_batches", "jpeg_loader")
_LOADER_NOTES = {
    "parquet_split": "one consumer",
    "small_batches": "loads all the rows, then shuffles them",
}
_NOT_A_LOADER_JOB = "a loader, with no sources, transforms or trainers of its own"
_THREADS = "one iterator feeds the consumers, which are threads"
_ROW_LOOP = "a batch function that loops over the rows, which is its fastest form"
_CPP = Engine(
    "",
    "benchmarks.jobs.cpp_api",
    is_peer=False,
    jobs=("parquet_split", "check_ingest", "bulk_ingest"),
    why_not_the_others="only the ingest jobs are written in C++",
)

ENGINES = {
    "headrace": Engine("ray_api", "headrace.data", is_peer=False),
    "headrace-cpp": dataclasses.replace(_CPP, module="cpp_api"),
    "ray": Engine("ray_api", "ray.data"),
    "ray-tuned": Engine("ray_api", "ray.data"),
    "daft": Engine(
        "daft_api",
        "daft",
        jobs=tuple(job for job in JOBS if job not in ("xgboost_job", "lightgbm_job")),
        why_not_the_others="it has no trainers",
        notes={
            "first_batch": "its time includes pandas, which Arrow imports to make an ndarray",
            "slow_consumer": "the slow stage is in the consumer's loop",
            "training_prefetch": _THREADS,
            "parquet_split": _THREADS,
            "check_ingest": "numpy functions, and the consumer is in the same process",
            "bulk_ingest": f"a numpy function; {_THREADS}",
            "text_filter": _ROW_LOOP,
            "row_map": _ROW_LOOP,
            "small_batches": "a full shuffle; the consumer slices larger batches",
        },
    ),
    "dataloader": Engine(
        "torch_api",
        "torchvision",
        jobs=_LOADER_JOBS,
        why_not_the_others=_NOT_A_LOADER_JOB,
        notes=_LOADER_NOTES | {"jpeg_loader": "decoded and resized by torchvision"},
    ),
    "spdl": Engine(
        "spdl_api",
        "spdl.pipeline",
        jobs=_LOADER_JOBS,
        why_not_the_others=_NOT_A_LOADER_JOB,
        notes=_LOADER_NOTES,
    ),
    "polars": Engine(
        "polars_api",
        "polars",
        jobs=("small_files", "wide_table", "parquet_scan"),
        why_not_the_others="it is compared on plain scans only",
    ),
    "floor": Engine("floor", "pyarrow.parquet", is_peer=False),
    "floor-cpp": dataclasses.replace(_CPP, module="cpp_floor"),
}
