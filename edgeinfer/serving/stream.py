"""One client's stream of frames, answered in order."""

import collections
import threading
from collections.abc import Callable, Iterator
from typing import Generic, Protocol, TypeVar

_MAX_BACKLOG = 32


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Frame = TypeVar("Frame", bound=Sized)


class Stream(Generic[Frame]):
    """Two threads take turns at reading and answering.

    The one that reads a frame while nothing is running answers it itself, with no hand-over, and the
    other reads on. So a frame that has to wait is already in the backlog, and its wait is measured.
    When the backlog is full nobody reads, and the transport's flow control slows the client.

    `answer` must not raise. `on_end` is called once, after the last answer.
    """

    def __init__(
        self, frames: Iterator[Frame], answer: Callable[[Frame], None], on_end: Callable[[], None], max_bytes: int
    ) -> None:
        self._frames, self._answer, self._on_end, self._max_bytes = frames, answer, on_end, max_bytes
        self._reading = threading.Lock()
        self._changed = threading.Condition(threading.Lock())  # guards all below
        self._backlog: collections.deque[Frame] = collections.deque()
        self._backlog_bytes = 0
        self._running = False
        self._closed = False

    def run(self) -> None:
        partner = threading.Thread(target=self._work, name="stream", daemon=True)
        partner.start()
        self._work()
        partner.join()

    def close(self) -> None:
        """Accept no more frames. Those already read are still answered."""
        with self._changed:
            ends_now = not (self._closed or self._running)
            self._closed = True
        if ends_now:
            self._on_end()

    def _work(self) -> None:
        while self._read_until_idle():
            while frame := self._take():
                self._answer(frame)

    def _read_until_idle(self) -> bool:
        """Read until a frame finds nothing running, which makes this thread the runner. False at the end."""
        with self._reading:
            while self._wait_for_room() and (frame := next(self._frames, None)):
                with self._changed:
                    if self._closed:
                        break
                    self._backlog.append(frame)
                    self._backlog_bytes += frame.nbytes
                    if not self._running:
                        self._running = True
                        return True
            self.close()
        return False

    def _wait_for_room(self) -> bool:
        with self._changed:
            while len(self._backlog) >= _MAX_BACKLOG or self._backlog_bytes >= self._max_bytes:
                self._changed.wait()
            return not self._closed

    def _take(self) -> Frame | None:
        with self._changed:
            if self._backlog:
                self._backlog_bytes -= self._backlog[0].nbytes
                self._changed.notify()
                return self._backlog.popleft()
            self._running = False
            ends_now = self._closed
        if ends_now:
            self._on_end()
        return None
