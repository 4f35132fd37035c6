"""What the blocking and the asyncio client have in common."""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import grpc

from edgeinfer.client.frames import Frame, request_from_frame
from edgeinfer.client.results import ModelStatus, Result, result_from_message
from edgeinfer.errors import DeadlineError, OutcomeUnknownError, RequestError, UnavailableError, quote
from edgeinfer.wire import inference_pb2 as pb
from edgeinfer.wire.status import error_from_status

CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_retries", 0),  # nothing is sent twice unasked
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or a new client inherits an old one's back-off
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class Stub:
    def __init__(self, channel: Any, address: str) -> None:
        def method(kind: Any, name: str, reply: Any) -> Any:
            path = f"/edgeinfer.v1.Inference/{name}"
            return kind(path, lambda request: request.SerializeToString(), reply.FromString)

        self._address = address
        self.infer = method(channel.unary_unary, "Infer", pb.InferReply)
        self.stream_infer = method(channel.stream_stream, "StreamInfer", pb.InferReply)
        self.list_models = method(channel.unary_unary, "ListModels", pb.ListModelsReply)
        self.get_metadata = method(channel.unary_unary, "GetMetadata", pb.ModelMetadata)
        self.watch_models = method(channel.unary_stream, "WatchModels", pb.ModelStatus)

    @contextlib.contextmanager
    def errors(self) -> Iterator[None]:
        """Turns gRPC's errors into ours."""
        try:
            yield
        except grpc.RpcError as error:
            message = error.details() or error.code().name
            if message.startswith("failed to connect"):
                cause = message.rpartition(": ")[2]
                message = f"cannot reach a daemon at {self._address} ({cause}); is it running there?"
            raise error_from_status(error.code().value[0], message) from None


class Ledger:
    """Accounts for every frame of one stream."""

    def __init__(self, model: str, outputs: Sequence[str], in_flight: int, timeout: float | None) -> None:
        if in_flight < 1:
            raise ValueError(f"in_flight is {in_flight}, but must be at least 1")
        self._model, self._outputs, self._timeout = model, outputs, timeout
        self._sent = 0
        self._unanswered: collections.deque[str] = collections.deque()

    def request(self, frame: Frame) -> pb.InferRequest:
        request = request_from_frame(self._model, frame, str(self._sent), self._outputs, self._timeout)
        self._sent += 1
        self._unanswered.append(request.id)
        return request

    def result(self, reply: pb.InferReply) -> Result:
        self._unanswered.popleft()
        return result_from_message(reply)

    def unknown_results(self, cause: RequestError) -> list[Result]:
        error = OutcomeUnknownError(f"the stream broke before this frame was answered: {cause}")
        return [Result(id=each, model=self._model, error=error) for each in list(self._unanswered)]


class Readiness:
    """Follows the changes of state while a client waits for a model."""

    def __init__(self, model: str, version: int | None) -> None:
        self._model, self._version = model, version
        self._last = "the daemon cannot be reached, or has no such model"

    def reached(self, status: ModelStatus) -> bool:
        if status.name != self._model:
            return False
        if status.state == "failed":
            raise UnavailableError(f"model {quote(self._model)} has failed: {status.reason}")
        self._last = status.reason or f"it is {status.state}, at version {status.version}"
        return status.version is not None and status.version >= (self._version or 0)

    def timed_out(self) -> DeadlineError:
        return DeadlineError(f"model {quote(self._model)} was not ready in time: {self._last}")
