"""Progress on a terminal, in a log and in a notebook, and a dataset as a table."""

import contextlib
import fcntl
import html.parser
import os
import re
import struct
import subprocess
import sys
import termios
import time

import pyarrow as pa
import pytest

import headrace
from headrace.data import _progress

# Its waits are shortened, so that a second is a long job.
LONG_JOB = """
import time
import headrace
from headrace.data import _progress

_progress.QUIET_SECONDS = 0.2
rows = headrace.data.range(4000)
rows.set_name("<b>rows")
for batch in rows.iter_batches(batch_size=100):
    time.sleep(0.03)
"""


def on_a_terminal(program, **variables):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | variables) as child:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while more := screen.read(4096):
                shown += more
    assert child.returncode == 0, shown
    return shown.decode()


def test_a_terminal_has_a_bar_with_the_rate_and_the_time_left():
    shown = on_a_terminal(LONG_JOB)
    bars = re.findall(r"<b>rows: +(\d+)%\|.*?\| \S+/4.00k \[00:0\d<00:0\d, \S+ rows/s\]", shown)
    assert len(set(bars)) >= 2 and sorted(bars, key=int) == bars, shown
    assert "\n" not in shown and shown.rsplit("\r", 2)[1].isspace()


def test_short_jobs_and_silenced_ones_show_nothing():
    assert on_a_terminal("import headrace; headrace.data.range(10**6).materialize()") == ""
    assert on_a_terminal(LONG_JOB, RAY_DATA_DISABLE_PROGRESS_BARS="1") == ""


@pytest.fixture
def lines(job, monkeypatch, capsys):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0.1)
    monkeypatch.setattr(_progress, "_LOG_SECONDS", 0.4)
    return lambda: capsys.readouterr().err.splitlines()


def halve_slowly(batch):
    time.sleep(0.08)
    return {"id": batch["id"][::2]}


def test_a_log_has_a_plain_line_now_and_then(lines):
    start = time.monotonic()
    headrace.data.range(6400).map_batches(halve_slowly).materialize()
    shown = lines()
    assert 1 <= len(shown) <= (time.monotonic() - start) / 0.4
    assert re.fullmatch(
        r"ReadRange->MapBatches\(halve_slowly\): +\d+% \S+/3.\d+k \[.*\]", shown[-1]
    )


def test_a_sort_shows_how_far_its_input_has_come(lines):
    headrace.data.range(6400).map_batches(halve_slowly).sort("id").materialize()
    assert any(re.search(r"halve_slowly\): +[1-9]\d*% ", line) for line in lines())


def test_one_consumer_speaks_for_a_split(lines):
    for rank, shard in enumerate(headrace.data.range(4000).streaming_split(2, equal=True)):
        for _ in shard.iter_batches(batch_size=100):
            time.sleep(0.04)
        assert bool(lines()) == (rank == 0)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_a_notebook_shows_a_bar_and_then_a_table(tmp_path, monkeypatch):
    from jupyter_client.manager import KernelManager

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    kernel = KernelManager(transport="ipc")
    kernel.start_kernel()
    messages = []
    try:
        client = kernel.client()
        client.start_channels()
        client.wait_for_ready(60)
        client.execute_interactive(LONG_JOB + "rows", output_hook=messages.append, timeout=60)
        client.stop_channels()
    finally:
        kernel.shutdown_kernel(now=True)
    shown = [message["content"].get("data", {}).get("text/html") for message in messages]
    *bars, cleared, table = [Page(page) for page in shown if page is not None]
    assert bars and all(bar.tags == ["progress", "code"] for bar in bars)
    assert re.search(r"<b>rows: .* rows/s", bars[-1].text) and not cleared.tags
    assert table.tags.count("tr") == 11 and "4,000 rows" in table.text


@pytest.mark.usefixtures("job")
def test_a_table_keeps_the_data_as_text_and_runs_no_function():
    name = "<img src=x onerror=alert(1)>"
    rows = headrace.data.from_arrow(pa.table({name: ["<script>$1$</script>", "x" * 999]}))
    page = Page(rows._repr_html_())
    assert name in page.text and "<script>$1$</script>" in page.text and len(page.text) < 300
    assert not {"img", "script"} & set(page.tags) and rows.stats() == ""
    assert "not yet run" in rows.map(lambda row: 1 // 0)._repr_html_()
    assert "int64 (2, 3)" in headrace.data.range_tensor(1, shape=(2, 3))._repr_html_()
