"""The template: a warm, single-threaded process from which every child of a job is forked."""

import contextlib
import gc
import importlib
import io
import os
import pickle
import signal
import sys
import traceback
from typing import NoReturn

import numpy as np

from headrace._native import core
from headrace.runtime import _exits, _gpus, _job, _scratch


def _fork(payload: bytes) -> int:
    launch = pickle.loads(payload)
    sys.path[:] = launch.environment.search_path()
    for name in (*launch.environment.preload, launch.entry.partition(":")[0]):
        # A module that cannot be imported here fails again, visibly, in the child that uses it.
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    gc.freeze()  # keeps the collector from touching, and so copying, the shared pages
    return os.fork()


def _run_child(channel: int, launch: _job.Launch) -> NoReturn:
    status = 1
    gc.enable()
    try:
        launch.environment.apply(launch.threads)
        _gpus.adopt(launch.gpus)
        if "numpy.random" in sys.modules:
            np.random.seed()
        if torch := sys.modules.get("torch"):
            torch.default_generator.seed()
        _job.attach(launch.address)
        module, function = launch.entry.split(":")
        getattr(importlib.import_module(module), function)(channel, launch.argument)
        status = 0
    except SystemExit as request:
        status = _exits.status_for(request.code)
    except BaseException:
        traceback.print_exc()
    finally:
        _exits.flush_output()
        os._exit(status)


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Whole lines, so that what several workers print does not interleave.
            stream.reconfigure(line_buffering=True, write_through=False)
    core.keep_heap_pages()
    _scratch.adopt(os.environ.pop(_scratch.VARIABLE))
    child = core.serve_forks(_fork)
    if child is None:
        _scratch.remove()
        os._exit(0)
    _run_child(child[0], pickle.loads(child[1]))
