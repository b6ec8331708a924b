"""The jobs in Ray's API: `headrace run -m` runs them on Headrace, and `python -m` on Ray."""

import importlib.machinery
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import ray

from benchmarks.harness import isolation
from benchmarks.jobs import expected, program, sales, work
from benchmarks.jobs.inputs import Inputs, cores
from benchmarks.jobs.program import Outcome
from benchmarks.jobs.work import BATCH_ROWS, Array, Columns, Tally


def first_batch(inputs: Inputs) -> Tally:
    dataset = ray.data.range(1000).map_batches(lambda batch: {"id": work.first_step(batch["id"])})
    batches = dataset.iter_batches(batch_size=BATCH_ROWS["first_batch"])
    return work.consume_first(batches, lambda batch: work.tally_first(batch["id"]))


def slow_consumer(inputs: Inputs) -> Tally:
    def slow(batch: Columns) -> Columns:
        tally = work.slow_stage(batch["data"])
        return {"rows": [tally.rows], "total": [tally.total]}

    dataset = _expanding(inputs).map_batches(slow, compute=ray.data.TaskPoolStrategy(size=1))
    return work.consume(dataset.iter_batches(), work.tally_subtotals)


def training_prefetch(inputs: Inputs) -> Tally:
    return _in_actors(
        _expanding(inputs).streaming_split(work.TRAINERS, equal=True),
        lambda batch: work.training_step(batch["data"]),
        batch_size=work.BLOCK_ROWS,
        prefetch_batches=8,
    )


def parquet_split(inputs: Inputs) -> Tally:
    splits = _read(inputs, "images").streaming_split(4)
    return _in_actors(splits, work.tally_blobs, batch_size=BATCH_ROWS["parquet_split"])


def check_ingest(inputs: Inputs) -> Tally:
    dataset = ray.data.range_tensor(
        inputs.check_rows, shape=work.CHECK_SHAPE, override_num_blocks=inputs.scaled(100)
    )
    return _ingest(_doubled(_doubled(dataset)), consumers=1, batch_size=None)


def bulk_ingest(inputs: Inputs) -> Tally:
    dataset = ray.data.range_tensor(inputs.bulk_rows, shape=work.BULK_SHAPE)
    return _ingest(_doubled(dataset), consumers=4, batch_size=BATCH_ROWS["bulk_ingest"])


def small_batches(inputs: Inputs) -> Outcome:
    dataset = _read(inputs, "table").limit(inputs.shuffled_rows)
    batches = dataset.iter_batches(
        batch_size=BATCH_ROWS["small_batches"], local_shuffle_buffer_size=inputs.shuffle_buffer_rows
    )
    return program.consume_shuffled(inputs, batches)


def xgboost_job(inputs: Inputs) -> Outcome:
    from ray.train.xgboost import XGBoostTrainer

    def predict(model: Any, frame: Any) -> Any:
        import xgboost

        return model.predict(xgboost.DMatrix(frame))

    return _boost(inputs, XGBoostTrainer, work.BOOSTING_PARAMS["xgboost"], predict)


def lightgbm_job(inputs: Inputs) -> Outcome:
    from ray.train.lightgbm import LightGBMTrainer

    def predict(model: Any, frame: Any) -> Any:
        # Ray's frames are backed by Arrow, and LightGBM refuses their types.
        return model.predict(frame.to_numpy(dtype="float64"))

    return _boost(inputs, LightGBMTrainer, work.BOOSTING_PARAMS["lightgbm"], predict)


def text_filter(inputs: Inputs) -> Tally:
    dataset = _read(inputs, "documents").filter(lambda row: work.is_good_text(row["text"]))
    batches = dataset.iter_batches(batch_size=BATCH_ROWS["text_filter"])
    return work.consume(batches, work.tally_documents)


def small_files(inputs: Inputs) -> Tally:
    batches = _read(inputs, "small_files").iter_batches(batch_size=BATCH_ROWS["small_files"])
    return work.consume(batches, work.tally_orders)


