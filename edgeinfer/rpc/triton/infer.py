"""ModelInfer and ModelStreamInfer."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator

from google.protobuf.message import DecodeError

from edgeinfer.errors import InvalidRequestError, RequestError, quote
from edgeinfer.rpc import plumbing
from edgeinfer.rpc.plumbing import Arrival, Context
from edgeinfer.rpc.triton.describe import version_number
from edgeinfer.rpc.triton.tensors import Window, classify, parameter, read_input, write_output
from edgeinfer.serving.pipeline import Pipeline
from edgeinfer.serving.request import Reply, Request, SequenceStep, Value
from edgeinfer.wire import triton_pb2 as pb
from edgeinfer.wire.shared_memory import Regions

_Wish = tuple[Window | None, int | None]  # for one output: where it goes, and how many classes it becomes


class Inference:
    def __init__(self, pipeline: Pipeline, regions: Callable[[Context], Regions], max_bytes: int) -> None:
        self._pipeline, self._regions, self._max_bytes = pipeline, regions, max_bytes

    def infer(self, arrival: Arrival, context: Context) -> pb.ModelInferResponse:
        response = pb.ModelInferResponse()
        self._answer(arrival, context, self._regions(context), response, on_stream=False)
        return response

    @contextlib.contextmanager
    def open_stream(self, context: Context) -> Iterator[Callable[[Arrival], pb.ModelStreamInferResponse]]:
        errors_end_it = dict(context.invocation_metadata()).get("triton_grpc_error") == "true"
        regions = self._regions(context)

        def reply_to(arrival: Arrival) -> pb.ModelStreamInferResponse:
            message = pb.ModelStreamInferResponse()
            response = message.infer_response
            try:
                self._answer(arrival, context, regions, response, on_stream=True)
            except RequestError as error:
                if errors_end_it:
                    raise
                del response.outputs[:], response.raw_output_contents[:]
                # Triton's Python client passes on only this text.
                message.error_message = f"[request id: {response.id[:200]}] " * bool(response.id) + plumbing.details(
                    error
                )
            response.parameters["triton_final_response"].bool_param = True
            return message

        yield reply_to

    def _answer(
        self, arrival: Arrival, context: Context, regions: Regions, response: pb.ModelInferResponse, on_stream: bool
    ) -> None:
        taken_ns = time.monotonic_ns()
        try:
            message = pb.ModelInferRequest.FromString(arrival.data)
        except DecodeError:
            raise InvalidRequestError("the message is not a ModelInferRequest") from None
        response.id, response.model_name = message.id, message.model_name
        parameters = message.parameters
        timeout_us, priority = (parameter(parameters, name, int) or 0 for name in ("timeout", "priority"))
        if min(timeout_us, priority) < 0:
            raise InvalidRequestError("the parameters timeout and priority must not be negative")
        wishes = {output.name: _wish(output, regions) for output in message.outputs}
        start, end = (bool(parameter(parameters, name, bool)) for name in ("sequence_start", "sequence_end"))
        request = Request(
            model=message.model_name,
            inputs=self._inputs(message, regions),
            outputs=list(wishes),
            arrived_ns=arrival.at_ns,
            taken_ns=taken_ns,
            deadline_ns=arrival.at_ns + timeout_us * 1000 if timeout_us else None,
            is_wanted=context.is_active,
            on_stream=on_stream,
            version=version_number(message.model_version),
            priority=priority,
            sequence=SequenceStep(parameter(parameters, "sequence_id", int, str) or None, start, end),
        )
        _fill(response, self._pipeline.answer(request), wishes)

    def _inputs(self, message: pb.ModelInferRequest, regions: Regions) -> Iterator[tuple[str, Callable[[], Value]]]:
        windows = [Window.named_in(tensor.parameters, regions) for tensor in message.inputs]
        if (count := len(message.raw_input_contents)) not in (0, windows.count(None)):
            raise InvalidRequestError(
                f"there are {count} raw_input_contents, but {windows.count(None)} inputs outside shared memory"
            )
        raw = iter(message.raw_input_contents)
        for tensor, window in zip(message.inputs, windows, strict=True):
            yield tensor.name, functools.partial(read_input, tensor, window or next(raw, None), self._max_bytes)


def _wish(output: pb.RequestedOutput, regions: Regions) -> _Wish:
    window, classes = Window.named_in(output.parameters, regions), parameter(output.parameters, "classification", int)
    if classes is not None and (classes < 1 or window):
        raise InvalidRequestError(f"classification of {quote(output.name)} must be 1 or more, and not in shared memory")
    return window, classes


def _fill(response: pb.ModelInferResponse, reply: Reply, wishes: dict[str, _Wish]) -> None:
    parameters = response.parameters
    for stage in ("queue_ns", "preprocess_ns", "copy_in_ns", "compute_ns", "copy_out_ns", "total_ns"):
        parameters[f"edgeinfer_{stage}"].int64_param = getattr(reply.timing, stage)
    if reply.error:
        raise reply.error
    assert reply.served_by
    assert reply.fittings
    response.model_version = str(reply.served_by.version)
    for fact in ("backend", "device", "precision"):
        parameters[f"edgeinfer_{fact}"].string_param = getattr(reply.served_by, fact)
    if reply.state_reset:
        parameters["edgeinfer_state_reset"].bool_param = True
    for name, array in reply.outputs.items():
        window, classes = wishes.get(name, (None, None))
        try:
            if classes:
                array = classify(array, classes, reply.fittings.labels_of(name), bool(reply.fittings.max_batch_size))
            write_output(name, array, window, response)
        except RequestError as error:
            raise type(error)(f"output {quote(name)} {error}") from None
