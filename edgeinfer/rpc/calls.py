"""Keeps count of the calls under way, to limit streams and to end them at shutdown."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from edgeinfer.errors import OverloadedError, UnavailableError


def stopping_error() -> UnavailableError:
    return UnavailableError("the daemon is stopping; connect again once it is back")


class Calls:
    def __init__(self, max_streams: int) -> None:
        self._max_streams = max_streams
        self._changed = threading.Condition(threading.Lock())
        self._count = 0
        self._stream_enders: list[Callable[[], None]] = []
        self.stopping = False

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        with self._changed:
            self._count += 1
        try:
            yield
        finally:
            with self._changed:
                self._count -= 1
                self._changed.notify()

    @contextlib.contextmanager
    def stream(self, end: Callable[[], None]) -> Iterator[None]:
        """`end` asks the stream to finish what it has accepted, and must not block."""
        with self._changed:
            if self.stopping:
                raise stopping_error()
            if len(self._stream_enders) >= self._max_streams:
                raise OverloadedError(
                    f"the daemon already has {self._max_streams} streams; close one, or raise `max_streams`"
                )
            self._stream_enders.append(end)
        try:
            with self.call():
                yield
        finally:
            with self._changed:
                self._stream_enders.remove(end)

    def drain(self, timeout: float) -> bool:
        """Whether all calls ended in time."""
        with self._changed:
            self.stopping = True
            enders = list(self._stream_enders)
        for end in enders:
            end()
        with self._changed:
            return self._changed.wait_for(lambda: not self._count, timeout)
