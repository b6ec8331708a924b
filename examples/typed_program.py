"""What a type checker knows of a program that imports nothing but `headrace`.

`make lint` runs mypy on it, which fails if a name has lost its type or a mistake goes unnoticed.
"""

from typing import Any, assert_type

import headrace as ray


class Counter:
    def count(self, shard: ray.data.DataIterator) -> int:
        return sum(1 for _ in shard.iter_rows())


def loop() -> None:
    assert_type(ray.train.get_checkpoint(), ray.train.Checkpoint | None)
    ray.train.report({"rank": assert_type(ray.train.get_context().get_world_rank(), int)})


def main() -> None:
    rows = ray.data.range(3).map_batches(lambda batch: {"x": batch["id"] * 2})
    positive = rows.filter(expr=ray.data.expressions.col("x") > 0)
    assert_type(positive.materialize(), ray.data.MaterializedDataset)
    assert_type(positive.stats().to_dict(), dict[str, Any])
    assert_type(ray.get(ray.put(positive.count())), int)
    print(ray.get(ray.remote(Counter).remote().count.remote(positive.iterator())))


def late_names() -> None:
    """These are imported at their first use."""
    scaler = ray.data.preprocessors.StandardScaler(["x"])
    assert_type(scaler.fit_transform(ray.data.read_csv("rows.csv")), ray.data.Dataset)
    ray.data.read_json("rows", partitioning=ray.data.datasource.Partitioning("hive"))


def mistakes(rows: ray.data.Dataset) -> None:
    """Strict mypy reports any of these comments that silences nothing."""
    ray.innit()  # type: ignore[attr-defined]
    ray.data.read_parket("rows")  # type: ignore[attr-defined]
    ray.train.get_contxt()  # type: ignore[attr-defined]
    ray.train.get_context().get_rank()  # type: ignore[attr-defined]
    rows.map_batch(print)  # type: ignore[attr-defined]
    rows.limit("3")  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
