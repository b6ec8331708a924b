"""write_parquet against a real MinIO."""

import itertools

import pyarrow.parquet as pq
import pytest
from faulty import Proxy, one_in
from pipelines import id_blocks, ids
from s3 import KEY
from writing import blocks, failing_at, noise

import headrace

pytestmark = pytest.mark.usefixtures("job")


@pytest.fixture
def proxy(s3, monkeypatch):
    with Proxy(s3.port) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


def read(s3, folder="out"):
    return pq.read_table(f"{s3.name}/{folder}", filesystem=s3.fs)


def requests(proxy, method, word):
    return [path for verb, path, _ in proxy.requests if verb == method and word in path]


@pytest.mark.parametrize("mode", ["append", "overwrite", "error"])
def test_partitions_and_a_widening_schema_come_back(s3, mode):
    parts = [{"id": [0, 1], "k": ["a/b", "c"]}, {"id": [2.5], "k": ["c"]}]
    rows = id_blocks(1, 1).map_batches(lambda batch: parts[batch["id"][0]])
    rows.write_parquet(f"{s3.uri}/out", mode=mode, partition_cols=["k"], max_rows_per_file=1)
    assert read(s3).to_pydict() == {"id": [0, 1, 2.5], "k": ["a/b", "c", "c"]}
    rows.write_parquet(f"{s3.uri}/plain", mode=mode, max_rows_per_file=1)
    assert read(s3, "plain")["id"].to_pylist() == [0, 1, 2.5]
    assert len(s3.keys()) == 6


def test_modes_touch_only_their_own_folder(s3):
    id_blocks(1).write_parquet(f"{s3.uri}/out2")
    blocks({"id": [5], "k": [1]}).write_parquet(f"{s3.uri}/out/", partition_cols=["k"])
    id_blocks(9).write_parquet(f"{s3.uri}/out", mode="ignore")
    with pytest.raises(ValueError, match=f"{s3.uri}/out already exists"):
        id_blocks(9).write_parquet(f"{s3.uri}/out", mode="error")
    again = headrace.data.read_parquet(f"{s3.uri}/out", partitioning=None)
    again.write_parquet(f"{s3.uri}/out", mode="overwrite")
    id_blocks(2).write_parquet(f"{s3.name}/out", filesystem=s3.fs)
    assert read(s3).to_pydict() == {"id": [5, 0, 1]}
    assert len(s3.keys()) == 3


def test_a_bucket_can_be_the_folder(s3):
    for rows in (3, 2):
        id_blocks(rows).write_parquet(s3.uri, mode="overwrite")
    assert ids(headrace.data.read_parquet(s3.uri)) == [0, 1]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_failed_write_leaves_the_old_objects_alone(s3, mode):
    id_blocks(3).write_parquet(f"{s3.uri}/out")
    before = s3.keys()
    with pytest.raises(KeyError):
        failing_at(id_blocks(*[1] * 60), 59).write_parquet(
            f"{s3.uri}/out", mode=mode, max_rows_per_file=1
        )
    assert s3.keys() == before


def test_a_failed_write_does_not_make_the_folder_exist(s3):
    with pytest.raises(KeyError):
        failing_at(id_blocks(*[1] * 60), 59).write_parquet(
            f"{s3.uri}/out", mode="error", max_rows_per_file=1
        )
    id_blocks(1).write_parquet(f"{s3.uri}/out", mode="error")
    assert len(s3.keys()) == 1


def test_a_refused_part_aborts_the_upload(s3, proxy):
    proxy.fault = lambda request: 403 if "partNumber=2" in request.path else None
    with pytest.raises(PermissionError, match=f"cannot write {s3.uri}/out/"):
        noise(350, 100_000).write_parquet(f"{s3.uri}/out")
    assert len(requests(proxy, "DELETE", "uploadId")) == 1
    assert s3.keys() == []


def test_an_upload_that_cannot_be_completed_is_an_error(s3, proxy):
    proxy.fault = lambda request: (
        403 if request.command == "POST" and "Id" in request.path else None
    )
    with pytest.raises(PermissionError, match=f"cannot write {s3.uri}/out/"):
        noise(120, 100_000).write_parquet(f"{s3.uri}/out")
    assert s3.keys() == []


def test_a_refused_upload_shows_no_key(s3, proxy):
    forward = proxy.answer
    refusal = f"<Error><Code>AccessDenied</Code><Message>not for {KEY}</Message></Error>".encode()
    proxy.answer = lambda request, body: (
        (403, {}, refusal) if request.command == "PUT" else forward(request, body)
    )
    with pytest.raises(PermissionError, match=r"not for \*\*\*") as caught:
        id_blocks(1).write_parquet(f"{s3.uri}/out")
    assert KEY not in str(caught.value)


def test_a_refused_move_undoes_an_overwrite(s3, proxy):
    id_blocks(3).write_parquet(f"{s3.uri}/out")
    before, copies = s3.keys(), itertools.count()
    proxy.fault = lambda request: (
        403 if "x-amz-copy-source" in request.headers and next(copies) == 3 else None
    )
    with pytest.raises(PermissionError, match=f"{s3.uri}/out/"):
        id_blocks(6).write_parquet(f"{s3.uri}/out", mode="overwrite", max_rows_per_file=1)
    assert s3.keys() == before


def test_throttled_uploads_are_retried(s3, proxy):
    proxy.fault = one_in(2, 503, lambda request: request.command == "PUT")
    noise(250, 100_000).write_parquet(f"{s3.uri}/out", max_rows_per_file=120)
    assert proxy.fault.failed
    assert read(s3)["id"].to_pylist() == list(range(250))


def test_small_files_are_uploaded_many_at_once(s3, proxy):
    proxy.latency = 0.05
    id_blocks(40).write_parquet(f"{s3.uri}/out", max_rows_per_file=1)
    assert proxy.most_at_once >= 8
    assert read(s3)["id"].to_pylist() == list(range(40))


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_missing_bucket_is_named(s3, mode):
    with pytest.raises(FileNotFoundError, match=r"s3://no-such-bucket/out.*NO_SUCH_BUCKET"):
        id_blocks(1).write_parquet("s3://no-such-bucket/out", mode=mode)
