"""Has a program's engines recorded, and makes the trace and the report of that when it exits."""

import atexit
import fcntl
import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from headrace.runtime import _timeline

_OPENING = b"[\n"


def begin(trace: str | None, report: str | None, argv: list[str]) -> None:
    """Opens the files now, so that a wrong path does not cost a whole run."""
    names = [os.path.realpath(path) for path in (trace, report, argv[0]) if path is not None]
    if len(set(names)) < len(names):
        sys.exit("headrace: the trace, the report and the program must be different files")
    try:
        page = None if report is None else _open(report, "wb")
        events = tempfile.TemporaryFile() if trace is None else _open(trace, "w+b")  # noqa: SIM115
        # Perfetto opens a list that has no end, as that of a killed program has not.
        os.write(events.fileno(), _OPENING)
    except OSError as error:
        sys.exit(f"headrace: cannot write {error.filename or trace!r}: {error.strerror}")
    fcntl.fcntl(events, fcntl.F_SETFL, os.O_APPEND)
    _timeline.record_in(events.fileno())
    atexit.register(_finish, events, page, shlex.join(argv))


def _open(path: str, mode: str) -> IO[bytes]:
    # `--report train.py data.py`, with the file forgotten, must not destroy the program.
    if path.endswith(".py") or path.startswith("-"):
        sys.exit(f"headrace: --trace and --report each take a file to write, not {path!r}")
    return open(path, mode)


def _finish(events: IO[bytes], page: IO[bytes] | None, command: str) -> None:
    if _timeline.descriptor() < 0:  # a forked child
        return
    if job := sys.modules.get("headrace.runtime._job"):
        job.stop()
    last = {"ph": "M", "name": "trace_command", "pid": 0, "args": {"command": command}}
    try:
        _timeline.append(json.dumps(last).encode() + b"]\n")
        if page is not None:
            from headrace.cli import _report

            with page:
                page.write(_report.page(command, _read(events)).encode(errors="backslashreplace"))
    except OSError as error:
        print(f"headrace: cannot finish the trace or the report: {error}", file=sys.stderr)


def _read(events: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Gives all but the tasks and waits, which are many."""
    events.seek(len(_OPENING))
    for line in events:
        if line.endswith(b",\n") and line.startswith((b'{"ph":"C"', b'{"ph":"X","cat":"pass"')):
            yield json.loads(line[:-2])
