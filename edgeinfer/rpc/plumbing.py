"""What both services need from gRPC: arrival times, streams and statuses."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import grpc

from edgeinfer.errors import RequestError, printable
from edgeinfer.rpc.calls import Calls, stopping_error
from edgeinfer.serving.stream import Stream
from edgeinfer.wire.status import status_from_error

Context = grpc.ServicerContext
Send = Callable[[Any], None]

_MAX_BACKLOG_BYTES = 32 << 20
_MAX_DETAILS_BYTES = 2000  # escaped, they must fit in the 8 KiB that clients allow for headers


class Arrival(NamedTuple):
    """gRPC has one thread to receive for all calls, so it only notes the time, and we parse."""

    data: bytes
    nbytes: int
    at_ns: int

    @classmethod
    def now(cls, data: bytes) -> "Arrival":
        return cls(data, len(data), time.monotonic_ns())


def encode(message: Any) -> Any:
    return message.SerializeToString()


def unary(behavior: Callable[[Any, Context], Any], decode: Callable[[bytes], Any], calls: Calls) -> Any:
    """A handler for a call that may raise RequestError."""

    def call(request: Any, context: Context) -> Any:
        try:
            with calls.call():
                return behavior(request, context)
        except RequestError as error:
            abort(context, error)

    return grpc.unary_unary_rpc_method_handler(call, decode, encode)


def streaming(
    open_stream: Callable[[Context], contextlib.AbstractContextManager[Callable[[Arrival], Any]]], calls: Calls
) -> Any:
    """A stream's handler. `open_stream` gives the function from request to reply; if that raises, the stream ends."""

    def call(arrivals: Iterator[Arrival], context: Context, send: Send) -> None:
        with open_stream(context) as reply_to:
            _StreamCall(arrivals, context, send, reply_to).run(calls)

    # Makes gRPC pass `send`, which either of the stream's threads may call. Its own health service does this.
    call.experimental_non_blocking = True  # type: ignore[attr-defined]
    return grpc.stream_stream_rpc_method_handler(call, Arrival.now, encode)


class _StreamCall:
    def __init__(
        self, arrivals: Iterator[Arrival], context: Context, send: Send, reply_to: Callable[[Arrival], Any]
    ) -> None:
        self._context, self._send, self._reply_to = context, send, reply_to
        self._client_finished = threading.Event()
        self._failure: RequestError | None = None
        self._stream = Stream(self._read(arrivals), self._answer, self._end, _MAX_BACKLOG_BYTES)

    def run(self, calls: Calls) -> None:
        try:
            with calls.stream(self._stream.close):
                self._stream.run()
        except RequestError as error:
            abort(self._context, error)

    def _read(self, arrivals: Iterator[Arrival]) -> Iterator[Arrival]:
        with contextlib.suppress(grpc.RpcError):  # the client cancelled
            yield from arrivals
        self._client_finished.set()

    def _answer(self, arrival: Arrival) -> None:
        try:
            if self._failure is None:
                self._send(self._reply_to(arrival))
        except RequestError as error:
            self._failure = error
            self._stream.close()

    def _end(self) -> None:
        if self._failure or not self._client_finished.is_set():
            set_status(self._context, self._failure or stopping_error())
        self._send(None)


def set_status(context: Context, error: RequestError) -> None:
    context.set_code(status_from_error(error))
    context.set_details(details(error))


def abort(context: Context, error: RequestError) -> NoReturn:
    context.abort(status_from_error(error), details(error))


def details(error: RequestError) -> str:
    return printable(str(error)).encode()[:_MAX_DETAILS_BYTES].decode(errors="ignore")
