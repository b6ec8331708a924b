"""Measures Headrace beside its peers, on loopback only. The machine must be otherwise idle."""

import argparse
import pathlib
import subprocess
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

from benchmarks.harness import isolation
from benchmarks.harness.catalog import ENGINES, JOBS

N = TypeVar("N", int, float)

_BUILD = pathlib.Path(__file__).resolve().parents[1] / "build" / "bench"


def _positive(kind: Callable[[str], N]) -> Callable[[str], N]:
    def number(text: str) -> N:
        if not (value := kind(text)) > 0:
            raise argparse.ArgumentTypeError(f"{text} is not positive")
        return value

    return number


def _path(text: str) -> pathlib.Path:
    return pathlib.Path(text).absolute()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run the jobs on the engines, and write the report")
    checks = commands.add_parser("checks", help="measure Headrace alone, into the results")
    tune = commands.add_parser("tune", help="search for Ray's best settings, and print them")
    data = commands.add_parser("data", help="write the jobs' data, to run one by hand")
    report = commands.add_parser("report", help="make the table and chart from the results alone")
    isolate = commands.add_parser("isolate", help="run a command with only loopback")
    isolate.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND")

    def names(command: argparse.ArgumentParser, option: str, choices: Iterable[str]) -> None:
        listed = list(choices)
        text = f"some of {', '.join(listed)}"
        command.add_argument(option, nargs="+", choices=listed, metavar="NAME", help=text)

    for command in (run, tune, data):
        names(command, "--jobs", JOBS if command is not data else [*JOBS, "narrow_table"])
    names(run, "--engines", ENGINES)
    run.add_argument("--checks", action="store_true", help="then run the checks too")
    run.add_argument(
        "--update",
        action="store_true",
        help="measure these jobs again on the engines that the results have, and keep the rest",
    )
    for option in ("--block-mib", "--store-mib"):
        tune.add_argument(option, nargs="*", type=_positive(int), help="the sizes to try")
    for command in (run, checks):
        command.add_argument("--rounds", type=_positive(int), default=3)
    for command in (run, checks, tune, data):
        command.add_argument(
            "--scale", type=_positive(float), default=1.0, help="the share of the full size"
        )
        command.add_argument("--data", type=_path, default=_BUILD / "data")
    for command in (run, checks, tune):
        command.add_argument(
            "--timeout", type=_positive(float), default=300.0, help="seconds for one run"
        )
    for command in (run, checks, tune, report):
        command.add_argument("--peers", type=_path, default=_BUILD / "peers", help="their venv")
        command.add_argument(
            "--out", type=_path, default=_BUILD, help="the folder for results.json and the logs"
        )
    return parser


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    if arguments.command == "run" and arguments.update and arguments.engines:
        parser.error("--update takes no --engines: a ratio must come from one run")
    if arguments.command == "isolate" and not arguments.words:
        parser.error("isolate needs a command")
    if arguments.command not in ("data", "report"):
        isolation.enter()
    if arguments.command == "isolate":
        with isolation.environment() as environment:
            sys.exit(subprocess.call(arguments.words, env=environment))

    # Only now, since numpy and pyarrow start threads, which rule out a user namespace.
    from benchmarks.harness import commands

    getattr(commands, arguments.command)(arguments)


if __name__ == "__main__":
    main()
