"""A model's queue. Each request runs on its own thread when its turn comes, so none is handed over."""

import collections
import threading
import time

from edgeinfer.errors import OverloadedError, quote
from edgeinfer.serving.request import Request

_CANCELLATION_POLL_SECONDS = 0.05


class Turnstile:
    """First in, first out: with a plain lock, busy clients starve the others."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._busy = False
        self._waiting: collections.deque[threading.Lock] = collections.deque()

    def enter(self, request: Request) -> None:
        """Wait for the turn. After an error, there is no turn to `leave`."""
        with self._lock:
            if not self._busy:
                self._busy = True
                return
            if len(self._waiting) >= self._limit and not request.on_stream:
                raise OverloadedError(
                    f"model {quote(request.model)} has {self._limit} requests waiting (`max_queue`); "
                    "try again later, or use a stream"
                )
            ticket = threading.Lock()
            ticket.acquire()
            self._waiting.append(ticket)
        try:
            while not ticket.acquire(timeout=_patience(request)):
                request.check_alive()
            request.check_alive()
        except BaseException:
            self._give_up(ticket)
            raise

    def leave(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().release()
            else:
                self._busy = False

    def _give_up(self, ticket: threading.Lock) -> None:
        with self._lock:
            if ticket in self._waiting:
                self._waiting.remove(ticket)
                return
        self.leave()  # the turn had just come


def _patience(request: Request) -> float:
    if request.deadline_ns is None:
        return _CANCELLATION_POLL_SECONDS
    return max(0.0, min(_CANCELLATION_POLL_SECONDS, (request.deadline_ns - time.monotonic_ns()) / 1e9))
