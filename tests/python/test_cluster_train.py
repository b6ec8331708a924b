"""Trainers whose workers are actors on two nodes of Ray's."""

import concurrent.futures
import os
import pathlib
import tempfile
import threading
import time

import clusters
import numpy as np
import pandas as pd
import pytest

import headrace
from headrace import train
from headrace.train import Checkpoint, DataConfig, FailureConfig, RunConfig, ScalingConfig
from headrace.train.data_parallel_trainer import DataParallelTrainer

SPREAD = ScalingConfig(num_workers=2, placement_strategy="STRICT_SPREAD")


@pytest.fixture(scope="module")
def cluster():
    nodes = [{"labels": {"zone": "a"}}, {"labels": {"zone": "b"}, "num_gpus": 2}]
    with clusters.for_test(nodes, cpus=2) as started:
        headrace.shutdown()
        with headrace.init(started.address, object_store_memory=64 << 20):
            yield started


def fit(loop, scaling=SPREAD, **arguments):
    return DataParallelTrainer(loop, scaling_config=scaling, **arguments).fit()


def test_ranks_of_a_node_are_adjacent_and_share_the_rows(cluster):
    class Watching(DataConfig):
        def configure(self, datasets, world_size, worker_handles, worker_node_ids):
            self.node_ids = worker_node_ids
            return super().configure(datasets, world_size, worker_handles, worker_node_ids)

    def loop():
        context = train.get_context()
        place = context.get_node_rank(), context.get_local_rank(), context.get_local_world_size()
        rows = [row["id"] for row in train.get_dataset_shard().iter_rows()]
        node = headrace.get_runtime_context().get_node_id()
        on_main = threading.current_thread() is threading.main_thread()
        with tempfile.TemporaryDirectory() as folder:
            pd.to_pickle((place, node, on_main, rows), f"{folder}/{context.get_world_rank()}")
            train.report({}, checkpoint=Checkpoint.from_directory(folder))

    config = Watching()
    scaling = ScalingConfig(num_workers=3, label_selector=[{"zone": zone} for zone in "bab"])
    result = fit(loop, scaling, datasets={"train": headrace.data.range(99)}, dataset_config=config)
    told = [pd.read_pickle(f"{result.checkpoint.path}/{rank}") for rank in range(3)]
    places, nodes, on_main, rows = zip(*told, strict=True)
    first, second = cluster.node_ids
    assert places == ((0, 0, 2), (0, 1, 2), (1, 0, 1)) and all(on_main)
    assert list(nodes) == config.node_ids == [second, second, first]
    assert list(map(len, rows)) == [33] * 3 and sorted(np.concatenate(rows)) == list(range(99))


def test_every_report_arrives_in_order_before_the_ranks_own_error(cluster, tmp_path):
    class Diverged(ArithmeticError):
        pass

    def loop():
        if train.get_checkpoint() is None:
            for step in range(25_000):
                train.report({"step": step})
            with tempfile.TemporaryDirectory() as folder:
                pathlib.Path(folder, "state").touch()
                is_first = train.get_context().get_world_rank() == 0
                train.report({"step": -1}, Checkpoint.from_directory(folder) if is_first else None)
            if not is_first:  # the checkpoint needs the report that it has just made
                raise Diverged("at the end")
            time.sleep(100)

    with pytest.raises(train.TrainingFailedError, match="rank 1") as failure:
        fit(loop, run_config=RunConfig("run", tmp_path))
    assert isinstance(failure.value.__cause__, Diverged)
    assert train.Result.from_path(tmp_path / "run").best_checkpoints[-1][1] == {"step": -1}


