"""Reads the command line."""

import sys

import headrace
from headrace.cli import _run

_USAGE = """\
usage: headrace run [--cluster] PROGRAM [ARGUMENT ...]
       headrace run [--cluster] -m MODULE [ARGUMENT ...]
       headrace --version

Runs a Python program as `python` would, with the `ray` package mapped onto Headrace.
With --cluster it runs on Ray, and only ray.data, ray.train and ray.air are Headrace's."""


def main() -> int:
    # Everything after the program is the program's own, which argparse cannot promise.
    words = sys.argv[1:]
    on_cluster = words[:2] == ["run", "--cluster"]
    match ["run", *words[2:]] if on_cluster else words:
        case ["--version" | "-V"]:
            print(f"headrace {headrace.__version__}")
        case ["--help" | "-h"] | ["run", "--help" | "-h", *_]:
            print(_USAGE)
        case ["run", "-m", module, *arguments]:
            _run.module(module, arguments, on_cluster)
        case ["run", "--", program, *arguments]:
            return _run.program(program, arguments, on_cluster)
        case ["run", program, *arguments] if not program.startswith("-"):
            return _run.program(program, arguments, on_cluster)
        case _:
            problem = f"cannot understand {' '.join(words)!r}" if words else "no command"
            print(f"{_USAGE}\n\nheadrace: {problem}", file=sys.stderr)
            return 2
    return 0
