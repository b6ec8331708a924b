"""Save modes, and what a write leaves when it fails, is interrupted or is killed."""

import io
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from pipelines import MIB, eventually, id_blocks, ids
from writing import blocks, contents, failing_at, files, ids_by_file, written_ids

import headrace
from headrace.data import SaveMode

pytestmark = pytest.mark.usefixtures("job")

ENDLESS = """
import signal, sys, headrace
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    headrace.data.range(10**13).write_parquet(
        sys.argv[1], mode=sys.argv[2], max_rows_per_file=500_000, compression="zstd"
    )
except KeyboardInterrupt:
    print("interrupted")
"""
LIMITED = """
import resource, signal, sys, headrace
rows = headrace.data.range(1_000_000).materialize()
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    rows.write_parquet(sys.argv[1], mode="overwrite")
except OSError as error:
    print(error)
"""
MEASURED = """
import sys, headrace, numpy as np
headrace.init(num_cpus=int(sys.argv[2]), object_store_memory=int(sys.argv[3]) << 20)

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10

def fill(batch):
    data = [row.tobytes() * 2048 for row in batch["id"]]
    return {"id": batch["id"], "k": batch["id"] % 100, "data": data}

headrace.data.range(1).map_batches(fill).write_parquet(sys.argv[1] + "/warm")
before = peak()
rows = headrace.data.range(25_600, override_num_blocks=200).map_batches(fill)
rows.write_parquet(sys.argv[1] + "/plain")
rows.write_parquet(sys.argv[1] + "/parts", partition_cols=["k"])
print(peak() - before)
"""


