"""`read_binary_files` and `read_images`."""

import bz2
import gzip
import io
import os
import threading

import faulty
import numpy as np
import pyarrow as pa
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from PIL import Image
from pipelines import MIB, tables

from headrace.data import read_binary_files, read_images, read_parquet
from headrace.exceptions import SchemaError

pytestmark = pytest.mark.usefixtures("job")


def blobs(count):
    random = np.random.default_rng(0)
    return [random.bytes(index * 37 % 3000) for index in range(count)]


def write_all(folder, contents, extension="bin"):
    paths = [folder / f"{index:04}.{extension}" for index in range(len(contents))]
    for path, data in zip(paths, contents, strict=True):
        path.write_bytes(data)
    return paths


def picture(seed, height=20, width=30, mode="RGB", kind="PNG"):
    pixels = np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), kind)
    return file.getvalue()


def column(dataset, name):
    return [row[name] for row in dataset.take_all()]


def test_each_file_is_a_row_in_path_order(tmp_path):
    paths = write_all(tmp_path, blobs(300))
    (tmp_path / "_SUCCESS").touch()
    dataset = read_binary_files(tmp_path, include_paths=True)
    assert dataset.take_all() == [{"bytes": p.read_bytes(), "path": str(p)} for p in paths]
    assert dataset.schema().types == [pa.binary(), pa.string()]
    assert read_binary_files(tmp_path).columns() == ["bytes"]
    assert column(dataset.map(lambda row: {"n": len(row["bytes"])}), "n") == [*map(len, blobs(300))]


def test_counting_and_limits_open_no_more_files_than_they_need(tmp_path):
    paths = write_all(tmp_path, blobs(100))
    dataset = read_binary_files(tmp_path)
    paths[-1].unlink()
    assert dataset.count() == 100
    assert column(dataset.limit(5), "bytes") == blobs(5)
    with pytest.raises(OSError, match=paths[-1].name):
        dataset.take_all()


def test_a_file_that_has_grown_since_the_listing_is_read_whole(tmp_path):
    [path] = write_all(tmp_path, [b"short"])
    dataset = read_binary_files(tmp_path)
    path.write_bytes(b"rather longer")
    assert column(dataset, "bytes") == [b"rather longer"]


