"""What the interpreter would do at its end, for workers, which end by `os._exit`."""

import contextlib
import sys


def status_for(code: object) -> int:
    """Takes the `code` of a SystemExit."""
    return code if isinstance(code, int) else int(code is not None)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
