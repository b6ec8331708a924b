"""The Python side of a pipeline worker: what the engine's task loop calls."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator

from headrace._native import core
from headrace.data._chain import Chain, StageError
from headrace.data.context import DataContext
from headrace.runtime import _environment, _errors, _exits, _gpus


class _Host:
    def __init__(self) -> None:
        self._shared: Chain | None = None

    def enter(self, settings: bytes, threads: int, gpus: list[str]) -> None:
        environment, context = pickle.loads(settings)
        environment.apply(threads)
        _gpus.adopt(gpus)
        DataContext._set_current(pickle.loads(context))

    def enter_lane(self) -> None:
        _environment.enter_thread()

    def open(
        self, payloads: list[bytes], block_bytes: int, enter_step: Callable[[int], None]
    ) -> tuple[Callable[[core.Batch], Iterator[core.Batch]], Callable[[], bool]]:
        if self._shared is not None:
            chain = self._shared.twin()
        else:
            udfs = [pickle.loads(payload) for payload in payloads]
            chain = Chain(udfs, block_bytes)
            if udfs[0].calls > 1:  # then it is all that this process will ever run
                self._shared = chain

        def run(batch: core.Batch) -> Iterator[core.Batch]:
            try:
                yield from chain.run(batch, enter_step)
            finally:
                sys.stdout.flush()  # an unfinished line would otherwise wait for the next

        return run, lambda: chain.is_at_last

    def pack(self, error: BaseException, stage: str) -> tuple[str, bytes, bool]:
        """Returns a line about an error, the error itself, and whether to try its input again."""
        if isinstance(error, SystemExit):
            os._exit(_exits.status_for(error.code))
        retriable = False
        if isinstance(error, StageError):
            stage, retriable, error = error.stage, error.retriable, error.error
        return f"{stage} raised {_errors.summary(error)}", _errors.pack(error, stage), retriable


def serve(channel: int, argument: bytes) -> None:
    core.serve_tasks(channel, _Host())
