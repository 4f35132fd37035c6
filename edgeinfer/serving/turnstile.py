"""A version's queue. Each request runs on its own thread when its turn comes, so none is handed over."""

import collections
import contextlib
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from edgeinfer.errors import OverloadedError, quote
from edgeinfer.serving.request import Request

T = TypeVar("T")

_CANCELLATION_POLL_SECONDS = 0.05


class Turnstile(Generic[T]):
    """Hands out instances first in, first out: with a plain lock, busy clients starve the others."""

    def __init__(self, instances: Iterable[T], max_queue: int) -> None:
        self._idle = collections.deque(instances)
        self._max_queue, self._places = max_queue, max_queue + len(self._idle)
        self._lock = threading.Lock()
        self._waiting: collections.deque[queue.SimpleQueue[T]] = collections.deque()

    @contextlib.contextmanager
    def place(self, request: Request) -> Iterator[None]:
        """Held from before the inputs are decoded, so that the limit bounds memory too."""
        with self._lock:
            if self._places <= 0 and not request.on_stream:
                raise OverloadedError(
                    f"model {quote(request.model)} has {self._max_queue} requests waiting (`max_queue`); "
                    "try again later, or use a stream"
                )
            self._places -= 1
        try:
            yield
        finally:
            with self._lock:
                self._places += 1

    def take(self, request: Request) -> T:
        """Wait for an instance, which must then be given back."""
        with self._lock:
            if self._idle:
                return self._idle.popleft()
            ticket: queue.SimpleQueue[T] = queue.SimpleQueue()
            self._waiting.append(ticket)
        try:
            while True:
                with contextlib.suppress(queue.Empty):
                    return ticket.get(timeout=_patience(request))
                request.check_alive()
        except BaseException:
            self._give_up(ticket)
            raise

    def give_back(self, instance: T) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().put(instance)
            else:
                self._idle.append(instance)

    def _give_up(self, ticket: queue.SimpleQueue[T]) -> None:
        with self._lock:
            if ticket in self._waiting:
                self._waiting.remove(ticket)
                return
        self.give_back(ticket.get())  # the turn had just come


def _patience(request: Request) -> float:
    if request.deadline_ns is None:
        return _CANCELLATION_POLL_SECONDS
    return max(0.0, min(_CANCELLATION_POLL_SECONDS, (request.deadline_ns - time.monotonic_ns()) / 1e9))
