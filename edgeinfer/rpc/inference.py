"""The service edgeinfer.v1.Inference."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import grpc
from google.protobuf.message import DecodeError

from edgeinfer.errors import InvalidRequestError, RequestError, printable
from edgeinfer.models.catalog import Catalog, Status
from edgeinfer.rpc import messages
from edgeinfer.rpc.calls import Calls, stopping_error
from edgeinfer.serving.pipeline import Pipeline
from edgeinfer.serving.request import Reply, Request
from edgeinfer.serving.stream import Stream
from edgeinfer.wire import inference_pb2 as pb
from edgeinfer.wire.status import status_from_error

NAME = pb.DESCRIPTOR.services_by_name["Inference"].full_name

_MAX_BACKLOG_BYTES = 32 << 20
_MAX_DETAILS_BYTES = 2000  # escaped, they must fit in the 8 KiB that clients allow for headers


class _Arrival(NamedTuple):
    """gRPC has one thread to receive for all calls, so it only notes the time, and we parse."""

    data: bytes
    nbytes: int
    at_ns: int

    @classmethod
    def now(cls, data: bytes) -> "_Arrival":
        return cls(data, len(data), time.monotonic_ns())


class InferenceService:
    def __init__(self, pipeline: Pipeline, catalog: Catalog, calls: Calls, platform: str, reason: str) -> None:
        """`reason` says why the platform is not TensorRT."""
        self._pipeline, self._catalog, self._calls = pipeline, catalog, calls
        self._platform, self._platform_reason = platform, reason

    def handler(self) -> grpc.GenericRpcHandler:
        def encode(message: Any) -> Any:
            return message.SerializeToString()

        unary = grpc.unary_unary_rpc_method_handler
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Infer": unary(self._infer, _Arrival.now, encode),
            "StreamInfer": grpc.stream_stream_rpc_method_handler(self._stream_infer, _Arrival.now, encode),
            "ListModels": unary(self._list_models, pb.ListModelsRequest.FromString, encode),
            "GetMetadata": unary(self._get_metadata, pb.GetMetadataRequest.FromString, encode),
            "WatchModels": grpc.unary_stream_rpc_method_handler(
                self._watch_models, pb.WatchModelsRequest.FromString, encode
            ),
        }
        return grpc.method_handlers_generic_handler(NAME, methods)

    def _infer(self, arrival: _Arrival, context: grpc.ServicerContext) -> pb.InferReply:
        with self._calls.call():
            request, reply = self._answer(arrival, context, on_stream=False)
            if reply.error:
                _abort(context, reply.error)
            return messages.message_from_reply(reply, request)

    def _stream_infer(
        self, arrivals: Iterator[_Arrival], context: grpc.ServicerContext, send: Callable[[Any], None]
    ) -> None:
        def answer(arrival: _Arrival) -> None:
            request, reply = self._answer(arrival, context, on_stream=True)
            send(messages.message_from_reply(reply, request))

        def end() -> None:
            if not client_finished.is_set():
                _set_status(context, stopping_error())
            send(None)

        def read() -> Iterator[_Arrival]:
            with contextlib.suppress(grpc.RpcError):  # the client cancelled
                yield from arrivals
            client_finished.set()

        client_finished = threading.Event()
        stream = Stream(read(), answer, end, _MAX_BACKLOG_BYTES)
        try:
            with self._calls.stream(stream.close):
                stream.run()
        except RequestError as error:
            _abort(context, error)

    # Makes gRPC pass `send`, which either of the stream's threads may call. Its own health service does this.
    _stream_infer.experimental_non_blocking = True  # type: ignore[attr-defined]

    def _answer(
        self, arrival: _Arrival, context: grpc.ServicerContext, on_stream: bool
    ) -> tuple[pb.InferRequest, Reply]:
        taken_ns = time.monotonic_ns()
        try:
            message = pb.InferRequest.FromString(arrival.data)
        except DecodeError:
            return pb.InferRequest(), Reply(error=InvalidRequestError("the message is not an InferRequest"))
        request = Request(
            model=message.model,
            inputs=messages.inputs_from_message(message),
            outputs=message.outputs,
            arrived_ns=arrival.at_ns,
            taken_ns=taken_ns,
            deadline_ns=arrival.at_ns + message.timeout_us * 1000 if message.timeout_us else None,
            is_wanted=context.is_active,  # also false once the call's own deadline has passed
            on_stream=on_stream,
        )
        return message, self._pipeline.answer(request)

    def _list_models(self, _: pb.ListModelsRequest, context: grpc.ServicerContext) -> pb.ListModelsReply:
        models = map(messages.message_from_status, self._catalog.statuses())
        return pb.ListModelsReply(models=models, platform=self._platform, platform_reason=self._platform_reason)

    def _get_metadata(self, request: pb.GetMetadataRequest, context: grpc.ServicerContext) -> pb.ModelMetadata:
        try:
            with self._catalog.lease(request.model) as version:
                return messages.metadata_from_version(request.model, version)
        except RequestError as error:
            _abort(context, error)

    def _watch_models(self, _: pb.WatchModelsRequest, context: grpc.ServicerContext) -> Iterator[pb.ModelStatus]:
        unsent: dict[str, Status] = {}
        wake = threading.Event()

        def note(status: Status) -> None:
            unsent[status.name] = status
            wake.set()

        context.add_callback(wake.set)
        try:
            with self._calls.stream(wake.set), self._catalog.listening(note):
                while context.is_active() and not self._calls.stopping:
                    wake.wait()
                    wake.clear()
                    for name in list(unsent):
                        yield messages.message_from_status(unsent.pop(name))
        except RequestError as error:
            _abort(context, error)
        _set_status(context, stopping_error())


def _set_status(context: grpc.ServicerContext, error: RequestError) -> None:
    context.set_code(status_from_error(error))
    context.set_details(_details(error))


def _abort(context: grpc.ServicerContext, error: RequestError) -> NoReturn:
    context.abort(status_from_error(error), _details(error))


def _details(error: RequestError) -> str:
    return printable(str(error)).encode()[:_MAX_DETAILS_BYTES].decode(errors="ignore")
