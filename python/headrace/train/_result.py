"""How a training run ends."""

import os
import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

from headrace._missing import missing
from headrace.train import _metrics, _record
from headrace.train._checkpoint import Checkpoint
from headrace.train._files import Folder

if TYPE_CHECKING:
    import pyarrow.fs


class TrainingFailedError(RuntimeError):
    """`fit()` failed. The error behind it is its `__cause__`."""


class WorkerGroupError(TrainingFailedError):
    """A worker raised or died. `worker_failures` has its error, by rank."""

    def __init__(self, error_message: str, worker_failures: dict[int, BaseException]) -> None:
        super().__init__(error_message)
        self.worker_failures = worker_failures

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.worker_failures), vars(self)


class ControllerError(TrainingFailedError):
    """Ray's error for a failure outside the workers. Headrace raises that failure itself."""


class NCCLHangError(WorkerGroupError):
    """Ray's error for a collective that hangs. Headrace does not raise it."""


class PreemptionError(TrainingFailedError):
    """Ray's error for a node that is taken away. Headrace does not raise it."""


class Result:
    """What a run left.

    `metrics` is rank 0's last report, and `return_value` what its function returned.
    `checkpoint` is the latest one. `best_checkpoints` has all that were kept, each with its
    metrics, from worst to best. `path` is the run's folder on `filesystem`.
    """

    def __init__(
        self,
        metrics: dict[str, Any] | None,
        checkpoint: Checkpoint | None,
        error: BaseException | None,
        path: str,
        *,
        best_checkpoints: list[tuple[Checkpoint, dict[str, Any]]] | None = None,
        return_value: Any = None,
    ) -> None:
        self.metrics = metrics
        self.checkpoint = checkpoint
        self.error = error
        self.path = path
        self.best_checkpoints = best_checkpoints or []
        self.return_value = return_value
        self._folder: Folder | None = None
        self._reports: Sequence[bytes] = ()

    def __repr__(self) -> str:
        names = ["error"] * (self.error is not None) + ["metrics", "path", "checkpoint"]
        return "Result(\n" + "".join(f"  {n}={getattr(self, n)!r},\n" for n in names) + ")"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise missing("Result", name)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], storage_filesystem: Any = None) -> Self:
        """Reads what a run has stored so far, whether it has finished, failed or been killed.

        >>> from headrace import train
        >>> from headrace.train.data_parallel_trainer import DataParallelTrainer
        >>> run = train.RunConfig(name="trial", storage_path="runs")
        >>> _ = DataParallelTrainer(lambda: train.report({"loss": 0.5}), run_config=run).fit()
        >>> train.Result.from_path("runs/trial").metrics
        {'loss': 0.5}
        """
        folder = Folder.at(path, storage_filesystem)
        if (record := _record.read(folder)) is None:
            raise RuntimeError(
                f"{folder} is not the folder of a Headrace run: it has no {_record.FILE}. "
                "Pass Result.path, and Result.filesystem too unless it is local."
            )
        return cls._of(folder, record, [pickle.dumps(each.metrics) for each in record.checkpoints])

    @classmethod
    def _of(cls, folder: Folder, record: _record.Record, reports: Sequence[bytes]) -> Self:
        latest = record.checkpoints[-1] if record.checkpoints else None
        result = cls(
            latest.metrics if latest and record.metrics is None else record.metrics,
            latest.checkpoint(folder) if latest else None,
            None if record.error is None else TrainingFailedError(record.error),
            folder.path,
            best_checkpoints=[(each.checkpoint(folder), each.metrics) for each in record.ranked()],
        )
        result._folder, result._reports = folder, reports
        return result

    @property
    def filesystem(self) -> "pyarrow.fs.FileSystem":
        """The file system that `path` is on."""
        return (self._folder or Folder.at(self.path)).filesystem

    @property
    def metrics_dataframe(self) -> Any:
        """A pandas frame of rank 0's reports, or of the latest 8 MiB of them; None without any.

        After `from_path` it has only the metrics of the checkpoints.
        """
        import pandas as pd

        return pd.DataFrame(map(pickle.loads, self._reports)) if self._reports else None

    def get_best_checkpoint(self, metric: str, mode: str) -> Checkpoint:
        """Returns the kept checkpoint with the "max" or "min" of `metric`. NaN is the worst."""
        if mode not in ("max", "min"):
            raise ValueError(f"mode must be 'max' or 'min', not {mode!r}.")
        if not self.best_checkpoints:
            raise RuntimeError(f"The run in {self.path} has no checkpoint.")
        scored = [p for p in self.best_checkpoints if _metrics.score(p[1], metric) is not None]
        if not scored:
            names = list(self.best_checkpoints[-1][1])
            raise RuntimeError(f"No checkpoint has a number under {metric!r}. They have {names}.")
        return max(scored, key=lambda pair: _metrics.merit(pair[1], metric, mode))[0]
