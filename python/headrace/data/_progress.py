"""Shows how far a long pass has come: in a notebook, on a terminal, or in a log."""

import contextlib
import html
import sys
import threading
from typing import Any, Protocol

from headrace._native import core

QUIET_SECONDS = 2.0
"""A shorter pass shows nothing."""
_LOG_SECONDS = 30.0
_TERMINAL_SECONDS = 0.25
_NOTEBOOK_SECONDS = 0.5
_LONGEST_TITLE = 48


class _View(Protocol):
    def show(self, meter: dict[str, Any]) -> float:
        """Takes the arguments of `tqdm.format_meter`. Returns the seconds until the next call."""

    def close(self) -> None: ...


class Progress:
    """The listener of one pass."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._view: _View | None = None

    def __call__(self, stats: core.Stats) -> float:
        if not stats.stages:  # a cluster's node has only just asked for them
            return _TERMINAL_SECONDS
        title, rows, total = self._title, stats.rows, stats.expected_rows
        # A sort gives no rows until it has had them all.
        if not rows and (begun := [stage for stage in stats.stages if stage[1]]):
            title, rows, total = begun[-1]
        meter = {
            "prefix": _shortened(title),
            "n": rows,
            "total": total if total and total >= rows else None,
            "elapsed": stats.seconds,
            "unit": " rows",
            "unit_scale": True,
        }
        try:
            self._view = self._view or _view_for_this_process()
            return self._view.show(meter)
        except (OSError, ValueError):  # the stream is closed, which must not end the job
            return _LOG_SECONDS

    def close(self) -> None:
        if self._view is not None:
            with contextlib.suppress(OSError, ValueError):
                self._view.close()


def _shortened(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _LONGEST_TITLE else "..." + name[3 - _LONGEST_TITLE :]


def _view_for_this_process() -> _View:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return _Notebook()
    return _Terminal() if sys.stderr is not None and sys.stderr.isatty() else _Log()


def _line(meter: dict[str, Any]) -> str:
    from tqdm import tqdm

    return str(tqdm.format_meter(**meter, ncols=0))


class _Log:
    def show(self, meter: dict[str, Any]) -> float:
        if meter["elapsed"] < _LOG_SECONDS:
            return float(_LOG_SECONDS - meter["elapsed"])
        if sys.stderr is not None:
            print(_line(meter), file=sys.stderr, flush=True)
        return _LOG_SECONDS

    def close(self) -> None:
        pass


class _Terminal:
    def __init__(self) -> None:
        from tqdm import tqdm

        meter: dict[str, Any] = {"n": 0, "total": None, "elapsed": 0, "bar_format": " "}

        class Bar(tqdm):  # type: ignore[misc]
            """It shares the screen with the program's own bars, and counts nothing itself."""

            monitor_interval = 0  # or it would start a thread, in a process that may fork
            _lock = getattr(tqdm, "_lock", None) or threading.RLock()  # and leave a semaphore

            def __str__(self) -> str:
                room = {name: self.format_dict[name] for name in ("ncols", "ascii")}
                return str(tqdm.format_meter(**meter, **room))

        self._meter = meter
        self._bar = Bar(leave=False, dynamic_ncols=True)

    def show(self, meter: dict[str, Any]) -> float:
        self._meter.update(meter, bar_format=None)
        self._bar.refresh()
        return _TERMINAL_SECONDS

    def close(self) -> None:
        self._bar.close()


class _Notebook:
    """Plain HTML, which needs no widgets and so works in every front end."""

    def __init__(self) -> None:
        from IPython.display import display

        self._area = display({}, raw=True, display_id=True)

    def show(self, meter: dict[str, Any]) -> float:
        line = _line(meter)
        amount = f' value="{meter["n"]}" max="{meter["total"]}"' if meter["total"] else ""
        page = f"<progress{amount}></progress> <code>{html.escape(line)}</code>"
        self._area.update({"text/html": page, "text/plain": line}, raw=True)
        return _NOTEBOOK_SECONDS

    def close(self) -> None:
        self._area.update({"text/html": "", "text/plain": ""}, raw=True)
