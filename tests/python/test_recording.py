"""`headrace run --trace` and `--report`."""

import collections
import itertools
import json
import signal
import subprocess
import sys

import pytest
from test_progress import Page

NAME = "</code><script>alert('\\u00e9')</script>"
PROGRAM = f"""
import os, sys, time
import ray

def slow(batch):
    time.sleep(0.02)
    return batch

slow.__name__ = slow.__qualname__ = "{NAME}"
for job in range(2):
    ray.init(num_cpus=2)
    ray.data.range_tensor(3200, shape=(100,)).map_batches(slow).random_shuffle().materialize()
    if job == 0:
        ray.shutdown()
if sys.argv[1:] == ["kill"]:
    time.sleep(0.6)
    os.kill(os.getpid(), 9)
sys.exit(3)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "headrace", "run"]
    return lambda *words: subprocess.run([*command, *words], capture_output=True, text=True)


def assert_spans_nest(events):
    tracks = collections.defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    for spans in tracks.values():
        for (a, b), (c, d) in itertools.permutations(spans, 2):
            assert not a < c < b < d


def test_the_trace_and_the_report_tell_of_every_job(run, tmp_path):
    done = run("--trace", "trace.json", "--report=report.html", "program.py")
    assert (done.returncode, done.stderr) == (3, "")
    shown = NAME.encode().decode("unicode_escape")

    events = json.loads((tmp_path / "trace.json").read_text())
    tasks = [each for each in events if each.get("cat") == "task" and shown in each["name"]]
    assert len(tasks) >= 2 * 32 and all(task["dur"] >= 20_000 for task in tasks)
    assert [each["args"]["stats"]["rows"] for each in events if each.get("cat") == "pass"] == [
        3200
    ] * 2
    assert max(each["args"]["in use"] for each in events if each["name"] == "memory") > 0
    assert any(each["name"] == "starved" for each in events)
    assert_spans_nest(events)

    text = (tmp_path / "report.html").read_text()
    page = Page(text)
    assert f"The bottleneck is MapBatches({shown})" in page.text and "6,400rows" in page.text
    assert (page.tags.count("svg"), page.tags.count("section")) == (2, 2)
    assert not {"script", "link", "img"} & set(page.tags) and "http:" not in text


def test_a_killed_programs_trace_lacks_only_its_end(run, tmp_path):
    assert run("--trace", "trace.json", "program.py", "kill").returncode == -signal.SIGKILL
    events = json.loads((tmp_path / "trace.json").read_text().removesuffix(",\n") + "]")
    assert sum(each.get("cat") == "pass" for each in events) == 2


def test_a_pass_that_is_open_at_the_exit_is_reported(run, tmp_path):
    source = "import ray\nrows = iter(ray.data.range(10**9).iter_batches())\nnext(rows)"
    (tmp_path / "program.py").write_text(source)
    assert run("--report", "report.html", "program.py").returncode == 0
    assert "Pass 1" in (tmp_path / "report.html").read_text()


def test_a_program_that_reads_nothing_has_a_report_too(run, tmp_path):
    assert run("--report", "report.html", "-m", "platform").returncode == 0
    assert "read no dataset" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--report", "absent/report.html", "program.py"], "cannot write 'absent/report.html'"),
        (["--report", "program.py", "-m", "platform"], "a file to write, not 'program.py'"),
        (["--trace", "x", "--report", "./x", "program.py"], "different files"),
        (["--trace", "program.py"], "cannot understand"),
    ],
)
def test_a_wrong_file_is_refused_before_the_program_runs(run, tmp_path, words, problem):
    done = run(*words)
    assert done.returncode in (1, 2) and problem in done.stderr
    assert (tmp_path / "program.py").read_text() == PROGRAM
