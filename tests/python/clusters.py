"""A Ray cluster of several nodes on this machine, in a network that has only loopback.

As a command, it starts the nodes, runs a program on them, and returns its exit status:

    python tests/python/clusters.py [--nodes 2] [--cpus 4] [--ray] PROGRAM [ARGUMENT ...]

The program runs as under `headrace run --cluster`, or with --ray on Ray's own libraries. The
arguments of its `ray.init` that Ray refuses on a running cluster are dropped.
"""

import argparse
import contextlib
import ctypes
import functools
import importlib.util
import json
import os
import pathlib
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile

_HERE = os.path.abspath(__file__)
_PR_SET_CHILD_SUBREAPER = 36
_STORE_BYTES = 256 << 20
_REFUSED = (
    "_enable_object_reconstruction",
    "_node_name",
    "_system_config",
    "_temp_dir",
    "labels",
    "num_cpus",
    "num_gpus",
    "object_store_memory",
    "resources",
)
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # nodes take 127.0.0.1 as their address
    "RAY_AUTH_MODE": "disabled",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
}
_SYSTEM = {
    # A node that refuses connections is soon known to be dead. One that is slow still has 10 s.
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_failure_threshold": 4,
    # A worker that is started ahead lacks the job's runtime_env, and so would never be used.
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "enable_metrics_collection": False,
}


def _isolation():
    path = pathlib.Path(_HERE).parents[2] / "benchmarks" / "harness" / "isolation.py"
    return runpy.run_path(str(path))


def before_any_import_of_ray():
    """Ray reads these once, and a test may import it long before a cluster is entered."""
    os.environ.update({name: value for name, value in _SETTINGS.items() if name.startswith("RAY_")})


def is_isolated():
    """Whether loopback is all that this thread can reach."""
    return _isolation()["_interfaces_up"]() == {"lo"}


def why_not():
    """Returns why no cluster can be started from a test, or None."""
    if importlib.util.find_spec("ray") is None:
        return "Ray is not installed: make extras"
    if not is_isolated():
        return "Ray is only started in a network of its own, which needs root"
    return None


def for_test(*args, **kwargs):
    """Returns a Cluster, or skips the test where there can be none."""
    import pytest

    if reason := why_not():
        pytest.skip(reason)
    return Cluster(*args, **kwargs)


class Cluster:
    """While it is entered, `ray.init()` in this process and its children finds these nodes.

    `nodes` is their number, or the arguments of `add_node` for each. The first is the head, to
    which drivers connect. They belong to a keeper process, which ends them when this one goes.
    """

    def __init__(self, nodes=2, cpus=3, store_bytes=_STORE_BYTES):
        self._first = [{}] * nodes if isinstance(nodes, int) else nodes
        self._defaults = {"num_cpus": cpus, "object_store_memory": store_bytes}
        self.node_ids = []
        self.address = None

    def __enter__(self):
        assert is_isolated(), "Ray is only started in a network that has nothing but loopback"
        with contextlib.ExitStack() as undo:
            undo.callback(_restore_variables, dict(os.environ))
            home = tempfile.mkdtemp(prefix="ray")
            # Ray asks who its cloud provider is unless it finds this file.
            pathlib.Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
            for name in list(os.environ):
                if name.lower().endswith("_proxy") or name == "RAY_ADDRESS":
                    del os.environ[name]
            os.environ.setdefault("HF_HOME", os.path.expanduser("~/.cache/huggingface"))
            os.environ.setdefault("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
            os.environ.setdefault("AWS_DEFAULT_REGION", "us-west-2")
            os.environ.update(_SETTINGS, HOME=home, RAY_TMPDIR=home)
            self._keeper = subprocess.Popen(
                [sys.executable, _HERE, "--keep", home],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            undo.enter_context(self._keeper)
            for arguments in self._first:
                self.add_node(**arguments)
            os.environ["RAY_ADDRESS"] = self.address
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *exception):
        self._undo.close()

    def add_node(self, **arguments):
        """Takes `num_cpus`, `num_gpus`, `resources`, `labels` or `env_vars`. Returns the id."""
        self.address, node_id = self._ask("add", self._defaults | arguments)
        self.node_ids.append(node_id)
        return node_id

    def kill_node(self, node_id):
        """Ends all a node's processes at once, as the loss of its machine would."""
        self._ask("kill", node_id)
        self.node_ids.remove(node_id)

    def _ask(self, *request):
        print(json.dumps(request), file=self._keeper.stdin, flush=True)
        answer = self._keeper.stdout.readline()
        assert answer, f"The cluster could not {request[0]} a node."
        return json.loads(answer)


def _restore_variables(variables):
    os.environ.clear()
    os.environ.update(variables)


def _keep(home):
    """Does what the lines of its input say. At their end it removes all that it has started."""
    import psutil

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        _serve(answers)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        while left := psutil.Process().children(recursive=True):
            _kill(left)
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)


