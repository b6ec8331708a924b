"""What a training function can ask and tell, inside its worker."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from headrace._missing import missing
from headrace.train import _checkpoint, _files, _positions, _reports
from headrace.train._checkpoint import Checkpoint
from headrace.train._config import check_type, refuse
from headrace.train._coordinator import Part
from headrace.train._report_options import (
    CheckpointConsistencyMode,
    CheckpointUploadMode,
    ReportedCheckpoint,
    ReportedCheckpointStatus,
)
from headrace.train.error import SessionMisuseError

if TYPE_CHECKING:
    from headrace.data import DataIterator

LOOPBACK = "127.0.0.1"


@dataclasses.dataclass(frozen=True)
class TrainContext:
    """A worker's place in its group."""

    _rank: int
    _world_size: int
    _experiment_name: str
    _metadata: dict[str, Any]
    _node_ids: tuple[str, ...] = ("",)
    """By rank."""
    _host: str = LOOPBACK

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise missing("TrainContext", name)

    def get_world_rank(self) -> int:
        """Returns this worker's number, from 0."""
        return self._rank

    def get_world_size(self) -> int:
        """Returns the number of workers."""
        return self._world_size

    def get_local_rank(self) -> int:
        """Returns this worker's number among those on its machine."""
        return self._node_ids[: self._rank].count(self._node_ids[self._rank])

    def get_local_world_size(self) -> int:
        """Returns the number of workers on this machine."""
        return self._node_ids.count(self._node_ids[self._rank])

    def get_node_rank(self) -> int:
        """Returns the number of this worker's machine."""
        return list(dict.fromkeys(self._node_ids)).index(self._node_ids[self._rank])

    def get_experiment_name(self) -> str:
        """Returns the run's name."""
        return self._experiment_name

    def get_metadata(self) -> dict[str, Any]:
        """Returns the `metadata` that the trainer was given."""
        return self._metadata


@dataclasses.dataclass(frozen=True)
class Session:
    context: TrainContext
    shards: Mapping[str, "DataIterator"]
    folder: _files.Folder
    sender: _reports.Outlet
    marker: _positions.Marker | None
    taken: set[str] = dataclasses.field(default_factory=set)
    """The shards that the function has asked for."""

    def mark(self) -> _positions.Mark:
        return self.marker.mark() if self.marker else ()


_session: Session | None = None


def begin(
    context: TrainContext,
    shards: Mapping[str, "DataIterator"],
    folder: _files.Folder,
    sender: _reports.Outlet,
    with_marks: bool,
) -> None:
    global _session
    marker = _positions.Marker(shards) if with_marks else None
    _session = Session(context, shards, folder, sender, marker)


def _current(caller: str) -> Session:
    if _session is None:
        raise SessionMisuseError(
            f"{caller}() works only inside a function that a trainer's fit() runs."
        )
    return _session


def get_context() -> TrainContext:
    """Returns the calling worker's rank, and the size of its group."""
    return _current("get_context").context


def get_dataset_shard(
    dataset_name: str | None = None, state_dict: Mapping[str, Any] | None = None
) -> "DataIterator":
    """Returns the calling worker's share of a dataset. Each iteration over it is one epoch.

    The name may be left out if the trainer has only one dataset. The first call for a dataset may
    pass what this rank's shard gave as `state_dict()` in an earlier run, to go on from there.
    """
    session = _current("get_dataset_shard")
    shards = session.shards
    if dataset_name is None and len(shards) == 1:
        dataset_name = next(iter(shards))
    if dataset_name is None or dataset_name not in shards:
        raise KeyError(f"The trainer has no dataset {dataset_name!r}. It has {list(shards)}.")
    if state_dict is not None and state_dict != {}:
        if session.marker:
            raise ValueError("Pass either state_dict or DataConfig(resume_data=True), not both.")
        if dataset_name in session.taken:
            raise ValueError(
                f"Only the first call of get_dataset_shard() for {dataset_name!r} takes a "
                "state_dict. Call the shard's load_state_dict() instead."
            )
        shards[dataset_name].load_state_dict(state_dict)
    session.taken.add(dataset_name)
    return shards[dataset_name]


