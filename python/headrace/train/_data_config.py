"""Which rows each worker gets."""

from typing import TYPE_CHECKING, Any, Literal

from headrace.runtime import _notices
from headrace.train._config import refuse

if TYPE_CHECKING:
    from headrace.data import DataIterator, Dataset, ExecutionOptions


class DataConfig:
    """Splits the named datasets equally among the workers, and gives each the whole of the others.

    With `resume_data`, each checkpoint holds the workers' positions in the datasets, and a run that
    starts from it goes on from there, on any number of workers. `global_batch_size` and `remainder`
    are those of `Dataset.streaming_split`. The remainder is dropped by default, but for trees.

    With `enable_shard_locality`, a cluster makes each worker's rows on its node where it can.
    `execution_options` has no effect. Override `configure` to deal the data in another way.

    >>> from headrace.train import DataConfig
    >>> DataConfig(datasets_to_split=["train"])
    DataConfig(datasets_to_split=['train'])
    >>> DataConfig(resume_data=True, global_batch_size=96)
    DataConfig(datasets_to_split='all', resume_data=True, global_batch_size=96)
    """

    # Also the defaults of a subclass whose constructor does not call this one.
    _datasets_to_split: Literal["all"] | list[str] = "all"
    _enable_shard_locality = True
    _resume_data = False
    _global_batch_size: int | None = None
    _remainder: Literal["drop", "pad", "keep"] | None = None

    def __init__(
        self,
        datasets_to_split: Literal["all"] | list[str] = "all",
        execution_options: Any = None,
        enable_shard_locality: bool = True,
        dataset_checkpoint_configs: Any = None,
        *,
        resume_data: bool = False,
        global_batch_size: int | None = None,
        remainder: Literal["drop", "pad", "keep"] | None = None,
    ) -> None:
        refuse("DataConfig", dataset_checkpoint_configs=dataset_checkpoint_configs)
        if datasets_to_split != "all" and not isinstance(datasets_to_split, list):
            raise TypeError(
                f"datasets_to_split must be 'all' or a list of names, not {datasets_to_split!r}."
            )
        if not isinstance(resume_data, bool):
            raise TypeError(f"resume_data must be True or False, not {resume_data!r}.")
        if global_batch_size is not None or remainder is not None:
            from headrace.data._dealing import Dealing

            dealing = Dealing.checked(1, True, remainder, global_batch_size)
            global_batch_size = dealing.global_batch_size
        self._datasets_to_split = datasets_to_split
        self._enable_shard_locality = enable_shard_locality
        self._resume_data = resume_data
        self._global_batch_size = global_batch_size
        self._remainder = remainder

    def __repr__(self) -> str:
        options = {
            "resume_data": self._resume_data,
            "global_batch_size": self._global_batch_size,
            "remainder": self._remainder,
        }
        given = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        return f"DataConfig(datasets_to_split={self._datasets_to_split!r}{given})"

    @staticmethod
    def default_ingest_options() -> "ExecutionOptions":
        """Returns a copy of the current context's execution options."""
        from headrace.data import DataContext

        return DataContext.get_current().copy().execution_options

    def configure(
        self,
        datasets: dict[str, "Dataset"],
        world_size: int,
        worker_handles: list[Any] | None,
        worker_node_ids: list[str] | None,
        **kwargs: Any,
    ) -> list[dict[str, "DataIterator"]]:
        """Returns, for each rank, its iterators by name."""
        if self._datasets_to_split != "all" and datasets:
            for name in sorted(set(self._datasets_to_split) - set(datasets)):
                _notices.warn(
                    f"datasets_to_split names {name!r}, which is not in {list(datasets)}."
                )
        shards: list[dict[str, DataIterator]] = [{} for _ in range(world_size)]
        for name, dataset in datasets.items():
            if self._datasets_to_split == "all" or name in self._datasets_to_split:
                iterators = dataset.streaming_split(
                    world_size,
                    equal=True,
                    locality_hints=worker_node_ids if self._enable_shard_locality else None,
                    remainder=self._remainder,
                    global_batch_size=self._global_batch_size,
                )
            else:
                iterators = [dataset.iterator() for _ in shards]
            for shard, iterator in zip(shards, iterators, strict=True):
                shard[name] = iterator
        return shards
