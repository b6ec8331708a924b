"""Jobs on machines that are short of something, or shared with other users."""

import contextlib
import os
import pathlib
import subprocess
import sys
import textwrap

import pytest

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="mounts, cgroups and users need root")

PRELUDE = f"""
import os, sys
sys.path.insert(0, {os.path.dirname(__file__)!r})
import headrace
from pipelines import *
"""


def run(program, *wrapper):
    command = [*wrapper, sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def with_tmpfs(folder, size):
    mount = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
    return "unshare", "--mount", "sh", "-c", mount, str(folder)


@as_root
def test_a_small_dev_shm_does_not_limit_blocks_or_objects():
    program = """
        headrace.init(object_store_memory=256 * MIB)
        kept = list(heavy(300, 100).iter_batches(batch_size=100))
        print(all(map(is_intact, kept)), len(headrace.get(headrace.put(kept[0]))["id"]))
    """
    assert run(program, *with_tmpfs("/dev/shm", "64m")) == "True 100\n"


@as_root
def test_a_full_disk_is_named_and_the_next_pass_runs(tmp_path):
    program = f"""
        headrace.init(object_store_memory=32 * MIB, object_spilling_directory={str(tmp_path)!r})
        shards = heavy(200, 4).streaming_split(2, equal=True)
        for spill in (heavy(100, 4).materialize, lambda: [ids(s, batch_size=4) for s in shards]):
            try:
                spill()
            except OSError as error:
                print(error)
        print(len(ids(heavy(100, 4), batch_size=4)))
    """
    cached, share, rows = run(program, *with_tmpfs(tmp_path, "8m")).splitlines()
    assert "No space left" in cached and str(tmp_path) in cached
    assert "No space left" in share and "rank 1" in share
    assert rows == "100"


@pytest.mark.parametrize(
    "dataset", ["range(100).map_batches(Model, concurrency=2)", "read_binary_files(folder)"]
)
def test_too_few_descriptors_are_named_skip_nothing_and_the_job_recovers(tmp_path, dataset):
    for index in range(100):
        (tmp_path / f"{index}").write_bytes(b"x")
    program = f"""
        import contextlib, resource

        class Model:
            def __call__(self, batch):
                return batch

        folder = {str(tmp_path)!r}
        headrace.data.DataContext.get_current().max_errored_blocks = -1
        dataset, cached = headrace.data.{dataset}, headrace.data.range(5).materialize()
        dataset.count()
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        for spare in range(12):
            held = []
            with contextlib.suppress(OSError):
                while True:
                    held.append(os.open(os.devnull, os.O_RDONLY))
            for _ in range(spare):
                os.close(held.pop())
            try:
                outcome = dataset.count()
            except (OSError, headrace.exceptions.EngineError) as error:
                outcome = "open files" in str(error) or "descriptors" in str(error)
            for descriptor in held:
                os.close(descriptor)
            print(outcome, dataset.count())
        assert len(ids(cached)) == 5
    """
    outcomes = set(run(program).splitlines())
    assert "True 100" in outcomes and outcomes <= {"True 100", "100 100"}


@pytest.fixture
def cgroup():
    """A child of this process's own memory cgroup, with a limit of 512 MiB."""
    lines = pathlib.Path("/proc/self/cgroup").read_text().splitlines()
    paths = dict(line.split(":", 2)[1:] for line in lines)
    mount, own, limit = (
        ("/sys/fs/cgroup/memory", paths["memory"], "memory.limit_in_bytes")
        if "memory" in paths
        else ("/sys/fs/cgroup", paths.get("", ""), "memory.max")
    )
    folder = pathlib.Path(mount + own, f"headrace-test-{os.getpid()}")
    try:
        try:
            folder.mkdir()
            (folder / limit).write_text(str(512 << 20))
        except OSError as error:
            pytest.skip(f"no memory cgroup can be made: {error}")
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


@as_root
def test_the_budget_follows_a_cgroups_limit(cgroup):
    program = """
        dataset = heavy(2000, 4)
        whole = all(map(is_intact, dataset.iter_batches(batch_size=4, prefetch_batches=1000)))
        print(whole, memory().budget // MIB, "Retries" in dataset.stats())
    """
    enter = "sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(cgroup)
    assert run(program, *enter) == "True 128 False\n"


@as_root
def test_another_user_cannot_reach_the_engine_or_its_files():
    program = """
        import glob, socket
        from headrace.runtime import _job, _scratch

        headrace.init(object_store_memory=16 * MIB)
        cached = heavy(40, 4).materialize()
        assert memory().spilled > 0
        address, scratch, driver = _job.current().address, _scratch.folder(), os.getpid()
        descriptors = glob.glob(f"/proc/{driver}/fd/*")

        def is_welcomed():
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect("\\0" + address)
                return connection.recv(1) != b""

        def can_open(path):
            try:
                os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
            except OSError:
                return False
            return True

        def report():
            print(is_welcomed(), any(map(can_open, descriptors)), can_open(scratch), flush=True)

        report()
        if os.fork() == 0:
            os.setgid(65534)
            os.setuid(65534)
            report()
            os._exit(0)
        os.wait()
    """
    assert run(program) == "True True True\nFalse False False\n"
