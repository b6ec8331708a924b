"""A run's folder: its record, and how it passes from one run to the next."""

import math
import os
import pathlib
import shutil
import signal
import subprocess
import sys

import pytest
from training import fit, folders, kept_steps, next_step, rank, save, steps, texts, texts_in

from headrace import train
from headrace.train import Checkpoint, CheckpointConfig, Result, _files
from headrace.train.data_parallel_trainer import DataParallelTrainer

pytestmark = pytest.mark.usefixtures("job")
HERE = pathlib.Path(__file__).parent


def test_finished_runs_name_starts_afresh_and_its_checkpoints_stay(tmp_path):
    old = fit(steps(3, label="old"), tmp_path)
    with pytest.raises(train.TrainingFailedError):
        fit(steps(0, fail=True), tmp_path)
    assert kept_steps(Result.from_path(old.path)) == [0, 1, 2]
    new = fit(steps(2, label="new"), tmp_path, keep=CheckpointConfig(1))
    assert new.return_value == 0 and kept_steps(Result.from_path(new.path)) == [1]
    assert texts(old.checkpoint) == {"step": "2", "label": "old"}


def test_unfinished_runs_name_resumes_it(tmp_path, caplog):
    with pytest.raises(train.TrainingFailedError):
        fit(steps(2, fail=True), tmp_path)
    failed = Result.from_path(tmp_path / "run")
    assert "stopped" in str(failed.error) and failed.metrics == {"step": 1}
    result = fit(steps(4), tmp_path, workers=2)
    assert result.return_value == 2 and kept_steps(result) == [0, 1, 2, 3]
    assert result.metrics_dataframe["step"].tolist() == [0, 1, 2, 3]
    assert Result.from_path(result.path).error is None and "Resuming" in caplog.text


def test_resume_from_checkpoint_gives_way_only_to_the_run_that_it_started(tmp_path):
    with pytest.raises(train.TrainingFailedError):
        fit(steps(3, fail=True), tmp_path)
    start = Result.from_path(tmp_path / "run").best_checkpoints[0][0]
    options = {"resume_from_checkpoint": start, "keep": CheckpointConfig(1)}
    with pytest.raises(train.TrainingFailedError):
        fit(steps(2, fail=True), tmp_path, **options)
    assert fit(steps(5), tmp_path, **options).return_value == 2
    assert fit(steps(5), tmp_path, **options).return_value == 1


def test_named_folder_is_replaced_but_for_files_that_others_put_there(tmp_path):
    fit(lambda: save({}, {"old": 1, "step": 0}, checkpoint_dir_name="best"), tmp_path)
    (tmp_path / "run/best/notes").write_text("mine")
    result = fit(lambda: save({}, {"step": 1}, checkpoint_dir_name="best"), tmp_path, workers=2)
    assert result.checkpoint.path == str(tmp_path / "run/best")
    assert texts(result.checkpoint) == {"step": "1", "notes": "mine"}
    assert folders(tmp_path / "run") == ["best"]


def test_pruning_leaves_files_that_others_put_there(tmp_path):
    def loop():
        save({}, {"deep/step": 0}, checkpoint_dir_name="first")
        (tmp_path / "run/first/notes").write_text("mine")
        save({}, {"step": 1})

    fit(loop, tmp_path, keep=CheckpointConfig(1))
    assert os.listdir(tmp_path / "run/first") == ["notes"]


@pytest.mark.parametrize("name", [None, "latest"])
def test_only_whole_checkpoints_are_visible_between_any_two_writes(tmp_path, monkeypatch, name):
    seen = []

    def watched(write):
        def call(*args, **kwargs):
            write(*args, **kwargs)
            kept = Result.from_path(tmp_path / "run").best_checkpoints
            seen.append([(metrics["step"], texts(checkpoint)) for checkpoint, metrics in kept])

        return call

    def loop():
        for step in range(4):
            save({"step": step}, {f"{rank()}": step}, checkpoint_dir_name=name)

    for method in ("write", "remove", "_copy_file"):
        monkeypatch.setattr(_files.Folder, method, watched(getattr(_files.Folder, method)))
    for _ in range(2):
        fit(loop, tmp_path, workers=2, keep=CheckpointConfig(1))
    counts = [len(kept) for kept in seen]
    assert all(counts[counts.index(1) :])
    assert all(files == {"0": f"{n}", "1": f"{n}"} for kept in seen for n, files in kept)


KILLED = """
import os, signal, sys, time
from training import fit, rank, save, train
driver = os.getpid()

def loop():
    save({"step": 0}, {"step": 0})
    train.get_all_reported_checkpoints()
    if rank() == 0:
        save({"step": 1}, {"step": 1})
        os.kill(driver, signal.SIGKILL)
    time.sleep(600)

fit(loop, sys.argv[1], workers=2)
"""


