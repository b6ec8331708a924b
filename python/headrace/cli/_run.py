"""Runs a program in this process, as the interpreter would have run it."""

import builtins
import dataclasses
import importlib.machinery
import os
import sys
import types
from collections.abc import Callable

from headrace.compat import _ray_names
from headrace.runtime import _membership

_replaced: list[types.ModuleType] = []  # the launcher's own __main__, which is still running


@dataclasses.dataclass
class Options:
    on_cluster: bool = False
    trace: str | None = None
    report: str | None = None


def program(path: str, arguments: list[str], options: Options) -> int:
    """Runs a source file, or a folder or zip file that has a `__main__.py`."""
    full_path = os.path.join(os.getcwd(), path)
    if os.path.isdir(path) or path.endswith((".zip", ".pyz")):
        _become_main([path, *arguments], full_path, options)
        _run(lambda: _run_module("__main__", sets_argv=False))
        return 0
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        print(f"headrace: can't open file {full_path!r}: {error.strerror}", file=sys.stderr)
        return 2
    folder = None if sys.flags.safe_path else os.path.dirname(os.path.realpath(path))
    names = _become_main([path, *arguments], folder, options)
    loader = importlib.machinery.SourceFileLoader("__main__", full_path)
    names.update(__file__=full_path, __cached__=None, __loader__=loader)
    _run(lambda: exec(compile(source, full_path, "exec", dont_inherit=True), names))
    return 0


def module(name: str, arguments: list[str], options: Options) -> None:
    _become_main(["-m", *arguments], None if sys.flags.safe_path else os.getcwd(), options)
    _run(lambda: _run_module(name, sets_argv=True))


def _run_module(name: str, sets_argv: bool) -> None:
    import runpy

    # The interpreter's own entry point. The public ones take __main__ away again when they
    # return, from under the program's threads and exit handlers.
    runpy._run_module_as_main(name, sets_argv)  # type: ignore[attr-defined]


def _become_main(argv: list[str], folder: str | None, options: Options) -> dict[str, object]:
    """Returns the globals of a new `__main__`."""
    if options.trace is not None or options.report is not None:
        from headrace.cli import _recording

        _recording.begin(options.trace, options.report, argv)
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        del sys.path[0]  # the launcher's folder
    _map_names(options.on_cluster)
    if folder is not None:
        sys.path.insert(0, folder)
    main = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    _replaced.append(sys.modules["__main__"])
    sys.modules["__main__"] = main
    return vars(main)


def _map_names(on_cluster: bool) -> None:
    _membership.leave()
    if not on_cluster:
        os.environ.pop(_membership.MAPPED, None)
        _ray_names.install()
        return
    from headrace.compat import _cluster_names

    os.environ[_membership.MAPPED] = "1"
    _cluster_names.install()
    try:
        importlib.import_module("ray")
    except ModuleNotFoundError as error:
        sys.exit(f"headrace: {error}")


def _run(body: Callable[[], object]) -> None:
    """Leaves an exception to the interpreter, which knows the exit status for each kind."""
    try:
        body()
    except SystemExit:
        raise
    except BaseException as error:
        _hide_launcher(error.__traceback__)
        raise


def _hide_launcher(entry: types.TracebackType | None) -> None:
    while entry is not None and entry.tb_frame.f_globals is globals():
        entry = entry.tb_next
    programs_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, _: object) -> None:
        sys.excepthook = programs_hook
        BaseException.with_traceback(error, entry)
        programs_hook(kind, error, entry)

    sys.excepthook = hook
