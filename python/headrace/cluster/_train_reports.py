"""The way of a report on a cluster: through a mailbox actor on the node that called `fit()`.

Ray cannot call a driver, and a worker's one thread is busy training. So workers post to the
mailbox, and `fit()` collects from it.
"""

import collections
import contextlib
import itertools
import pickle
import queue
import threading
import time
from collections.abc import Collection
from typing import Any

from headrace.cluster._ray import ray
from headrace.cluster._train_mailbox import Mailbox
from headrace.runtime import _pickling
from headrace.train import _reports
from headrace.train._coordinator import Coordinator

_Message = tuple[str, Any, int | None]
"""A method of the Coordinator, its arguments, and the number of a question."""

_PAUSE_SECONDS = 0.02  # between two parcels, so that a loop that reports each step makes few calls
_MOST_UNSENT = 10_000
_MOST_UNREAD = 16  # parcels of one rank


class Sender:
    """The Outlet of a worker on a cluster. A thread sends its reports, several at a time."""

    def __init__(self, mailbox: Any, rank: int) -> None:
        self.turn = threading.RLock()
        self._mailbox = mailbox
        self._rank = rank
        self._questions = itertools.count()
        self._unsent: collections.deque[_Message] = collections.deque()
        self._has_unsent = threading.Event()
        self._sending = threading.Lock()  # one parcel at a time keeps them in order
        self._is_lost = False
        threading.Thread(target=self._keep_sending, name="headrace-reports", daemon=True).start()

    def tell(self, method: str, *arguments: Any) -> None:
        with self.turn:
            self._unsent.append((method, arguments, None))
            if method != "report" or self._is_lost or len(self._unsent) >= _MOST_UNSENT:
                self.flush()
            elif not self._has_unsent.is_set():
                self._has_unsent.set()

    def ask(self, method: str, *arguments: Any) -> Any:
        with self.turn:
            number = next(self._questions)
            self._unsent.append((method, _pickling.to_bytes(arguments), number))
            self.flush()
            answer = self._wait(self._mailbox.await_answer.remote(self._rank, number))
        return _reports.result_of(*answer)

    def flush(self) -> None:
        """Returns when the mailbox has all that was told."""
        with self._sending:
            if self._is_lost:
                raise RuntimeError("The run is over.")
            if messages := [self._unsent.popleft() for _ in range(len(self._unsent))]:
                self._wait(self._mailbox.post.remote(self._rank, pickle.dumps(messages)))

    def _wait(self, call: Any) -> Any:
        try:
            return ray.get(call)
        except ray.exceptions.RayError as error:
            self._is_lost = True
            raise RuntimeError("The run is over: the process of fit() is out of reach.") from error

    def _keep_sending(self) -> None:
        with contextlib.suppress(RuntimeError):  # the next message raises it
            while self._has_unsent.wait():
                self._has_unsent.clear()
                self.flush()
                time.sleep(_PAUSE_SECONDS)


class _Receiver:
    """Passes one worker's messages on, from a thread of its own. None ends them."""

    def __init__(self, mailbox: Any, rank: int, coordinator: Coordinator) -> None:
        self.parcels: queue.Queue[tuple[float, bytes] | None] = queue.Queue(_MOST_UNREAD)
        self.is_answering = False
        self._mailbox = mailbox
        self._rank = rank
        self._coordinator = coordinator
        self.thread = threading.Thread(target=self._read, name="headrace-reports", daemon=True)
        self.thread.start()

    def _read(self) -> None:
        while (parcel := self.parcels.get()) is not None:
            self._coordinator.last_heard = time.monotonic()
            for method, arguments, number in pickle.loads(parcel[1]):
                if method == "fail":  # the clock of the worker's node means nothing here
                    arguments = parcel[0], *arguments[1:]
                if number is None:
                    getattr(self._coordinator, method)(self._rank, *arguments)
                    continue
                self.is_answering = True
                answer = _reports.answer(self._coordinator, self._rank, method, arguments)
                self.is_answering = False
                if ray.is_initialized():
                    self._mailbox.answer.remote(self._rank, number, answer)


class Inbox:
    """The end of `fit()`."""

    def __init__(self, coordinator: Coordinator, ranks: int) -> None:
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
            ray.get_runtime_context().get_node_id(), soft=False
        )
        options = {"num_cpus": 0, "scheduling_strategy": here, "max_concurrency": 4 * ranks + 8}
        self.mailbox = ray.remote(**options)(Mailbox).remote()
        self._coordinator = coordinator
        self._sealed: set[int] = set()
        self._receivers = [_Receiver(self.mailbox, rank, coordinator) for rank in range(ranks)]
        threading.Thread(target=self._collect, name="headrace-reports", daemon=True).start()

    def hang_up(self, ranks: Collection[int]) -> bool:
        """Stops hearing these ranks. Returns whether all their reports have been counted."""
        if (fresh := set(ranks) - self._sealed) and ray.is_initialized():
            self._sealed |= fresh
            self.mailbox.seal.remote(fresh)
        receivers = [self._receivers[rank] for rank in ranks]
        return all(each.is_answering or not each.thread.is_alive() for each in receivers)

    def close(self) -> None:
        """Returns once all that was posted has been handled."""
        self._coordinator.stop()
        self.hang_up(range(len(self._receivers)))
        if ray.is_initialized():
            for receiver in self._receivers:
                receiver.thread.join()
            ray.kill(self.mailbox)

    def _collect(self) -> None:
        open_ranks = set(range(len(self._receivers)))
        try:
            # The mailbox goes with the job. The workers find that out when they post.
            with contextlib.suppress(ray.exceptions.RayError):
                while open_ranks and ray.is_initialized():
                    for rank, parcel in ray.get(self.mailbox.collect.remote()):
                        if parcel is None:
                            open_ranks.remove(rank)
                        self._receivers[rank].parcels.put(parcel)
        finally:
            for rank in open_ranks:
                self._receivers[rank].parcels.put(None)
