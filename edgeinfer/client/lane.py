"""The client's end of the local lane."""

import os
import socket
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from edgeinfer.client.frames import EncodedRequest
from edgeinfer.client.ring import FrameRing
from edgeinfer.errors import CancelledError, DeadlineError, UnavailableError
from edgeinfer.tensors import Bytes
from edgeinfer.wire import inference_pb2 as pb
from edgeinfer.wire.lane import VERSION, Kind, LaneSocket, Mode, lane_path
from edgeinfer.wire.status import error_from_status

_OPENING_SECONDS = 5
_SPIN_SECONDS = 0.0025
_MOST_IDLE = 16
_BROKEN = "the connection to the daemon broke; is it still running?"


class LaneConnection:
    """One connection."""

    def __init__(self, path: str, mode: Mode, timeout: float | None) -> None:
        """Raises OSError, also if the daemon refuses."""
        self._lane = LaneSocket(socket.socket(socket.AF_UNIX), spin_seconds=_SPIN_SECONDS)
        self.close = weakref.finalize(self, self._lane.close)
        self._shared: dict[str, weakref.ref[FrameRing]] = {}
        self._cancelled = False
        self._timeout: float | None = None
        self.set_timeout(_OPENING_SECONDS if timeout is None else min(timeout, _OPENING_SECONDS))
        self._lane.socket.connect(path)
        self._lane.send(Kind.OPEN, [bytes([VERSION, mode])])
        if (answer := self._lane.receive()) is None or answer[0] != Kind.OPEN:
            raise ConnectionRefusedError
        self.set_timeout(None)

    def set_timeout(self, seconds: float | None) -> None:
        if seconds != self._timeout:
            self._timeout = seconds
            self._lane.socket.settimeout(None if seconds is None else min(max(seconds, 1e-6), 1e9))

    def send(self, request: EncodedRequest) -> bool:
        """False if the daemon has stopped reading, and so has not got the whole request."""
        try:
            for slot in request.slots:
                if slot._ring._key not in self._shared and slot._ring._backing == "memfd":
                    self._share(slot._ring)
            self._lane.send(Kind.REQUEST, request.parts)
        except TimeoutError:
            raise DeadlineError("the daemon did not take the request in time") from None
        except OSError:
            return False
        return True

    def receive(self, may_end: bool = False, may_spin: bool = True) -> Bytes | None:
        """The next reply; None only if the connection `may_end`."""
        try:
            if may_spin:
                self._lane.expect()
            message = self._lane.receive()
        except TimeoutError:
            raise DeadlineError("the daemon did not answer in time") from None
        except OSError:
            message = None
        if message and message[0] == Kind.REPLY:
            return message[1]
        if message:
            end = pb.Error.FromString(bytes(message[1]))
            raise error_from_status(end.code, end.message)
        if self._cancelled:
            raise CancelledError("the call was cancelled")
        if not may_end:
            raise UnavailableError(_BROKEN)
        return None

    def finish(self) -> None:
        self._lane.shut_down(socket.SHUT_WR)

    def cancel(self) -> None:
        """Any thread may call this."""
        self._cancelled = True
        self._lane.shut_down(socket.SHUT_RDWR)

    def _share(self, ring: FrameRing) -> None:
        for key, reference in list(self._shared.items()):
            if (old := reference()) is None or old._is_done_with:
                self._lane.send(Kind.SHARE, [key.encode()])
                del self._shared[key]
        self._lane.send(Kind.SHARE, [ring._key.encode()], ring._descriptor)
        self._shared[ring._key] = weakref.ref(ring)


class LanePool:
    """Single calls each have a connection to themselves, and leave it for the next."""

    def __init__(self, grpc_socket: Path) -> None:
        self._path = lane_path(grpc_socket)
        self._idle: list[LaneConnection] = []
        self._open: weakref.WeakSet[LaneConnection] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._closed = False
        self._process = os.getpid()

    def connect(self, mode: Mode, timeout: float | None = None) -> LaneConnection | None:
        """None if gRPC must do. It also says best what is wrong."""
        try:
            connection = LaneConnection(self._path, mode, timeout)
        except OSError:
            return None
        with self._lock:
            self._open.add(connection)
        return None if self._closed else connection

    def take(self, timeout: float | None = None) -> LaneConnection | None:
        self._forget_parents()
        try:
            return self._idle.pop()
        except IndexError:
            return self.connect(Mode.CALLS, timeout)

    def give_back(self, connection: LaneConnection) -> None:
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)

    def drop_idle(self) -> None:
        """This makes the daemon let go of the rings that they shared."""
        self._idle = []

    def close(self) -> None:
        self._forget_parents()
        with self._lock:
            self._closed, connections = True, list(self._open)
        for connection in connections:
            connection.cancel()
        self.drop_idle()

    def _forget_parents(self) -> None:
        """After a fork, the parent's connections would give this process its replies."""
        if self._process != os.getpid():
            self._process, self._idle, self._open, self._lock = os.getpid(), [], weakref.WeakSet(), threading.Lock()


class LaneStream:
    """Has the manners of gRPC's streaming call: it sends from a thread of its own, and is iterated for replies."""

    def __init__(self, connection: LaneConnection, requests: Iterator[EncodedRequest]) -> None:
        self._connection, self.cancel = connection, connection.cancel
        self._sent, self._finished = 0, False
        threading.Thread(target=self._send, args=(requests,), name="edgeinfer", daemon=True).start()

    def __iter__(self) -> Iterator[Bytes]:
        received = 0
        # With more frames under way, nothing waits for this thread to wake.
        while (reply := self._connection.receive(may_end=True, may_spin=self._sent - received <= 1)) is not None:
            received += 1
            yield reply
        if not (self._finished and received == self._sent):
            raise UnavailableError(_BROKEN)

    def _send(self, requests: Iterator[EncodedRequest]) -> None:
        for request in requests:
            self._sent += 1
            if not self._connection.send(request):
                return
        self._finished = True
        self._connection.finish()