def test_torch_forms_a_group_across_nodes(cluster):
    torch = pytest.importorskip("torch")
    from headrace.train.torch import TorchTrainer

    def loop():
        total = torch.tensor([1 + int(os.environ["NODE_RANK"]), int(os.environ["LOCAL_RANK"])])
        torch.distributed.all_reduce(total)
        for step in range(300):
            train.report({"step": step})
        return total.tolist()

    result = TorchTrainer(loop, scaling_config=SPREAD).fit()
    assert result.return_value == [3, 0]
    assert list(result.metrics_dataframe["step"]) == list(range(300))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_trees_learn_from_the_rows_of_both_nodes(cluster, library):
    from headrace.train.lightgbm import LightGBMTrainer
    from headrace.train.xgboost import XGBoostTrainer

    frame = pd.DataFrame({"x": np.arange(400.0), "y": np.repeat([0.0, 10.0], 200)})
    halves = [headrace.data.from_pandas(half) for half in (frame[:200], frame[200:])]

    class Halves(DataConfig):
        def configure(self, *arguments):
            return [{"train": half.iterator()} for half in halves]

    kind, extra = (LightGBMTrainer, {})
    if library == "xgboost":
        kind, extra = XGBoostTrainer, {"external_memory": True}
    trainer = kind(
        params={"learning_rate": 0.5},
        label_column="y",
        num_boost_round=10,
        datasets={"train": headrace.data.from_pandas(frame)},
        dataset_config=Halves(),
        scaling_config=SPREAD,
        **extra,
    )
    model, ends = kind.get_model(trainer.fit().checkpoint), frame[["x"]].iloc[[0, -1]]
    predict = model.inplace_predict if library == "xgboost" else model.predict
    np.testing.assert_allclose(predict(ends), [0, 10], atol=0.1)


def test_worker_goes_where_its_gpu_is(cluster):
    def loop():
        return headrace.get_runtime_context().get_node_id(), os.environ["CUDA_VISIBLE_DEVICES"]

    scaling = ScalingConfig(use_gpu=True, resources_per_worker={"GPU": 2})
    assert fit(loop, scaling).return_value == (cluster.node_ids[1], "0,1")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"num_workers": 5}, "they need 5 CPU, and the nodes have 4"),
        ({"resources_per_worker": {"CPU": 3}}, "each needs 3 CPU, and the nodes have at most 2"),
        ({"num_workers": 3, "resources_per_worker": {"CPU": 1.2}}, "the nodes hold only 2"),
        ({"resources_per_worker": {"disk": 1}}, "they need 1 disk, and the nodes have 0"),
        ({"accelerator_type": "T4"}, "accelerator_type:T4, and the nodes have 0"),
        ({"num_workers": 3, "placement_strategy": "STRICT_PACK"}, "none holds more than 2"),
        ({"num_workers": 3, "placement_strategy": "STRICT_SPREAD"}, "needs 3 nodes, and only 2"),
        ({"label_selector": {"zone": "!in(a,b)"}}, "no node has the labels"),
        ({"use_gpu": True, "label_selector": {"zone": "a"}}, "1 GPU, and the nodes with the la"),
    ],
)
def test_request_that_cannot_be_met_says_what_is_short(cluster, monkeypatch, fields, message):
    monkeypatch.setenv("HEADRACE_WAIT_FOR_NODES", "0")
    monkeypatch.setattr("headrace.cluster._placement._LOOK_SECONDS", 0.05)
    with pytest.raises(ValueError, match=message):
        fit(lambda: None, ScalingConfig(**fields))


def test_storage_that_another_node_cannot_see_is_named(cluster, tmp_path, monkeypatch):
    folder = os.open(tmp_path, os.O_RDONLY)
    # Only this process finds the folder by this path, as if it were on a disk of its own.
    private = f"/proc/self/fd/{os.dup2(folder, 900)}"
    try:
        with pytest.raises(FileNotFoundError, match=f"on node {cluster.node_ids[1]}, cannot see"):
            fit(lambda: None, run_config=RunConfig(storage_path=private))
    finally:
        os.close(folder)
        os.close(900)


def test_lost_node_restarts_the_group_once_another_joins(cluster, tmp_path, caplog):
    def loop():
        if checkpoint := train.get_checkpoint():
            return pathlib.Path(checkpoint.path, "state").read_text()
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "state").write_text("saved")
            train.report({}, checkpoint=Checkpoint.from_directory(folder))
        train.get_checkpoint()
        (tmp_path / "running").touch()
        return time.sleep(100)

    def until(condition):
        while not condition():
            assert not concurrent.futures.wait([run], timeout=0.02).done, run.result()

    config = RunConfig("run", tmp_path, failure_config=FailureConfig(max_failures=1))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        run = pool.submit(fit, loop, run_config=config)
        until((tmp_path / "running").exists)
        cluster.kill_node(cluster.node_ids[1])
        until(lambda: "STRICT_SPREAD needs 2 nodes, and only 1" in caplog.text)
        cluster.add_node()
        assert run.result().return_value == "saved"
