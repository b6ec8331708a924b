"""What each of Ray's workers does as it starts, under `headrace run --cluster`."""

from collections.abc import Callable, Sequence

VARIABLE = "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"
"""Where Ray keeps the name of a hook that it has stored."""


def before(others: Sequence[str | Callable[[], object]]) -> Callable[[], None]:
    """Returns a hook that maps the names, and then runs the program's own hooks."""
    for other in others:
        if not isinstance(other, str) and not callable(other):
            raise TypeError(f"worker_process_setup_hook must be a function, not {other!r}.")

    # A nested function travels by value, and so runs on a node that lacks this module.
    def headrace_setup() -> None:
        import importlib

        try:
            names = importlib.import_module("headrace.compat._cluster_names")
        except ImportError:
            pass  # the worker must start, for the check of versions to name this node
        else:
            names.install()
        for other in others:
            if isinstance(other, str):
                module, _, function = other.rpartition(".")
                other = getattr(importlib.import_module(module), function)
            other()

    return headrace_setup