def row_map(inputs: Inputs) -> Tally:
    dataset = _read(inputs, "orders").map(work.invoice)
    return work.consume(dataset.iter_batches(batch_size=BATCH_ROWS["row_map"]), work.tally_invoices)


def wide_table(inputs: Inputs) -> Tally:
    return _scan_columns(_read(inputs, "wide"))


def narrow_table(inputs: Inputs) -> Tally:
    """`wide_table` with a tenth of the columns, to see how the time grows with them."""
    return _scan_columns(_read(inputs, "narrow"))


def jpeg_loader(inputs: Inputs) -> Tally:
    rows = BATCH_ROWS["jpeg_loader"]
    images = ray.data.read_images(str(inputs.folder("jpegs")), size=work.IMAGE_SIZE, mode="RGB")
    images = images.map_batches(
        lambda batch: {"image": work.normalise(batch["image"])},
        batch_size=rows,
        zero_copy_batch=True,
    )
    batches = images.iter_torch_batches(batch_size=rows)
    return work.consume(batches, lambda batch: work.tally_tensors(batch["image"]))


def parquet_scan(inputs: Inputs) -> Tally:
    return work.consume(_tables(_read(inputs, "table")), work.tally_arrow)


def global_shuffle(inputs: Inputs) -> Tally:
    return sales.consume_shuffled(_tables(_read(inputs, "sales").random_shuffle(seed=0)))


def global_sort(inputs: Inputs) -> Tally:
    return sales.consume_sorted(_tables(_read(inputs, "sales").sort("price")))


def group_by(inputs: Inputs) -> Tally:
    from ray.data.aggregate import Count, Mean, Sum

    groups = _read(inputs, "sales").groupby("customer")
    return sales.consume_groups(_tables(groups.aggregate(Count(), Sum("quantity"), Mean("price"))))


def _tables(dataset: Any) -> Any:
    return dataset.iter_batches(batch_size=None, batch_format="pyarrow")


def _read(inputs: Inputs, data_set: str) -> Any:
    return ray.data.read_parquet(str(inputs.folder(data_set)))


def _expanding(inputs: Inputs) -> Any:
    row_bytes = inputs.wide_row_bytes

    def expand(batch: Columns) -> Iterator[Columns]:
        for seed in batch["id"].tolist():
            for _ in range(work.BLOCKS_PER_SEED):
                yield {"data": work.wide_block(seed, row_bytes)}

    seeds = [pa.table({"id": [seed]}) for seed in range(inputs.seeds)]
    return ray.data.from_blocks(seeds).map_batches(expand)


def _doubled(dataset: Any) -> Any:
    return dataset.map_batches(lambda frame: frame * 2, batch_format="pandas")


def _ingest(dataset: Any, consumers: int, batch_size: int | None) -> Tally:
    return _in_actors(
        dataset.streaming_split(consumers, equal=True),
        lambda batch: work.tally_pages(batch["data"]),
        batch_size=batch_size,
        prefetch_batches=1,
    )


def _in_actors(splits: list[Any], tally: Callable[[Columns], Tally], **batching: Any) -> Tally:
    class Consumer:
        def consume(self, split: Any) -> Tally:
            return work.consume(split.iter_batches(**batching), tally)

    remote_class = ray.remote(num_cpus=0)(Consumer)
    actors = [remote_class.remote() for _ in splits]
    calls = [actor.consume.remote(split) for actor, split in zip(actors, splits, strict=True)]
    return work.combined(ray.get(calls))


def _scan_columns(dataset: Any) -> Tally:
    batches = dataset.iter_batches(batch_size=BATCH_ROWS["wide_table"])
    return work.consume(batches, work.tally_numbers)


