"""Tries a cluster whose nodes each have a network and processes of their own. It needs root.

    python tests/python/bridged.py

The nodes are joined by a bridge, inside a network that has no route out. Ray keeps its default
health checks, so the whole takes about four minutes.
"""

import contextlib
import os
import pathlib
import subprocess
import sys
import tempfile
import time

import loopback

NODES = 4
HEAD = "10.77.0.1"
ADDRESS = f"{HEAD}:6379"
ROWS = 1500


def ip(*words, inside=()):
    subprocess.run([*inside, "ip", *" ".join(words).split()], check=True)


class Machine:
    """Its first process waits for its input to end. With that one, all its others go."""

    def __init__(self, number):
        self.address, self._link = f"10.77.0.{number}", f"node{number}"
        own = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
        self._outside = subprocess.Popen(
            [*own, "sh", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._outside.stdout.readline()
        children = f"/proc/{self._outside.pid}/task/{self._outside.pid}/children"
        first = pathlib.Path(children).read_text().strip()
        self.inside = ["nsenter", "--target", first, "--net", "--pid", "--mount", "--wd"]
        ip(f"link add {self._link} type veth peer name eth0 netns {first}")
        ip(f"link set {self._link} master bridge0 up")
        for words in (f"addr add {self.address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            ip(words, inside=self.inside)
        logs = pathlib.Path(os.environ["RAY_TMPDIR"], "ray")
        logs.mkdir(exist_ok=True)
        subprocess.run([*self.inside, "mount", "-t", "tmpfs", "none", logs], check=True)
        role = ["--head", "--include-dashboard=false"] if number == 1 else ["--address", ADDRESS]
        start = [sys.executable, "-m", "ray.scripts.scripts", "start", *role, "--num-cpus=2"]
        settings = [f"--node-ip-address={self.address}", f"--object-store-memory={256 << 20}"]
        subprocess.run([*self.inside, *start, *settings], check=True, stdout=subprocess.DEVNULL)

    def cut(self):
        ip(f"link set {self._link} nomaster")

    def heal(self):
        ip(f"link set {self._link} master bridge0")

    def kill(self):
        self._outside.stdin.close()
        self._outside.wait()


def keep_machines():
    """Runs the driver on the first, and does to the others what it asks."""
    loopback.enter()
    assert subprocess.check_output(["ip", "-o", "link"]).count(b"\n") == 1, "it needs root"
    ip("link add bridge0 up type bridge")
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as undo:
        pathlib.Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        os.environ.update(
            HOME=home, RAY_TMPDIR=home, RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE="disabled"
        )
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"  # at 0, a node keeps to loopback
        machines = {}
        for number in range(1, NODES + 1):
            machines[number] = Machine(number)
            undo.callback(machines[number].kill)
        command = [*machines[1].inside, sys.executable, __file__, "--drive"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
            for line in driver.stdout:
                print(line, end="", flush=True)
                if line.startswith("now: "):
                    _, action, number = line.split()
                    getattr(machines[int(number)], action)()
    return driver.returncode


def drive():
    import threading

    import numpy as np
    import pandas as pd
    import ray
    from pipelines import heavy, is_intact

    import headrace
    from headrace.train import RunConfig, ScalingConfig
    from headrace.train.xgboost import XGBoostTrainer

    def now(action, number):
        print(f"now: {action} {number}", flush=True)

    @contextlib.contextmanager
    def trial(name):
        start = time.monotonic()
        yield
        print(f"ok: {name}, in {time.monotonic() - start:.0f} s", flush=True)

    def read(rows, event=None):
        received = []
        for batch in rows.iter_batches(batch_size=5):
            assert is_intact(batch)
            received += batch["id"].tolist()
            if event and len(received) == 100:
                event()
        return received, rows.stats()

    class Consumer:
        def read(self, shard, event):
            return read(shard, event)

    actors = []

    def read_on(numbers, event=None):
        ids = [node_ids[f"10.77.0.{number}"] for number in numbers]
        shards = heavy(ROWS, 2).streaming_split(len(ids), equal=True, locality_hints=ids)
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        consumer = ray.remote(num_cpus=0)(Consumer)
        actors[:] = [consumer.options(scheduling_strategy=here(n, False)).remote() for n in ids]
        ray.get([actor.__ray_ready__.remote() for actor in actors])
        return [a.read.remote(shard, event) for a, shard in zip(actors, shards, strict=True)]

    path = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.getenv("PYTHONPATH")]))
    headrace.init(
        ADDRESS,
        object_store_memory=128 << 20,
        runtime_env={"env_vars": {"PYTHONPATH": path}},
        _node_ip_address=HEAD,
    )
    node_ids = {node["NodeManagerAddress"]: node["NodeID"] for node in ray.nodes()}
    assert len(node_ids) == NODES

    with trial("an equal split, with a consumer on each node"):
        shares, stats = zip(*ray.get(read_on(range(1, NODES + 1))), strict=True)
        assert {len(share) for share in shares} == {ROWS // NODES}
        assert sorted(np.concatenate(shares)) == list(range(ROWS))
        print(stats[0])

    with trial("XGBoost on two nodes"):
        x = np.random.default_rng(0).normal(size=(20_000, 2))
        frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": (x[:, 0] > x[:, 1]) * 1})
        result = XGBoostTrainer(
            params={"objective": "binary:logistic", "eval_metric": "error"},
            label_column="y",
            datasets={"train": headrace.data.from_pandas(frame).sort("y")},
            scaling_config=ScalingConfig(num_workers=2, placement_strategy="STRICT_SPREAD"),
            run_config=RunConfig(storage_path=os.environ["HOME"]),
        ).fit()
        model = XGBoostTrainer.get_model(result.checkpoint)
        assert ((model.inplace_predict(frame[["a", "b"]]) > 0.5) == frame["y"]).mean() > 0.97

    def cut_briefly():
        now("cut", 2)
        threading.Timer(8, now, ("heal", 2)).start()

    with trial("a partition of 8 s heals"):
        received, stats = read(heavy(ROWS, 2), cut_briefly)
        assert received == list(range(ROWS)) and "Retries" not in stats
        assert sum(node["Alive"] for node in ray.nodes()) == NODES

    with trial("a killed node's tasks run again"):
        received, stats = read(heavy(ROWS, 2), lambda: now("kill", 4))
        assert received == list(range(ROWS)) and "Retries" in stats

    with trial("a lasting partition fails its own consumer, and the other has its whole share"):
        wanted = ray.get(read_on([1, 3]))[0][0]
        staying, cut_off = read_on([1, 3], lambda: time.sleep(3))
        time.sleep(2)
        now("cut", 3)
        assert ray.get(staying)[0] == wanted
        print("the consumer that stays has finished", flush=True)
        try:
            ray.get(cut_off)
        except ray.exceptions.RayError as error:
            print(f"{type(error).__name__}: {error}")
        else:
            raise AssertionError("the consumer that was cut off has finished")


if __name__ == "__main__":
    sys.exit(drive() if sys.argv[1:] == ["--drive"] else keep_machines())
