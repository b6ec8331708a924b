"""Writes whose files and sinks are served by the nodes of a cluster."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import clusters
import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from pipelines import eventually
from writing import contents, files, ids_by_file, written_ids

import headrace
from headrace.data import _write_resume
from headrace.data.datasource import BlockBasedFileDatasink, FilenameProvider

ALL = list(range(100))


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with clusters.for_test(cpus=2) as nodes:
        headrace.shutdown()
        with headrace.init(nodes.address, object_store_memory=64 << 20):
            yield nodes


def rows(change=None):
    """Ten blocks of ten."""
    ids = headrace.data.range(100, override_num_blocks=10)
    return ids if change is None else ids.map_batches(change)


def failing(row):
    def fail(batch):
        if row in batch["id"]:
            raise KeyError("bad row")
        return batch

    return rows(fail)


def visible_ids(folder):
    found = [path for path in files(folder) if "_headrace-" not in str(path)]
    return [i for path in found for i in pq.ParquetFile(path).read()["id"].to_pylist()]


def test_each_format_takes_its_options_to_the_nodes(tmp_path):
    rows().write_parquet(tmp_path / "parquet", compression="zstd", row_group_size=40)
    (path,) = (tmp_path / "parquet").iterdir()
    footer = pq.read_metadata(path)
    assert (footer.num_row_groups, footer.row_group(0).column(0).compression) == (3, "ZSTD")
    assert written_ids(tmp_path / "parquet") == ALL

    options = pyarrow.csv.WriteOptions(include_header=False)
    stream = {"compression": "gzip"}
    rows().write_csv(tmp_path / "csv", write_options=options, arrow_open_stream_args=stream)
    (path,) = (tmp_path / "csv").iterdir()
    assert list(map(int, pa.input_stream(path, "gzip").read().split())) == ALL

    rows().write_json(tmp_path / "json", lines=False)
    (path,) = (tmp_path / "json").iterdir()
    assert json.loads(path.read_text()) == [{"id": i} for i in ALL]

    headrace.data.range_tensor(5, shape=(2, 3)).write_numpy(tmp_path / "npy", column="data")
    (path,) = (tmp_path / "npy").iterdir()
    assert np.load(path)[:, 1, 2].tolist() == ALL[:5]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"min_rows_per_file": 25}, [30, 30, 30, 10]),
        ({"max_rows_per_file": 45}, [45, 45, 10]),
        ({"min_bytes_per_file": 280_000}, [40, 40, 20]),
    ],
)
def test_files_end_where_they_do_on_one_machine(tmp_path, sizes, expected):
    rows(lambda batch: batch | {"data": np.zeros((10, 1000))}).write_parquet(tmp_path, **sizes)
    assert list(map(len, ids_by_file(tmp_path))) == expected
    assert written_ids(tmp_path) == ALL


def test_a_provider_names_the_files_of_a_repartition_in_order(tmp_path):
    class Numbered(FilenameProvider):
        def get_filename_for_task(self, write_uuid, task_index):
            return f"part{task_index}"

    rows().repartition(3).write_parquet(tmp_path, filename_provider=Numbered(), mode="overwrite")
    assert sorted(os.listdir(tmp_path)) == [f"part{i}-0.parquet" for i in range(3)]
    assert written_ids(tmp_path) == ALL


def test_partitions_keep_their_order_and_their_limit(tmp_path):
    keyed = rows(lambda batch: batch | {"key": batch["id"] % 2})
    keyed.write_parquet(tmp_path, partition_cols=["key"], max_rows_per_file=30)
    assert ids_by_file(tmp_path) == [ALL[:60:2], ALL[60::2], ALL[1:60:2], ALL[61::2]]
    assert sorted(os.listdir(tmp_path)) == ["key=0", "key=1"]


def test_all_files_get_the_widest_schema(tmp_path):
    def widen(batch):
        return batch | {"note": ["x"] * 10 if batch["id"][0] == 50 else np.full(10, np.nan)}

    rows(widen).write_parquet(tmp_path, min_rows_per_file=20)
    assert {pq.read_schema(path).field("note").type for path in files(tmp_path)} == {pa.string()}
    assert pq.read_table(tmp_path)["note"].to_pylist() == [None] * 50 + ["x"] * 10 + [None] * 40


def test_no_rows_make_no_file(tmp_path):
    rows().filter(lambda row: False).write_parquet(tmp_path)
    assert os.listdir(tmp_path) == []


def test_modes_hold_and_a_failure_leaves_the_old_files(tmp_path):
    rows().limit(5).write_parquet(tmp_path)
    before = contents(tmp_path)
    for mode in ("append", "overwrite"):
        with pytest.raises(KeyError, match="bad row"):
            failing(70).write_parquet(tmp_path, mode=mode, min_rows_per_file=10)
        assert contents(tmp_path) == before
    with pytest.raises(ValueError, match="already exists"):
        rows().write_parquet(tmp_path, mode="error")
    rows().write_parquet(tmp_path)
    assert written_ids(tmp_path) == ALL[:5] + ALL
    headrace.data.read_parquet(tmp_path).limit(7).write_parquet(tmp_path, mode="overwrite")
    assert written_ids(tmp_path) == [*ALL[:5], 0, 1]


def test_a_writers_error_is_never_tolerated(tmp_path, context):
    context.max_errored_blocks = -1
    with pytest.raises(Exception, match="do not fit schema="):
        rows().write_parquet(tmp_path / "out", schema=pa.schema({"other": pa.int8()}))
    assert os.listdir(tmp_path) == []


def test_storage_that_is_not_shared_is_named_and_local_paths_need_none(tmp_path):
    memory = fsspec.filesystem("memory")
    with pytest.raises(FileNotFoundError, match=r"Node \w+ .* not shared"):
        rows().write_parquet("/unshared", filesystem=memory)
    assert memory.find("/unshared") == []
    ids = rows()
    ids.write_parquet(f"local://{tmp_path}")
    assert written_ids(tmp_path) == ALL
    assert "WriteParquet" not in ids.stats()


def test_s3_gets_whole_files_or_none(s3):
    rows().write_parquet(f"{s3.uri}/out", min_rows_per_file=50)
    before = s3.keys()
    assert len(before) == 2
    with pytest.raises(KeyError, match="bad row"):
        failing(70).write_parquet(f"{s3.uri}/out", mode="overwrite", min_rows_per_file=10)
    assert eventually(lambda: s3.keys() == before)
    assert pq.read_table(f"{s3.name}/out", filesystem=s3.fs)["id"].to_pylist() == ALL


def test_a_sink_is_started_first_and_written_on_the_nodes(cluster):
    class Notes(headrace.data.Datasink):
        min_rows_per_write = 20

        def on_write_start(self, schema):
            self.names = schema.names

        def write(self, blocks, ctx):
            ids = [i for block in blocks for i in block[self.names[0]].to_pylist()]
            return ctx.task_idx, ids, os.environ["HEADRACE_NODE"], os.environ["NOTE"]

        def on_write_complete(self, write_result):
            self.result = write_result

    sink = Notes()
    arguments = {"runtime_env": {"env_vars": {"NOTE": "x"}}}
    rows(lambda batch: batch).write_datasink(sink, ray_remote_args=arguments)
    indexes, ids, nodes, notes = zip(*sink.result.write_returns, strict=True)
    assert indexes == (0, 1, 2, 3, 4)
    assert list(ids) == [ALL[first : first + 20] for first in ALL[::20]]
    assert set(nodes) <= set(cluster.node_ids) and set(notes) == {"x"}
    assert (sink.result.num_rows, sink.result.size_bytes) == (100, 800)


def test_a_sink_that_is_not_distributed_is_written_here():
    class Here(headrace.data.Datasink):
        supports_distributed_writes = False

        def write(self, blocks, ctx):
            return ctx.task_idx, os.getpid()

        def on_write_complete(self, write_result):
            self.returns = write_result.write_returns

    rows().write_datasink(sink := Here())
    assert sink.returns == [(index, os.getpid()) for index in range(10)]


def test_write_sql_inserts_each_row(tmp_path):
    path = tmp_path / "ids.db"
    database = sqlite3.connect(path)
    database.execute("CREATE TABLE ids (id)")
    rows().write_sql("INSERT INTO ids VALUES (?)", lambda: sqlite3.connect(path), concurrency=1)
    assert [i for (i,) in database.execute("SELECT id FROM ids ORDER BY id")] == ALL
    database.close()


def lines_in(folder, after_writing):
    class Lines(BlockBasedFileDatasink):
        def write_block_to_file(self, block, file):
            ids = block.to_arrow()["id"].to_pylist()
            file.write("".join(f"{i}\n" for i in ids).encode())
            after_writing(ids[0])

    return Lines(folder)


def line_ids(folder):
    return [int(line) for path in files(folder) for line in path.read_text().split()]


def test_a_file_sink_shows_only_the_attempt_that_succeeded(tmp_path):
    out, died = tmp_path / "out", tmp_path / "died"

    def die_once(first):
        if first == 30 and not died.exists():
            died.touch()
            os._exit(1)

    rows().write_datasink(lines_in(out, die_once))
    assert died.exists() and line_ids(out) == ALL
    before = contents(out)
    with pytest.raises(ZeroDivisionError):
        rows().write_datasink(lines_in(out, lambda first: 1 / (first - 30)))
    assert contents(out) == before


_SCORING = """
import os, headrace

