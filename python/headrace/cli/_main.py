"""Reads the command line."""

import pathlib
import sys

import headrace
from headrace.cli import _run

_USAGE = """\
usage: headrace run [OPTION ...] PROGRAM [ARGUMENT ...]
       headrace run [OPTION ...] -m MODULE [ARGUMENT ...]
       headrace inspect PATH
       headrace --cmake-dir
       headrace --version

run          Runs a Python program as `python` would, with the `ray` package mapped onto Headrace.
  --cluster        On Ray, where only ray.data, ray.train and ray.air are Headrace's.
  --trace FILE     Writes a timeline that Perfetto opens.
  --report FILE    Writes a web page of throughput, memory and each stage's time.
inspect      Describes a file or a folder of data, and warns of layouts that read slowly.
--cmake-dir  Prints the folder of the C++ library's CMake package."""


def main() -> int:
    # Everything after the program is the program's own, which argparse cannot promise.
    words = sys.argv[1:]
    match words:
        case ["--version" | "-V"]:
            print(f"headrace {headrace.__version__}")
        case ["--help" | "-h"] | ["inspect", "--help" | "-h"]:
            print(_USAGE)
        case ["--cmake-dir"]:
            print(_cmake_folder())
        case ["inspect", path]:
            from headrace.cli import _inspect

            return _inspect.main(path)
        case ["run", *rest] if (status := _run_command(rest)) is not None:
            return status
        case _:
            problem = f"cannot understand {' '.join(words)!r}" if words else "no command"
            print(f"{_USAGE}\n\nheadrace: {problem}", file=sys.stderr)
            return 2
    return 0


def _run_command(words: list[str]) -> int | None:
    """Returns the exit status, or None if the words make no sense."""
    options = _run.Options()
    while True:
        if words and words[0].startswith(("--trace=", "--report=")):
            words = [*words[0].split("=", 1), *words[1:]]
        match words:
            case ["--cluster", *words]:
                options.on_cluster = True
            case ["--trace", path, *words]:
                options.trace = path
            case ["--report", path, *words]:
                options.report = path
            case ["--help" | "-h", *_]:
                print(_USAGE)
                return 0
            case ["-m", module, *arguments]:
                _run.module(module, arguments, options)
                return 0
            case ["--", program, *arguments]:
                return _run.program(program, arguments, options)
            case [program, *arguments] if not program.startswith("-"):
                return _run.program(program, arguments, options)
            case _:
                return None


def _cmake_folder() -> pathlib.Path:
    from headrace._native import core

    return pathlib.Path(core.__file__).parent / "lib" / "cmake" / "headrace"