def test_blocks_follow_the_block_size_or_the_number_asked_for(tmp_path, context):
    context.target_max_block_size = MIB
    write_all(tmp_path, [bytes(MIB // 4)] * 200)
    assert {table.num_rows for table in tables(read_binary_files(tmp_path))} == {4}
    few = read_binary_files(sorted(tmp_path.iterdir())[:9], override_num_blocks=3)
    assert [table.num_rows for table in tables(few)] == [3, 3, 3]


def test_compressed_files_are_decompressed_by_their_extension(tmp_path):
    data = b"line\n" * 200_000
    (tmp_path / "a.gz").write_bytes(gzip.compress(data))
    (tmp_path / "b.bz2").write_bytes(bz2.compress(data))
    for name in ("c.lz4", "d.zst"):
        with pa.output_stream(str(tmp_path / name)) as stream:
            stream.write(data)
    assert column(read_binary_files(tmp_path), "bytes") == [data] * 4
    raw = read_binary_files(
        tmp_path / "a.gz", arrow_open_stream_args={"compression": "uncompressed"}
    )
    assert gzip.decompress(*column(raw, "bytes")) == data
    plain = (tmp_path / "a.gz").rename(tmp_path / "a")
    told = read_binary_files(plain, arrow_open_stream_args={"compression": "gzip"})
    assert column(told, "bytes") == [data]


@pytest.mark.parametrize("contents", [b"not gzip", gzip.compress(os.urandom(1000))[:500]], ids=len)
def test_a_damaged_compressed_file_is_named(tmp_path, contents):
    write_all(tmp_path, [contents], "gz")
    with pytest.raises(ValueError, match=r"cannot read .*0000\.gz as gzip"):
        read_binary_files(tmp_path).take_all()


def test_files_and_images_come_from_s3(s3):
    contents = [*blobs(80), bytes(10 * MIB)]
    for folder, files in (("raw", contents), ("photos", [picture(1), picture(2)])):
        for index, data in enumerate(files):
            with s3.fs.open_output_stream(f"{s3.name}/{folder}/{index:03}.png") as stream:
                stream.write(data)
    dataset = read_binary_files(f"{s3.uri}/raw", include_paths=True)
    assert column(dataset, "bytes") == contents
    assert dataset.take(1)[0]["path"] == f"{s3.name}/raw/000.png"
    image = read_images(f"{s3.uri}/photos").take_batch()["image"][1]
    assert np.array_equal(image, Image.open(io.BytesIO(picture(2))))


def test_images_come_from_a_file_system_that_cannot_be_pickled():
    class Unpicklable(MemoryFileSystem):
        def __reduce__(self):
            return type(self), (threading.Lock(),)

    filesystem = Unpicklable()
    filesystem.pipe("/photos/a.png", picture(1))
    assert read_images("/photos", filesystem=filesystem).take_batch()["image"].shape[0] == 1
    filesystem.rm("/photos", recursive=True)


def test_an_error_shows_no_secret_of_an_address():
    with faulty.WebServer() as server:
        server.files["/a.png"] = b"no image"
        with pytest.raises(ValueError, match=r"/a\.png as an image") as caught:
            read_images(f"{server.url}/a.png?token=hush").take_all()
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("size", [None, (8, 12)])
@pytest.mark.parametrize("mode", [None, "RGB", "L"])
def test_images_are_those_that_pillow_gives(tmp_path, size, mode):
    kinds = [("RGB", "JPEG"), ("RGB", "PNG"), ("RGBA", "PNG"), ("L", "BMP"), ("P", "GIF")]
    contents = [picture(i, 20 + i % 3, 30, *kinds[i % 5]) for i in range(100)]
    paths = write_all(tmp_path, contents, "JPG")
    (tmp_path / "notes.txt").write_text("not an image")
    rows = read_images(tmp_path, size=size, mode=mode, include_paths=True).take_all()
    assert [row["path"] for row in rows] == list(map(str, paths))
    for row in rows:
        image = Image.open(row["path"])
        image = image.resize(size[::-1], Image.Resampling.BILINEAR) if size else image
        expected = np.asarray(image.convert(mode) if mode else image)
        assert row["image"].dtype == np.uint8 and np.array_equal(row["image"], expected)


def test_images_of_one_shape_make_one_array_that_may_be_edited(tmp_path):
    write_all(tmp_path, [picture(i, 10 + i) for i in range(70)], "png")

    def brighten(batch):
        batch["image"] |= 128
        return batch

    dataset = read_images(tmp_path, size=(4, 6), mode="RGB").map_batches(brighten)
    batches = list(dataset.iter_batches(batch_size=32))
    assert [batch["image"].shape for batch in batches] == [(n, 4, 6, 3) for n in (32, 32, 6)]
    assert list(batches[0]) == ["image"] and batches[0]["image"].min() >= 128


def test_small_files_of_vast_images_still_make_small_blocks(tmp_path, context):
    context.target_max_block_size = MIB
    Image.new("L", (1024, 1024)).save(file := io.BytesIO(), "PNG")
    write_all(tmp_path, [file.getvalue()] * 24, "png")
    sizes = [table.num_rows for table in tables(read_images(tmp_path, override_num_blocks=1))]
    assert sum(sizes) == 24 and max(sizes) <= 2


@pytest.mark.parametrize("contents", [b"", b"text", picture(0, 99, 99, kind="JPEG")[:900]], ids=len)
def test_a_bad_image_is_named_after_the_rows_before_it(tmp_path, contents):
    write_all(tmp_path, [picture(0), picture(1), contents, picture(3)], "jpg")
    rows = []
    with pytest.raises(ValueError, match=r"cannot read .*0002\.jpg as an image"):
        rows.extend(read_images(tmp_path, override_num_blocks=1).iter_rows())
    assert len(rows) == 2


@pytest.mark.parametrize("read", [read_binary_files, read_images])
def test_a_name_that_is_not_utf8_is_refused_as_a_path(tmp_path, read):
    (tmp_path / os.fsdecode(b"caf\xe9.png")).write_bytes(picture(0))
    with pytest.raises(ValueError, match=r"caf\\xe9\.png' is not UTF-8"):
        read(tmp_path, include_paths=True)


@pytest.mark.parametrize("read", [read_binary_files, read_images, read_parquet])
def test_a_named_pipe_is_refused_without_waiting_for_its_writer(tmp_path, read):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="pipe: it is not a regular file"):
        read(tmp_path, file_extensions=None).take_all()


@pytest.mark.parametrize("blocks", [None, 1])
def test_images_of_one_bit_mix_with_others_only_under_a_mode(tmp_path, blocks):
    write_all(tmp_path, [picture(0, mode=mode) for mode in "L1LL"], "png")
    with pytest.raises(SchemaError, match=r'"image" .* uint8 .* bool'):
        read_images(tmp_path, override_num_blocks=blocks).take_all()
    images = read_images(tmp_path, mode="L", override_num_blocks=blocks).take_batch()["image"]
    assert set(images[1].ravel()) == {0, 255}


def test_a_name_that_is_not_utf8_does_not_stop_its_image(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.png")).write_bytes(picture(0))
    assert len(read_images(tmp_path).take_all()) == 1


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"size": (1, 2, 3)}, ValueError, "height, width"),
        ({"size": 224}, ValueError, "height, width"),
        ({"size": (0, 2)}, ValueError, "size must be at least 1"),
        ({"mode": "rgb"}, ValueError, "mode must be one of"),
        ({"arrow_open_file_args": {"compression": "zip"}}, ValueError, "compression must be"),
        ({"colour": True}, TypeError, "colour"),
    ],
)
def test_bad_arguments_are_named(tmp_path, options, kind, message):
    write_all(tmp_path, [picture(0)], "png")
    with pytest.raises(kind, match=message):
        read_images(tmp_path, **options)