def python(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


@pytest.fixture
def old(tmp_path):
    """A folder that holds the ids from 0 to 3, in two partitions."""
    blocks({"id": range(4), "k": [0, 0, 1, 1]}).write_parquet(tmp_path, partition_cols=["k"])
    return tmp_path


def test_overwrite_leaves_only_the_new_files(old):
    (old / "_SUCCESS").touch()
    rows = blocks({"id": [7, 8], "k": [1, 2]})
    rows.write_parquet(old, mode=SaveMode.OVERWRITE, partition_cols=["k"])
    assert sorted(path.name for path in old.iterdir()) == ["k=1", "k=2"]
    assert written_ids(old) == [7, 8]


def test_overwrite_removes_a_link_and_not_what_it_leads_to(old, tmp_path_factory):
    folder = tmp_path_factory.mktemp("linking")
    (folder / "link").symlink_to(old)
    id_blocks(1).write_parquet(folder, mode="overwrite")
    assert len(list(folder.iterdir())) == 1
    assert written_ids(old) == [0, 1, 2, 3]


@pytest.mark.parametrize("mode", ["error", SaveMode.CREATE, "ignore"])
def test_some_modes_write_only_a_new_folder(tmp_path, mode):
    id_blocks(2).write_parquet(tmp_path / "a" / "b", mode=mode)
    never_run = failing_at(id_blocks(3), 0)
    if mode == "ignore":
        never_run.write_parquet(tmp_path / "a" / "b", mode=mode)
    else:
        with pytest.raises(ValueError, match="already exists"):
            never_run.write_parquet(tmp_path / "a" / "b", mode=mode)
    assert written_ids(tmp_path) == [0, 1]


def test_no_rows_make_no_folder_but_do_overwrite_one(old):
    empty = id_blocks(3).filter(lambda row: False)
    empty.write_parquet(old / "new")
    assert not (old / "new").exists()
    empty.write_parquet(old, mode="overwrite")
    assert not list(old.iterdir())


def test_a_folder_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.*try_create_dir"):
        id_blocks(1).write_parquet(tmp_path / "absent", try_create_dir=False)
    (tmp_path / "plain").write_text("mine")
    with pytest.raises(OSError, match="plain: it is a file"):
        id_blocks(1).write_parquet(tmp_path / "plain", mode="overwrite")
    assert contents(tmp_path) == {tmp_path / "plain": b"mine"}


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_failed_write_leaves_the_folder_as_it_was(old, mode):
    before = contents(old)
    with pytest.raises(KeyError, match="bad row"):
        failing_at(id_blocks(*[10] * 10), 95).write_parquet(old, mode=mode, max_rows_per_file=5)
    assert contents(old) == before
    with pytest.raises(OSError, match="too long"):
        rows = blocks({"id": range(100), "k": [*map(str, range(99)), "x" * 300]})
        rows.write_parquet(old, mode=mode, partition_cols=["k"])
    assert contents(old) == before


def test_the_folder_that_is_being_read_can_be_overwritten(tmp_path):
    headrace.data.range(100).write_parquet(tmp_path, max_rows_per_file=10)
    doubled = headrace.data.read_parquet(tmp_path).map_batches(
        lambda batch: {"id": batch["id"] * 2}
    )
    doubled.write_parquet(tmp_path, mode="overwrite", max_rows_per_file=7)
    assert written_ids(tmp_path) == list(range(0, 200, 2))


def test_writers_can_append_to_one_folder_at_once(tmp_path):
    def write(_):
        headrace.data.range(50).write_parquet(tmp_path / "out", max_rows_per_file=5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert written_ids(tmp_path) == list(range(50)) * 4


def test_a_task_can_write(tmp_path):
    task = headrace.remote(lambda folder: headrace.data.range(5).write_parquet(folder))
    headrace.get(task.remote(tmp_path))
    assert written_ids(tmp_path) == list(range(5))


def test_a_file_that_does_not_fit_is_named_and_the_old_rows_stay(old):
    before = contents(old)
    with python(LIMITED, old) as program:
        message = program.stdout.read()
    assert f"cannot write {old}/" in message
    assert "File too large" in message
    assert contents(old) == before


def test_ctrl_c_stops_a_write_and_undoes_it(old):
    before = contents(old)
    with python(ENDLESS, old, "overwrite") as program:
        started = eventually(lambda: any(old.glob("_*/new-1")))
        program.send_signal(signal.SIGINT)
        assert (started, program.stdout.read()) == (True, "interrupted\n")
    assert contents(old) == before


def test_a_killed_overwrite_shows_nothing_and_the_next_one_clears_up(old):
    with python(ENDLESS, old, "overwrite") as program:
        try:
            assert eventually(lambda: any(old.glob("_*/new-0")))
            blocks({"id": [4], "k": [1]}).write_parquet(old, partition_cols=["k"])
            assert any(old.glob("_*/new-0")), "a live writer's files were taken"
        finally:
            program.kill()
    assert pq.read_table(old)["id"].to_pylist() == list(range(5))
    blocks({"id": [5], "k": [1]}).write_parquet(old, partition_cols=["k"])
    assert written_ids(old) == list(range(6))


def test_an_append_shows_whole_files_as_it_goes_and_after_a_kill(tmp_path):
    with python(ENDLESS, tmp_path, "append") as program:
        started = eventually(lambda: len(list(tmp_path.glob("*.parquet"))) >= 2)
        program.kill()
    assert started
    assert {pq.read_table(path).num_rows for path in tmp_path.glob("*.parquet")} == {500_000}


def test_what_a_killed_write_left_does_not_count_as_data(tmp_path):
    with python(ENDLESS, tmp_path / "out", "error") as program:
        started = eventually(lambda: any(tmp_path.glob("out/_*/new-0")))
        program.kill()
    assert started
    id_blocks(2).write_parquet(tmp_path / "out", mode="ignore")
    assert written_ids(tmp_path) == [0, 1]


def test_memory_is_bounded_and_the_files_do_not_depend_on_cores_or_budget(tmp_path):
    with python(MEASURED, tmp_path / "a", 1, 32) as small:
        assert int(small.stdout.read()) < 200 * MIB  # of 400 written
    with python(MEASURED, tmp_path / "b", 4, 1024) as large:
        assert large.wait() == 0
    first, second = ([path.read_bytes() for path in files(tmp_path / name)] for name in "ab")
    assert first == second
    sizes = [pq.read_metadata(path).num_rows for path in files(tmp_path / "a" / "plain")]
    assert sizes == [8192, 8192, 8192, 1024]


def test_a_pyarrow_file_system_is_used(old):
    inside = pyarrow.fs.SubTreeFileSystem(str(old), pyarrow.fs.LocalFileSystem())
    id_blocks(3).write_parquet("k=0", filesystem=inside, mode="overwrite", max_rows_per_file=2)
    assert ids_by_file(old) == [[0, 1], [2], [2, 3]]


def test_an_fsspec_file_system_is_used(tmp_path):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    folder = f"memory://{tmp_path.name}"
    blocks({"id": [9], "k": [1]}).write_parquet(folder, filesystem=memory, partition_cols=["k"])
    id_blocks(3).write_parquet(folder, filesystem=memory, mode="overwrite")
    with pytest.raises(KeyError):
        failing_at(id_blocks(1, 1), 1).write_parquet(
            folder, filesystem=memory, mode="overwrite", max_rows_per_file=1
        )
    assert len(memory.find(folder, withdirs=False)) == 1
    assert ids(headrace.data.read_parquet(folder, filesystem=memory)) == [0, 1, 2]
    memory.rm(folder, recursive=True)


@pytest.mark.parametrize("kind", [PermissionError, FileNotFoundError])
def test_a_file_of_an_fsspec_file_system_fails_with_its_own_kind_of_error(tmp_path, kind):
    class Refusing(io.BytesIO):
        def write(self, data):
            raise kind("not here")

    class Files(type(pytest.importorskip("fsspec").filesystem("file"))):
        def _open(self, path, mode="rb", **options):
            return Refusing()

    with pytest.raises(kind, match=f"cannot write .*{tmp_path}/out/.*not here"):
        id_blocks(3).write_parquet(f"{tmp_path}/out", filesystem=Files())
