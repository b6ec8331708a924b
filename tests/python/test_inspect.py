"""`headrace inspect`."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headrace.cli import _inspect

pytestmark = pytest.mark.usefixtures("job")
TABLE = pa.table({"id": np.arange(1000), "name": ["x"] * 1000})


@pytest.fixture
def inspect(tmp_path, capsys):
    def inspect(path=tmp_path):
        assert _inspect.main(str(path)) == 0
        return " ".join(capsys.readouterr().out.split())

    return inspect


def test_parquet_is_described_from_its_footers(tmp_path, inspect):
    for day, table in enumerate([TABLE, TABLE.append_column("\x1b[2J", TABLE["id"])]):
        (tmp_path / f"day={day}").mkdir()
        pq.write_table(table, tmp_path / f"day={day}" / "0.parquet", row_group_size=400)
    (tmp_path / "notes.txt").write_text("x")
    text = inspect()
    for part in (
        "Format: Parquet (and 1 other file) Files: 2,",
        "Rows: 2,000 Row groups: 6,",
        "200 to 400 rows each Compression: snappy Columns: 4 id int64 name string",
        "day string, from the folders' names",
        "\\x1b[2J int64",
        "Nothing in this layout reads slowly.",
    ):
        assert part in text


def test_slow_layouts_of_parquet_are_warned_of(tmp_path, inspect, monkeypatch):
    pq.write_table(TABLE, tmp_path / "no-extension", row_group_size=5, compression="gzip")
    text = inspect()
    assert "Warning: 200 small row groups" in text and "Warning: gzip is slow" in text
    for index in range(100):
        pq.write_table(TABLE, tmp_path / f"{index}.parquet")
    assert "Warning: 101 small files" in inspect()
    monkeypatch.setattr(_inspect, "_LARGE_GROUP", 8000)
    monkeypatch.setattr(_inspect, "_LARGE_PACKED", 8000)
    assert "Warning: a large row group" in inspect(tmp_path / "0.parquet")


@pytest.mark.parametrize("name", ["000000_0", "x.dat", "x.parquet.snappy"])
def test_parquet_is_found_under_any_name(tmp_path, inspect, name):
    (tmp_path / "000 README").write_text("about")
    (tmp_path / "meta.json").write_text("{}")
    pq.write_table(TABLE, tmp_path / name)
    assert "Format: Parquet (and 2 other files)" in inspect() and "Rows: 1,000" in inspect()


def test_a_conflict_of_types_is_a_warning(tmp_path, inspect):
    pq.write_table(TABLE, tmp_path / "0.parquet")
    pq.write_table(pa.table({"id": ["x"]}), tmp_path / "1.parquet")
    assert 'Warning: the files cannot be read together: column "id"' in inspect()


def test_other_formats_are_counted_by_reading(tmp_path, inspect, monkeypatch):
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"a;b\n" + b"1;x\n" * 30))
    (tmp_path / "rows.jsonl").write_text('{"a": [1]}\n')
    np.save(tmp_path / "rows.npy", np.zeros((7, 2)))
    (tmp_path / "rows.bin").write_bytes(b"123")
    assert "Rows: 30 Columns: 2 a int64 b string Nothing" in inspect(tmp_path / "rows.csv.gz")
    assert "Rows: 1 Columns: 1 a list<" in inspect(tmp_path / "rows.jsonl")
    assert "Rows: 7 Columns: 1 data tensor<double" in inspect(tmp_path / "rows.npy")
    assert "whole files Files: 1, of 3 B" in inspect(tmp_path / "rows.bin")
    monkeypatch.setattr(_inspect, "_LARGE_PACKED", 10)
    assert "which only one core can read" in inspect(tmp_path / "rows.csv.gz")


@pytest.mark.parametrize("name", ["absent", "damaged.parquet"])
def test_a_bad_path_is_one_line_that_names_it(tmp_path, capsys, name):
    (tmp_path / "damaged.parquet").write_bytes(b"PAR1 and no more")
    assert _inspect.main(str(tmp_path / name)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("headrace: ") and name in line
