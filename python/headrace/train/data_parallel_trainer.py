"""The trainer that runs one function on every worker."""

import contextlib
import functools
import inspect
import pickle
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from headrace.compat import _dataset_config as _legacy
from headrace.runtime import _notices
from headrace.train import _checkpoint, _positions, _session, _workers
from headrace.train._checkpoint import Checkpoint
from headrace.train._config import RunConfig, check_type, refuse
from headrace.train._coordinator import Coordinator, History
from headrace.train._data_config import DataConfig
from headrace.train._result import Result, TrainingFailedError
from headrace.train._run_folder import RunFolder
from headrace.train._scaling import ScalingConfig
from headrace.train._session import TrainContext
from headrace.train.backend import BackendConfig

if TYPE_CHECKING:
    from headrace.data import Dataset
    from headrace.train._resumption import Resumption

__all__ = ["DataParallelTrainer"]

_T = TypeVar("_T")
_LONGEST_PAUSE_SECONDS = 5.0


class DataParallelTrainer:
    """Runs `train_loop_per_worker` in `num_workers` processes, each with a shard of the datasets.

    The function takes no argument, or one: `train_loop_config`. A dataset may be given as a
    function that returns it. `preprocessor`, and a dict as `dataset_config`, are legacy forms.

    >>> import headrace
    >>> from headrace import train
    >>> from headrace.train.data_parallel_trainer import DataParallelTrainer
    >>> def count_rows():
    ...     batches = train.get_dataset_shard("train").iter_batches()
    ...     train.report({"rows": sum(len(batch["id"]) for batch in batches)})
    >>> trainer = DataParallelTrainer(
    ...     count_rows,
    ...     scaling_config=train.ScalingConfig(num_workers=2),
    ...     datasets={"train": headrace.data.range(100)},
    ... )
    >>> trainer.fit().metrics
    {'rows': 50}
    """

    def __init__(
        self,
        train_loop_per_worker: Callable[[], Any] | Callable[[dict[str, Any]], Any],
        *,
        train_loop_config: dict[str, Any] | None = None,
        backend_config: BackendConfig | None = None,
        scaling_config: ScalingConfig | None = None,
        run_config: RunConfig | None = None,
        datasets: Mapping[str, "Dataset | Callable[[], Dataset]"] | None = None,
        dataset_config: DataConfig | Mapping[str, _legacy.DatasetConfig] | None = None,
        resume_from_checkpoint: Checkpoint | None = None,
        metadata: dict[str, Any] | None = None,
        validation_config: None = None,
        preprocessor: Any = None,
    ) -> None:
        refuse(type(self).__name__, validation_config=validation_config)
        self.backend_config = _checked("backend_config", backend_config, BackendConfig)
        _checkpoint.check("resume_from_checkpoint", resume_from_checkpoint)
        check_type("metadata", metadata, dict)
        self.resume_from_checkpoint = resume_from_checkpoint
        self.train_loop_per_worker = train_loop_per_worker
        self.train_loop_config = train_loop_config
        self.scaling_config = _checked("scaling_config", scaling_config, ScalingConfig)
        self.run_config = _checked("run_config", run_config, RunConfig)
        self.datasets = dict(datasets or {})
        self.metadata = metadata
        if isinstance(dataset_config, Mapping):
            dataset_config = _legacy.LegacyDataConfig(dataset_config, self.datasets)
        self._data_config = _checked("dataset_config", dataset_config, DataConfig)
        self._preprocessor = preprocessor
        _takes_config(train_loop_per_worker)

    def get_dataset_config(self) -> DataConfig:
        """Returns how the datasets are dealt to the workers."""
        return self._data_config

    def fit(self) -> Result:
        """Trains until every worker's function has returned. The workers are then gone.

        If one raises or dies, the others are ended. Unless a `FailureConfig` restarts them,
        `TrainingFailedError` is then raised from that worker's error.
        """
        datasets, history = self._prepare_datasets(), History()
        run = RunFolder(
            self.run_config, type(self).__name__, self.resume_from_checkpoint, self.metadata
        )
        with contextlib.closing(run):
            run.open()
            for entry in run.record.checkpoints:
                history.append(pickle.dumps(entry.metrics))
            try:
                returned = self._train_with_restarts(datasets, run, history)
            except BaseException as error:
                with contextlib.suppress(Exception):  # the record says "unfinished" as it is
                    run.finish(None, str(error) or type(error).__name__)
                raise
            run.finish(pickle.loads(history.reports[-1]) if history.reports else None, None)
        schedule = self.run_config.checkpoint_config
        if (schedule.checkpoint_frequency or schedule.checkpoint_at_end) and run.latest is None:
            _notices.warn(
                "The run has no checkpoint: checkpoint_frequency and checkpoint_at_end do not "
                "apply to a training function of your own. Pass a checkpoint to report()."
            )
        result = Result._of(run.folder, run.record, list(history.reports))
        result.return_value = returned
        return result

    def _train_with_restarts(
        self, datasets: dict[str, "Dataset"], run: RunFolder, history: History
    ) -> Any:
        limit, restarts, pause = self.run_config.failure_config.max_failures, 0, 0.0
        resumption = None
        if self._data_config._resume_data:
            from headrace.train._resumption import Resumption

            resumption = Resumption(datasets)
            datasets = resumption.datasets
        while True:
            coordinator = Coordinator(
                run, history, self.scaling_config.num_workers, restarts != limit
            )
            start = run.latest
            try:
                return self._train_once(datasets, run, coordinator, resumption, restarts > 0)
            except TrainingFailedError as error:
                if restarts == limit:
                    raise
                restarts += 1
                point = "the beginning" if run.latest is None else run.latest.path
                _notices.warn(f"{error}\nRestart {restarts} of the workers, from {point}.")
            coordinator.rewind()
            if run.latest != start:
                pause = 0.0
            time.sleep(pause)  # a run that fails at once each time must not spin
            pause = min(2 * pause + 0.05, _LONGEST_PAUSE_SECONDS)

    def _train_once(
        self,
        datasets: dict[str, "Dataset"],
        run: RunFolder,
        coordinator: Coordinator,
        resumption: "Resumption | None",
        is_restart: bool,
    ) -> Any:
        size, settings = self.scaling_config.num_workers, self.backend_config
        loop = self.train_loop_per_worker
        config = {} if self.train_loop_config is None else self.train_loop_config
        train = functools.partial(_train, settings, loop, (config,) if _takes_config(loop) else ())
        backend = settings.backend_cls()
        workers = _workers.start(
            self.scaling_config, self.run_config.worker_runtime_env, coordinator, is_restart
        )
        node_ids = tuple(workers.node_ids)
        contexts = [
            TrainContext(rank, size, run.name, self.metadata or {}, node_ids, host)
            for rank, host in enumerate(workers.hosts)
        ]
        group = _workers.WorkerGroup(workers)
        with contextlib.ExitStack() as afterwards:
            afterwards.callback(coordinator.discard_drafts)
            afterwards.callback(workers.close)
            shards = self._data_config.configure(datasets, size, workers.handles, workers.node_ids)
            if len(shards) != size:
                raise ValueError(f"configure() gave {len(shards)} shards for {size} workers.")
            if resumption:
                shards = resumption.restored(shards, run.latest)
                coordinator.keep_positions(_positions.Encoder(shards))
            workers.begin(contexts, shards, run.folder, resumption is not None)
            del shards  # a traceback that holds this frame must not keep the pipelines running
            try:
                backend.on_start(group, settings)
                backend.on_training_start(group, settings)
                returned = group.execute(train)[0]
            except BaseException:
                workers.close()  # they may be stuck in their collective
                with contextlib.suppress(Exception):
                    backend.on_shutdown(group, settings)
                raise
            try:
                backend.on_shutdown(group, settings)
            except Exception as error:  # the model is trained, and must not be lost for this
                _notices.warn(f"{type(backend).__name__}.on_shutdown failed: {error}")
        coordinator.check_storage()
        return returned

    def _prepare_datasets(self) -> dict[str, "Dataset"]:
        datasets = {}
        for name, given in self.datasets.items():
            datasets[name] = given() if callable(given) else given
            if not hasattr(datasets[name], "streaming_split"):
                kind = type(datasets[name]).__name__
                raise TypeError(f"datasets[{name!r}] must be a Dataset, not {kind}.")
        if self._preprocessor is None:
            return datasets
        return _legacy.preprocess(self._preprocessor, datasets, self._data_config)


def _checked(name: str, config: _T | None, kind: type[_T]) -> _T:
    check_type(name, config, kind)
    return kind() if config is None else config


def _takes_config(loop: Callable[..., Any]) -> bool:
    signature = inspect.signature(loop)
    for count in (1, 0):
        with contextlib.suppress(TypeError):
            signature.bind(*[None] * count)
            return count == 1
    raise ValueError(f"train_loop_per_worker must take no argument or one, not {signature}.")


def _train(settings: BackendConfig, loop: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    session = _session._current("fit")
    with settings.train_func_context():
        try:
            value = loop(*arguments)
        except Exception as error:
            from headrace.runtime import _errors

            when, where = time.monotonic(), f"training rank {session.context.get_world_rank()}"
            session.sender.tell("fail", when, _errors.pack(error, where))
            raise
        session.sender.tell("finish", session.mark())
    return value if session.context.get_world_rank() == 0 else None