def test_killed_run_resumes_from_its_last_whole_checkpoint(tmp_path):
    path = os.pathsep.join(map(os.path.abspath, [HERE, *sys.path]))
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, tmp_path],
        env={**os.environ, "PYTHONPATH": path, "TMPDIR": str(tmp_path)},
        timeout=60,
    )
    assert killed.returncode == -signal.SIGKILL and len(folders(tmp_path / "run")) == 2
    assert kept_steps(Result.from_path(tmp_path / "run")) == [0]
    (tmp_path / "run/.headrace-draft-0123").write_text("half a record")
    assert fit(next_step, tmp_path).return_value == 1
    assert len(os.listdir(tmp_path / "run")) == 2


def test_run_whose_name_is_in_use_gets_another_folder(tmp_path):
    def loop():
        save({"step": 7}, {"step": 7})
        return fit(steps(1), tmp_path)

    outer = fit(loop, tmp_path)
    assert kept_steps(Result.from_path(outer.path)) == [7]
    assert kept_steps(Result.from_path(outer.return_value.path)) == [0]


def test_unnamed_runs_do_not_collide_and_write_home_only_for_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    DataParallelTrainer(lambda: train.report({})).fit()
    assert os.listdir(tmp_path) == []
    paths = {DataParallelTrainer(steps(1)).fit().path for _ in range(3)}
    assert len(paths) == 3 and paths == set(map(str, (tmp_path / "ray_results").iterdir()))


def test_async_mode_stores_the_files_and_deletes_the_local_ones(tmp_path):
    (tmp_path / "local").mkdir()
    (tmp_path / "local/step").write_text("0")
    local, mode = Checkpoint(tmp_path / "local"), train.CheckpointUploadMode.ASYNC
    result = fit(lambda: train.report({}, local, checkpoint_upload_mode=mode), tmp_path)
    assert texts(result.checkpoint) == {"step": "0"} and not (tmp_path / "local").exists()


def test_failed_commit_fails_the_run_and_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    write = _files.Folder.write

    def fill_up(folder, name, data):
        if b'"step": 1' in data:
            raise OSError("No space left on device")
        write(folder, name, data)

    monkeypatch.setattr(_files.Folder, "write", fill_up)
    with pytest.raises(train.TrainingFailedError, match=r"commit .*run: No space"):
        fit(steps(2), tmp_path)
    assert kept_steps(Result.from_path(tmp_path / "run")) == [0]


def test_record_of_version_1_opens_and_resumes(tmp_path):
    shutil.copytree(HERE / "fixtures/run_v1", tmp_path / "run")
    result = Result.from_path(tmp_path / "run")
    assert kept_steps(result) == [1, 0] and math.isnan(result.metrics["loss"])
    assert fit(next_step, tmp_path).return_value == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "has version 2"),
        ("{", "", "is damaged"),
        ('"folder": "', '"folder": "../', "is damaged"),
        ('"finished": false', '"finished": "no"', "is damaged.*finished"),
        ('"files": [', '"files": "ab", "": [', "is damaged.*files"),
        ('"score_order": "', '"score_order": "up', "is damaged.*score_order"),
        pytest.param("{", "[" * 100_000, "is damaged", id="nested"),
    ],
)
def test_unreadable_record_is_named_and_left_alone(tmp_path, old, new, message):
    shutil.copytree(HERE / "fixtures/run_v1", tmp_path / "run")
    record = tmp_path / "run/headrace_run.json"
    record.write_text(record.read_text().replace(old, new))
    before = texts_in(tmp_path)
    for use in (lambda: Result.from_path(tmp_path / "run"), lambda: fit(next_step, tmp_path)):
        with pytest.raises(ValueError, match=f"run/headrace_run.json {message}"):
            use()
    assert texts_in(tmp_path) == before


def test_bad_arguments_are_named(tmp_path):
    here = Checkpoint(tmp_path)
    for kind, name, use in [
        (ValueError, "num_to_keep", lambda: CheckpointConfig(0)),
        (ValueError, "score_order", lambda: CheckpointConfig(checkpoint_score_order="up")),
        (ValueError, "max_failures", lambda: train.FailureConfig(-2)),
        (TypeError, "failure_config", lambda: train.RunConfig(failure_config=3)),
        (TypeError, "from_directory", lambda: train.report({}, checkpoint="folder")),
        (TypeError, "resume_from", lambda: DataParallelTrainer(id, resume_from_checkpoint="a")),
        (RuntimeError, "not the folder of a", lambda: Result.from_path(tmp_path)),
        (RuntimeError, "dir_name", lambda: fit(lambda: train.report({}, here, "../up"), tmp_path)),
    ]:
        with pytest.raises(kind, match=name):
            use()
