"""What a whole program leaves behind, and what survives the end of a job."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from pipelines import MIB, eventually, heavy, ids, is_intact

import headrace
from headrace.exceptions import EngineError

STUCK = """
import signal, subprocess, headrace
signal.signal(signal.SIGINT, signal.default_int_handler)

def stuck(batch):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    print("stuck")
    child.wait()

try:
    headrace.data.range(1).map_batches(stuck).take_all()
except KeyboardInterrupt:
    print("then", headrace.data.range(7).map(lambda row: row).count())
"""


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_driver(ending):
    with subprocess.Popen(
        [sys.executable, "-c", STUCK], stdout=subprocess.PIPE, text=True
    ) as driver:
        assert driver.stdout.readline() == "stuck\n"
        family = psutil.Process(driver.pid).children(recursive=True)
        assert "sleep" in [process.name() for process in family]
        driver.send_signal(ending)
        assert driver.stdout.read() == ("then 7\n" if ending == signal.SIGINT else "")
    assert eventually(lambda: all(map(is_gone, family)))


SHARING = """
import multiprocessing, multiprocessing.connection, time, headrace

def share(batch):
    lock = multiprocessing.get_context("spawn").Lock()
    listener = multiprocessing.connection.Listener()
    print(f"/dev/shm/sem.{lock._semlock.name[1:]}", listener.address.rpartition("/")[0])
    time.sleep(600)

headrace.data.range(1).map_batches(share).take_all()
"""


def test_what_multiprocessing_made_in_a_worker_goes_with_the_job():
    with subprocess.Popen(
        [sys.executable, "-c", SHARING], stdout=subprocess.PIPE, text=True
    ) as driver:
        paths = driver.stdout.readline().split()
        existed = list(map(os.path.exists, paths))
        driver.kill()
    assert existed == [True, True]
    assert eventually(lambda: not any(map(os.path.exists, paths)))


def test_a_program_exits_cleanly_while_daemon_threads_iterate():
    program = (
        "import threading, headrace\n"
        "started = threading.Barrier(4)\n"
        "def read():\n"
        "    for step, _ in enumerate(headrace.data.range(10**12).iter_batches(batch_size=10)):\n"
        "        step or started.wait()\n"
        "threading.excepthook = lambda failure: None\n"
        "for _ in range(3): threading.Thread(target=read, daemon=True).start()\n"
        "started.wait()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_program_that_ends_in_mid_epoch_does_not_wait_for_its_functions():
    program = (
        "import time, headrace\n"
        "def first_then_stuck(batch):\n"
        "    yield batch\n"
        "    time.sleep(600)\n"
        "rows = headrace.data.range(100).map_batches(first_then_stuck)\n"
        "batches = iter(rows.iter_batches(batch_size=1))\n"
        "print(next(batches)['id'])"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"[0]\n", b"")


@pytest.mark.usefixtures("job")
def test_thousands_of_epochs_leave_no_descriptor_thread_process_or_memory():
    [shard] = headrace.data.range(4).map_batches(lambda batch: batch).streaming_split(1)
    driver = psutil.Process()

    def held_after(epochs):
        for _ in range(epochs):
            assert ids(shard) == [0, 1, 2, 3]
        family = [driver, *driver.children(recursive=True)]
        counts = sum(each.num_fds() + each.num_threads() for each in family)
        return counts, sum(each.memory_info().rss for each in family) / MIB

    (counts, mib), (later_counts, later_mib) = held_after(200), held_after(2000)
    assert later_counts <= counts + 8 and later_mib <= mib + 16


def test_a_program_that_needs_no_pandas_does_not_import_it():
    program = (
        "import sys, headrace\n"
        "dataset = headrace.data.range(9).map_batches(lambda b: {'id': b['id'] + 1})\n"
        "list(dataset.iter_batches()), dataset.take(), dataset.schema(), dataset.materialize()\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_batches_and_lazy_datasets_outlive_a_job_and_cached_ones_say_that_they_do_not():
    headrace.shutdown()
    lazy = heavy(8, 2)
    cached = lazy.materialize()
    batches = iter(heavy(400, 2).iter_batches(batch_size=2))
    kept = next(batches)
    headrace.shutdown()
    try:
        assert ids(lazy) == list(range(8))
        assert is_intact(kept)
        for use in (cached.take, lambda: list(batches)):
            with pytest.raises(EngineError, match="ended"):
                use()
    finally:
        headrace.shutdown()
