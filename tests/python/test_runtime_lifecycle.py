"""Starting and ending jobs."""

import os
import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import headrace
from headrace.exceptions import EngineError


@pytest.fixture(autouse=True)
def no_job():
    headrace.shutdown()
    yield
    headrace.shutdown()


@headrace.remote
class Sleeper:
    def pid(self):
        return os.getpid()

    def sleep(self):
        time.sleep(600)


def test_import_loads_nothing_else():
    program = (
        "import sys; before = set(sys.modules); import headrace; "
        "print(*(name for name in set(sys.modules) - before if 'importlib' not in name))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(loaded) <= {"headrace", "warnings"}


def test_first_use_starts_a_job_and_init_then_refuses():
    assert not headrace.is_initialized()
    ref = headrace.put(1)
    assert headrace.is_initialized()
    with pytest.raises(RuntimeError, match="ignore_reinit_error"):
        headrace.init()
    headrace.init(ignore_reinit_error=True)
    assert headrace.get(ref) == 1


def test_shutdown_leaves_nothing_and_the_next_job_works():
    def leftovers():
        process = psutil.Process()
        return process.children(recursive=True), threading.active_count()

    before = leftovers()
    for _ in range(2):
        headrace.init(num_cpus=1)
        sleeper = Sleeper.remote()
        pid, ref = headrace.get(sleeper.pid.remote()), sleeper.sleep.remote()
        headrace.shutdown()
        assert not psutil.pid_exists(pid)
        assert leftovers() == before
        with pytest.raises(EngineError, match="ended"):
            headrace.get(ref)


def test_shutdown_ends_a_wait_on_another_thread():
    ref = Sleeper.remote().sleep.remote()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(headrace.get, ref)
        headrace.shutdown()
        assert isinstance(waiting.exception(), EngineError)


def test_settings_apply_until_shutdown():
    environment = {"env_vars": {"FLAVOUR": "plum"}}
    with headrace.init(num_cpus=3, object_store_memory=96 << 20, runtime_env=environment):
        resources = headrace.cluster_resources()
        assert (resources["CPU"], resources["object_store_memory"]) == (3, 96 << 20)
        assert headrace.get(headrace.remote(lambda: os.environ["FLAVOUR"]).remote()) == "plum"
    assert "FLAVOUR" not in os.environ


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"local_mode": True}, NotImplementedError),
        ({"num_gpus": -1}, ValueError),
        ({"runtime_env": {"pip": ["torch"]}}, NotImplementedError),
        ({"num_cpus": -1}, ValueError),
        ({"num_cores": 2}, TypeError),
    ],
)
def test_argument_that_cannot_be_honoured_is_refused_by_name(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        headrace.init(**arguments)
    assert not headrace.is_initialized()


def test_oversubscription_warns_once(caplog):
    headrace.init(num_cpus=1, include_dashboard=False, logging_level="ERROR")
    sleepers = [Sleeper.options(num_cpus=1).remote() for _ in range(3)]
    assert len(set(headrace.get([sleeper.pid.remote() for sleeper in sleepers]))) == 3
    assert headrace.get(headrace.remote(num_cpus=64)(lambda: "ran").remote()) == "ran"
    assert ["ask for 2 CPUs" in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize("open_files", [0, 400])
def test_large_objects_outnumber_the_descriptor_limit(open_files):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    headrace.init(num_cpus=1)
    held = [os.open(os.devnull, os.O_RDONLY) for _ in range(open_files)]
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 80, limits[1]))
    try:
        make = headrace.remote(lambda n: np.full(300_000, n, np.uint8))
        arrays = headrace.get([make.remote(n) for n in range(120)])
        assert [int(array[-1]) for array in arrays] == list(range(120))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for fd in held:
            os.close(fd)


def test_udf_reaches_the_runtime_of_a_job_that_started_by_itself():
    def through_the_store(batch):
        return headrace.get(headrace.put(batch))

    assert headrace.data.range(1).map_batches(through_the_store).take_all() == [{"id": 0}]


def test_job_opens_no_network_socket():
    def sockets():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {each.laddr for process in processes for each in process.net_connections("inet")}

    before = sockets()  # the tests of remote storage leave some
    sleeper = Sleeper.remote()
    headrace.get(sleeper.pid.remote())
    headrace.data.range(3).map(lambda row: row).take_all()
    assert sockets() <= before