def _boost(
    inputs: Inputs, trainer: Any, params: Columns, predict: Callable[[Any, Any], Array]
) -> Outcome:
    class Predictor:
        def __init__(self, checkpoint: Any) -> None:
            self.model = trainer.get_model(checkpoint)

        def __call__(self, frame: Any) -> Columns:
            return {"score": predict(self.model, frame)}

    with tempfile.TemporaryDirectory() as storage:
        start = time.perf_counter()
        result = trainer(
            params=dict(params),
            num_boost_round=work.BOOSTING_ROUNDS,
            label_column="labels",
            datasets={"train": _read(inputs, "table")},
            scaling_config=ray.train.ScalingConfig(
                num_workers=1, resources_per_worker={"CPU": cores()}, trainer_resources={"CPU": 0}
            ),
            run_config=ray.train.RunConfig(storage_path=storage, name="boost"),
        ).fit()
        trained = time.perf_counter()
        features = _read(inputs, "table").drop_columns(["labels"])
        scores = features.map_batches(
            Predictor,
            fn_constructor_args=(result.checkpoint,),
            concurrency=1,
            batch_size=BATCH_ROWS["predict"],
            batch_format="pandas",
        )
        batches = scores.iter_batches(batch_size=BATCH_ROWS["predict"])
        tally = work.consume(batches, lambda batch: work.tally_scores(batch["score"]))
        seconds = time.perf_counter() - trained
    error = max(value for name, value in result.metrics.items() if name.endswith("error"))
    expected.verify_training_error(error)
    return Outcome(
        lambda: tally, {"train_s": trained - start, "predict_s": seconds, "error": error}
    )


def _spilled_mib() -> float | None:
    if "RAY_ADDRESS" in os.environ:
        return None  # on a cluster, the summary is not that of all the engines
    from ray._private.internal_api import memory_summary

    summary = memory_summary(stats_only=True)
    if spilled := re.search(r"Spilled:? ([\d.]+) MiB", summary):
        return float(spilled[1])
    if "Plasma memory usage" in summary:  # Ray leaves the line out until it has spilled
        return 0.0
    raise ValueError(f"no count of spilled bytes in this summary:\n{summary}")


JOBS = program.by_name(
    first_batch,
    slow_consumer,
    training_prefetch,
    parquet_split,
    check_ingest,
    bulk_ingest,
    small_batches,
    xgboost_job,
    lightgbm_job,
    text_filter,
    small_files,
    row_map,
    wide_table,
    narrow_table,
    jpeg_loader,
    parquet_scan,
    global_shuffle,
    global_sort,
    group_by,
)
_TRAINERS = {"xgboost_job": "ray.train.xgboost", "lightgbm_job": "ray.train.lightgbm"}
_IMPORTS = {"jpeg_loader": ["torch", "ray.train"]} | {
    job: [module] for job, module in _TRAINERS.items()
}


class _WithoutTorch(importlib.machinery.PathFinder):
    """Ray's driver imports torch if it is installed, which would count against its memory."""

    @classmethod
    def find_spec(cls, fullname: str, *args: Any, **kwargs: Any) -> Any:
        return None if fullname == "torch" else super().find_spec(fullname, *args, **kwargs)


def main() -> None:
    parser = program.parser(__doc__, JOBS)
    parser.add_argument("--block-mib", type=int, help="target_max_block_size")
    parser.add_argument("--store-mib", type=int, help="object_store_memory")
    arguments = parser.parse_args()
    inputs = program.inputs_of(arguments)
    cpus = cores()
    if "headrace" not in sys.modules:
        isolation.require()
        os.environ["RAY_TRAIN_V2_ENABLED"] = "0"  # only the older trainers take `params`
        if "torch" not in _IMPORTS.get(arguments.job, []):
            sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = _WithoutTorch
        if arguments.job in _TRAINERS:
            cpus += 1  # Ray reads nothing while the training worker holds every CPU
    ray.init(
        num_cpus=cpus,
        object_store_memory=arguments.store_mib and arguments.store_mib << 20,
        include_dashboard=False,
        logging_level="ERROR",
    )
    program.preload(["ray.data", *_IMPORTS.get(arguments.job, [])])
    if arguments.block_mib:
        ray.data.DataContext.get_current().target_max_block_size = arguments.block_mib << 20
    program.print_result(program.run(JOBS[arguments.job], inputs, _spilled_mib))


if __name__ == "__main__":
    main()
