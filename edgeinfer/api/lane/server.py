"""The local lane: our requests and replies over a plain Unix socket, beside a gRPC one."""

import contextlib
import functools
import os
import select
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import structlog

from edgeinfer.api.caller import Caller
from edgeinfer.api.calls import Arrival, SendGuard, stopping_error
from edgeinfer.api.grpc.frames import RequestReader, reply_parts
from edgeinfer.api.grpc.messages import message_from_error
from edgeinfer.api.listeners import Listener
from edgeinfer.api.service import Service
from edgeinfer.api.users import user_of
from edgeinfer.errors import InvalidRequestError, RequestError, UnsupportedError
from edgeinfer.serving.failures import sendable
from edgeinfer.serving.request import Request
from edgeinfer.serving.streams.stream import Stream
from edgeinfer.tensors import Bytes
from edgeinfer.wire.lane import VERSION, Kind, LaneSocket, Mode, lane_path

log = structlog.get_logger()

_OPENING_SECONDS = 10
_SPIN_SECONDS = 0.0005
_PAUSE_AFTER_FAILURE_SECONDS = 0.1


class LaneServer:
    """Making one claims its path, and raises OSError if it cannot. Connections wait there until `start`."""

    def __init__(self, service: Service, listener: Listener, grpc_socket: Path) -> None:
        self._service, self._listener, self._path = service, listener, Path(lane_path(grpc_socket))
        if self._path.is_socket():  # left by a daemon that died, since we hold the gRPC socket
            self._path.unlink()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(str(self._path))
        like = grpc_socket.stat()
        os.chown(self._path, -1, like.st_gid)
        self._path.chmod(like.st_mode & 0o777)
        self._socket.listen(socket.SOMAXCONN)
        self._closed = False
        self._room = threading.Semaphore(service.settings.max_streams)

    def start(self) -> None:
        threading.Thread(target=self._accept, name="lane", daemon=True).start()

    def stop_accepting(self) -> None:
        """The connections that are open end with the other calls."""
        self._closed = True
        self._path.unlink(missing_ok=True)
        self._socket.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with self._socket:
            while not self._closed:
                try:
                    self._admit(self._socket.accept()[0])
                except (OSError, RuntimeError) as error:  # no descriptor or thread is to be had
                    if not self._closed:
                        log.warning("the local lane cannot take a connection", cause=str(error))
                        time.sleep(_PAUSE_AFTER_FAILURE_SECONDS)

    def _admit(self, connection: socket.socket) -> None:
        with contextlib.ExitStack() as held:
            held.enter_context(connection)
            if self._room.acquire(blocking=False):  # or else the client turns to gRPC
                held.callback(self._room.release)
                threading.Thread(target=self._serve, args=(connection,), name="lane connection", daemon=True).start()
                held.pop_all()

    def _serve(self, connection: socket.socket) -> None:
        try:
            _Connection(connection, self._service, self._listener).serve()
        finally:
            self._room.release()


class _Connection:
    _last_to_answer = 0

    def __init__(self, connection: socket.socket, service: Service, listener: Listener) -> None:
        self._service, self._caller = service, Caller(listener, {}, self._is_open, known_users=[user_of(connection)])
        self._lane = LaneSocket(connection, service.settings.max_message_bytes, _SPIN_SECONDS)
        self._failure: RequestError | None = None
        self._received = self._answered = 0
        self._is_alone = False  # no other connection was answered between its last two replies
        self._send_guard = SendGuard(functools.partial(self._lane.shut_down, socket.SHUT_RDWR))

    def serve(self) -> None:
        with contextlib.closing(self._lane), contextlib.suppress(OSError):
            try:
                mode = self._read_mode()
                with self._service.calls.stream(self._stop_reading, self._send_guard, counts=mode == Mode.STREAM):
                    self._lane.send(Kind.OPEN, [bytes([VERSION, mode])])
                    if mode == Mode.CALLS:
                        self._serve_calls()
                    else:
                        self._serve_stream()
            except OSError:
                return
            except Exception as error:  # noqa: BLE001
                self._failure = sendable(error)
            finally:
                self._caller.regions.clear()
            if failure := self._failure or (stopping_error() if self._service.calls.stopping else None):
                self._lane.socket.settimeout(1)  # a client that does not read must not keep this thread
                self._lane.send(Kind.END, [message_from_error(failure).SerializeToString()])

    def _read_mode(self) -> Mode:
        self._lane.socket.settimeout(_OPENING_SECONDS)
        message = self._lane.receive()
        self._lane.socket.settimeout(None)
        for mode in Mode:
            if message == (Kind.OPEN, bytes([VERSION, mode])):
                return mode
        raise UnsupportedError(f"the first message must be OPEN, with version {VERSION} and mode 1 or 2")

    def _serve_calls(self) -> None:
        arriving = self._service.budget.arriving
        self._lane.before_body = lambda nbytes: arriving.expect(self, nbytes, self._caller.check_waiting)
        try:
            for request in self._requests(RequestReader(self._service, self._caller)):
                arriving.release(self)
                self._answer(request)
                del request  # or an idle connection would hold on to its last frame
        finally:
            arriving.release(self)

    def _serve_stream(self) -> None:
        with self._service.session() as session:
            requests = self._requests(RequestReader(self._service, self._caller, session))
            stream = Stream(requests, self._answer, self._end, self._service.budget.messages)
            self._lane.before_body = lambda nbytes: stream.expect(nbytes, self._caller.check_waiting)
            stream.run()

    def _requests(self, reader: RequestReader) -> Iterator[Request]:
        return iter(functools.partial(self._next_request, reader), None)

    def _next_request(self, reader: RequestReader) -> Request | None:
        if self._is_alone and self._received == self._answered:  # so staying awake takes the GIL from no one
            self._lane.expect()
        with contextlib.suppress(OSError):
            while message := self._lane.receive():
                kind, body = message
                if kind == Kind.REQUEST:
                    self._received += 1
                    return reader.read(Arrival(body, time.monotonic_ns()))
                self._share(kind, body)
        return None

    def _answer(self, request: Request) -> None:
        parts = reply_parts(request, self._service.answer(request))
        try:
            with self._send_guard:
                self._lane.send(Kind.REPLY, parts)
        except OSError:
            self._stop_reading()
        self._answered += 1
        self._is_alone, _Connection._last_to_answer = _Connection._last_to_answer == id(self), id(self)

    def _end(self, failure: RequestError | None) -> None:
        self._failure = failure
        self._stop_reading()

    def _share(self, kind: int, body: Bytes) -> None:
        if kind != Kind.SHARE or len(body) > 255:
            raise InvalidRequestError("after OPEN, send only REQUEST, or SHARE with a key of up to 255 bytes")
        key = bytes(body).decode(errors="replace")
        if self._caller.regions.pop(key, None):
            return
        if (descriptor := self._lane.take_descriptor()) is None:
            raise InvalidRequestError("the first SHARE of a key must come with one descriptor")
        self._service.share(self._caller, key, descriptor)

    def _is_open(self) -> bool:
        hang_up = select.poll()  # a new one each time, as threads cannot share one
        hang_up.register(self._lane.socket, 0)
        return not hang_up.poll(0)

    def _stop_reading(self) -> None:
        """What the client has sent so far is still read and answered."""
        self._lane.shut_down(socket.SHUT_RD)
