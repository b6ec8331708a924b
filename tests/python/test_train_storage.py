"""Runs whose folder is on S3 or another file system."""

import pickle

import faulty
import pyarrow.fs
import pytest
from training import fit, folders, kept_steps, save, steps, texts

from headrace import train
from headrace.train import Checkpoint, CheckpointConfig, Result

pytestmark = pytest.mark.usefixtures("job")


def test_run_on_an_fsspec_file_system(tmp_path):
    filesystem = pytest.importorskip("fsspec.implementations.dirfs").DirFileSystem(
        str(tmp_path), target_protocol="file"
    )
    result = fit(steps(3), "runs", filesystem=filesystem, keep=CheckpointConfig(2))
    assert kept_steps(Result.from_path(result.path, result.filesystem)) == [1, 2]
    assert len(folders(tmp_path / "runs/run")) == 2


def test_storage_that_workers_do_not_share_is_an_error():
    pytest.importorskip("fsspec")
    with pytest.raises(train.TrainingFailedError, match="all the workers share"):
        fit(steps(1), "memory://runs")


def test_run_on_s3_is_pruned_resumed_and_read_back(s3):
    keep, storage = CheckpointConfig(2), f"{s3.uri}/runs"
    with pytest.raises(train.TrainingFailedError, match="stopped"):
        fit(steps(3, fail=True), storage, keep=keep)
    result = pickle.loads(pickle.dumps(fit(steps(4), storage, keep=keep, workers=2)))
    assert (result.path, result.return_value) == (f"{s3.name}/runs/run", 3)
    assert kept_steps(result) == kept_steps(Result.from_path(f"{storage}/run")) == [2, 3]
    assert Result.from_path(result.path, result.filesystem).checkpoint == result.checkpoint
    assert len(s3.fs.get_file_info(pyarrow.fs.FileSelector(result.path))) == 3
    result.checkpoint.set_metadata({"a": 1})
    assert Checkpoint(f"s3://{result.checkpoint.path}").get_metadata() == {"a": 1}


def test_named_checkpoint_on_a_given_s3_file_system(s3):
    def loop():
        for step in range(2):
            save({}, {f"deep/{step}.gz": step}, checkpoint_dir_name="last")

    assert texts(fit(loop, s3.name, filesystem=s3.fs).checkpoint) == {"deep/1.gz": "1"}
    assert s3.keys() == ["run/headrace_run.json", "run/last/deep/1.gz"]


@pytest.mark.parametrize("fault", [503, "cut"])
def test_passing_faults_of_s3_do_not_spoil_a_download(s3, monkeypatch, fault):
    fit(steps(3), s3.uri)
    with faulty.Proxy(s3.port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        proxy.fault = faulty.one_in(2, fault, lambda request: request.command == "GET")
        assert kept_steps(Result.from_path(f"{s3.uri}/run")) == [0, 1, 2] and proxy.fault.failed


def test_storage_that_refuses_fails_before_training(s3, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(OSError, match=s3.name) as caught:
        fit((tmp_path / "trained").touch, s3.uri)
    assert "wrong-secret" not in str(caught.value) and not (tmp_path / "trained").exists()