def score(batch):
    with open(os.environ["CALLS"], "a") as calls:
        print(batch["id"][0], file=calls)
    if batch["id"][0] == int(os.environ["FAILS_AT"]):
        raise KeyError("bad row")
    return batch

rows = headrace.data.range(100, override_num_blocks=10).map_batches(score)
least = int(os.environ["ROWS"]) or None
rows.write_parquet(os.environ["OUT"], resume=True, min_rows_per_file=least)
"""


@pytest.mark.parametrize("least_rows", [0, 20])
def test_a_write_resumes_between_one_machine_and_a_cluster(tmp_path, monkeypatch, least_rows):
    out, calls = tmp_path / "out", tmp_path / "calls"
    for name, value in {"OUT": out, "CALLS": calls, "ROWS": least_rows}.items():
        monkeypatch.setenv(name, str(value))

    def run_alone(fails_at):
        variables = {k: v for k, v in os.environ.items() if k != "HEADRACE_CLUSTER"}
        variables["FAILS_AT"] = str(fails_at)
        return subprocess.run([sys.executable, "-c", _SCORING], env=variables, capture_output=True)

    assert b"bad row" in run_alone(fails_at=30).stderr
    calls.write_text("")
    monkeypatch.setenv("FAILS_AT", "80")
    with pytest.raises(KeyError, match="bad row"):
        exec(_SCORING, {"__name__": "__main__"})
    assert min(map(int, calls.read_text().split())) == 30
    assert visible_ids(out) == ALL[:80]
    calls.write_text("")
    assert run_alone(fails_at=-1).returncode == 0
    assert sorted(calls.read_text().split()) == ["80", "90"]
    assert visible_ids(out) == ALL
    assert os.listdir(out / "_headrace-resume") == ["log"]


def test_a_slow_write_commits_rows_that_do_not_fill_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(_write_resume, "COMMIT_SECONDS", 0.1)
    out, gate = tmp_path / "out", tmp_path / "gate"

    def wait_at_half(batch):
        while batch["id"][0] == 50 and not gate.exists():
            time.sleep(0.02)
        return batch

    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(rows(wait_at_half).write_parquet, out, resume=True)
        is_committed = eventually(lambda: visible_ids(out) == ALL[:50])
        gate.touch()
        write.result()
    assert is_committed and visible_ids(out) == ALL


def test_a_node_that_is_lost_in_a_write_costs_no_row_and_repeats_none(tmp_path, cluster):
    """It comes last, since it leaves one node."""
    doomed, stuck = cluster.node_ids[1], tmp_path / "stuck"

    def stick(first):
        if os.environ["HEADRACE_NODE"] == doomed:
            stuck.touch()
            time.sleep(600)

    def hold_the_end(batch):
        while batch["id"][0] == 90 and not (tmp_path / "gate").exists():
            time.sleep(0.02)
        return batch

    with ThreadPoolExecutor(2) as pool:
        out = tmp_path / "parquet"
        writes = [
            pool.submit(rows().write_datasink, lines_in(tmp_path / "lines", stick)),
            pool.submit(rows(hold_the_end).write_parquet, out, min_rows_per_file=20),
        ]
        is_under_way = eventually(lambda: stuck.exists() and any(out.glob("*.parquet")))
        cluster.kill_node(doomed)
        (tmp_path / "gate").touch()
        for write in writes:
            write.result()
    assert is_under_way
    assert line_ids(tmp_path / "lines") == written_ids(out) == ALL