def _kill(processes):
    for process in processes:
        with contextlib.suppress(Exception):  # it has gone by itself
            process.kill()


def _serve(answers):
    import psutil
    from ray import cluster_utils

    cluster, nodes = cluster_utils.Cluster(enable_token_auth=False), {}
    for action, argument in map(json.loads, sys.stdin):
        answer = None
        if action == "add":
            head = {"include_dashboard": False, "no_monitor": True, "_system_config": _SYSTEM}
            node = cluster.add_node(**({} if nodes else head) | argument)
            nodes[node.node_id] = node
            answer = cluster.address, node.node_id
        else:
            raylet = psutil.Process(nodes[argument].all_processes["raylet"][0].process.pid)
            _kill([raylet, *raylet.children(recursive=True)])
            cluster.remove_node(nodes[argument], allow_graceful=False)
        print(json.dumps(answer), file=answers, flush=True)


def _drive(on_ray, command):
    """Runs the program in this process."""
    if not on_ray:
        from headrace.compat import _cluster_names

        _cluster_names.install()
    import ray

    init = ray.init

    @functools.wraps(init)
    def join(address=None, **arguments):
        if budget := arguments.get("object_store_memory"):
            os.environ["HEADRACE_BUDGET"] = str(int(budget))
        kept = {name: value for name, value in arguments.items() if name not in _REFUSED}
        return init(None if address == "local" else address, **kept)

    ray.init = join
    if on_ray:
        sys.argv[:], sys.path[0] = command, os.path.dirname(os.path.realpath(command[0]))
        runpy.run_path(command[0], run_name="__main__")
        return 0
    from headrace.cli._main import main

    sys.argv[1:] = ["run", "--cluster", *command]
    return main()


def _main():
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--cpus", type=int, default=4, help="for each node")
    parser.add_argument("--head-cpus", type=int, help="for the driver's node, if not as many")
    parser.add_argument("--store-mib", type=int, help="each node's object store")
    parser.add_argument("--ray", action="store_true", help="use Ray Data and Ray Train")
    parser.add_argument("--keep", help=argparse.SUPPRESS)
    parser.add_argument("--drive", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.keep:
        return _keep(options.keep)
    if options.drive:
        return _drive(options.ray, options.command)
    if not options.command:
        parser.error("no program")
    if not is_isolated():  # one that is may have a server that the program needs
        _isolation()["enter"]()
    # Ray Data keeps its blocks in the object store.
    store_bytes = (options.store_mib or (2048 if options.ray else _STORE_BYTES >> 20)) << 20
    head = {} if options.head_cpus is None else {"num_cpus": options.head_cpus}
    with Cluster([head] + [{}] * (options.nodes - 1), options.cpus, store_bytes):
        mode = ["--drive", "--ray"] if options.ray else ["--drive"]
        with subprocess.Popen([sys.executable, _HERE, *mode, *options.command]) as driver:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the driver too
            signal.signal(signal.SIGTERM, lambda number, _: driver.send_signal(number))
    return driver.returncode if driver.returncode >= 0 else 128 - driver.returncode


if __name__ == "__main__":
    sys.exit(_main())