def get_checkpoint() -> Checkpoint | None:
    """Returns the run's latest whole checkpoint, or else `resume_from_checkpoint`, or None.

    It first waits, for 30 s at most, until the other ranks have reported as often as this one.
    The checkpoint is then kept at least until this rank reports again.
    """
    latest: Checkpoint | None = _current("get_checkpoint").sender.ask("latest")
    return latest


def get_all_reported_checkpoints(
    consistency_mode: CheckpointConsistencyMode = CheckpointConsistencyMode.VALIDATED,
    timeout_s: float | None = None,
) -> list[ReportedCheckpoint]:
    """Returns the checkpoints kept, from worst to best.

    It waits, for `timeout_s` at most, until the other ranks have reported as often as this one.
    """
    check_type("consistency_mode", consistency_mode, CheckpointConsistencyMode)
    kept = _current("get_all_reported_checkpoints").sender.ask("checkpoints", timeout_s)
    status = ReportedCheckpointStatus.COMMITTED
    return [ReportedCheckpoint(checkpoint, metrics, status) for checkpoint, metrics in kept]


def report(
    metrics: dict[str, Any],
    checkpoint: Checkpoint | None = None,
    checkpoint_dir_name: str | None = None,
    checkpoint_upload_mode: CheckpointUploadMode = CheckpointUploadMode.SYNC,
    delete_local_checkpoint_after_upload: bool | None = None,
    checkpoint_upload_fn: Callable[[Checkpoint, str], Checkpoint] | None = None,
    validation: Any = False,
) -> None:
    """Sends the metrics, as they are now, to `fit()`. It is not a barrier.

    A checkpoint's files are copied to the run's folder before it returns. The files of all the
    ranks' k-th reports make one checkpoint, with rank 0's metrics, which exists once every rank
    has made that report or finished.

    >>> import pathlib, tempfile
    >>> from headrace import train
    >>> from headrace.train.data_parallel_trainer import DataParallelTrainer
    >>> def loop():
    ...     with tempfile.TemporaryDirectory() as folder:
    ...         pathlib.Path(folder, "weights.txt").write_text("0.25")
    ...         train.report({"loss": 0.5}, checkpoint=train.Checkpoint.from_directory(folder))
    >>> result = DataParallelTrainer(loop, run_config=train.RunConfig(storage_path="runs")).fit()
    >>> result.metrics, pathlib.Path(result.checkpoint.path, "weights.txt").read_text()
    ({'loss': 0.5}, '0.25')
    """
    if checkpoint_upload_fn or validation:
        refuse("report", checkpoint_upload_fn=checkpoint_upload_fn, validation=validation)
    if not isinstance(metrics, dict):
        raise TypeError(f"report() takes a dict of metrics, not {type(metrics).__name__}.")
    if checkpoint is None:
        session = _current("report")
        session.sender.tell("report", _reports.snapshot(metrics), session.mark())
        return
    _checkpoint.check("checkpoint", checkpoint)
    check_type("checkpoint_upload_mode", checkpoint_upload_mode, CheckpointUploadMode)
    if checkpoint_upload_mode is CheckpointUploadMode.NO_UPLOAD:
        raise NotImplementedError("Headrace does not implement checkpoint_upload_mode=NO_UPLOAD.")
    delete = delete_local_checkpoint_after_upload
    if delete is None:
        delete = checkpoint_upload_mode is CheckpointUploadMode.ASYNC
    session, source = _current("report"), _checkpoint.folder_of(checkpoint)
    name = _checked_folder_name(checkpoint_dir_name)
    part = Part(str(source), source.contents(), name, _reports.snapshot(metrics), type(checkpoint))
    _store(session, source, part)
    if delete and not session.folder.holds(source):
        source.remove(part.files)


def _checked_folder_name(name: str | None) -> str | None:
    if name is None:
        return None
    if not _files.is_inside(tidy := os.path.normpath(name)):
        raise ValueError(f"checkpoint_dir_name must name a folder in the run's, not {name!r}.")
    return tidy


def _store(session: Session, source: _files.Folder, part: Part) -> None:
    is_stored, mark = False, session.mark()
    with session.sender.turn:
        try:
            folder, files = session.sender.ask("begin_checkpoint", part)
            source.copy(files, session.folder / folder)
            is_stored = True
        finally:
            session.sender.ask("end_checkpoint", part.metrics, mark, is_stored)
