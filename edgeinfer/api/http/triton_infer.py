"""Triton's inference over HTTP: a JSON header, and tensors inside it or behind it. The rest is as over gRPC."""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import pydantic
from starlette.responses import Response

from edgeinfer.api.calls import Arrival
from edgeinfer.api.http.bodies import pack
from edgeinfer.api.http.handlers import Call
from edgeinfer.api.http.responses import TooLargeError, to_json
from edgeinfer.api.http.results import as_list
from edgeinfer.api.service import Service
from edgeinfer.api.triton import describe
from edgeinfer.api.triton.infer import Parsed, origin, read_request, response_to
from edgeinfer.api.triton.tensors import our_type
from edgeinfer.artifacts.record import first_fault
from edgeinfer.errors import InvalidRequestError, quote
from edgeinfer.tensors import DYNAMIC, Bytes, is_float, numpy_type
from edgeinfer.wire import triton_pb2 as pb
from edgeinfer.wire.codec import array_from_bytes, bytes_from_array, check_shape

_HEADER_LENGTH = "inference-header-content-length"
# Parsed JSON takes many times its size, and parsing holds up every other thread.
_MAX_JSON_BYTES = 32 << 20
_ONE_AT_A_TIME = threading.Lock()
_JSON_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "bool": (bool,)}
_PARAMETER_FIELDS = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}

_Integer = Annotated[int, pydantic.Field(ge=-(1 << 63), lt=1 << 63)]
_Parameters = dict[str, bool | Annotated[int, pydantic.Field(ge=-(1 << 63), lt=1 << 64)] | float | str]


class _Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)


class RequestedOutput(_Strict):
    name: str
    parameters: _Parameters = {}


class InferInput(_Strict):
    """It has `data`, or else one of the parameters `binary_data_size` and `shared_memory_region`."""

    name: str
    datatype: str
    shape: list[_Integer] = pydantic.Field(fail_fast=True)
    parameters: _Parameters = {}
    data: list[Any] | None = None


class InferRequest(_Strict):
    """If binary tensors follow it, the header Inference-Header-Content-Length gives its length."""

    id: str = ""
    parameters: _Parameters = {}
    inputs: list[InferInput] = pydantic.Field(fail_fast=True)
    outputs: list[RequestedOutput] = pydantic.Field([], fail_fast=True)


def infer(service: Service, call: Call) -> Response:
    reader = _Reader(service, call)
    request = read_request(service, call.caller, Arrival(call.body.data, call.arrived_ns), False, reader.parse)
    request.model = call.path["name"]  # so that one which cannot be read counts as this model's failure
    call.body.release()
    reply = service.answer(request)
    response, contents = response_to(request, reply)
    assert reply.served_by
    response.MergeFromString(origin(reply.served_by))
    outputs, binary = [], []
    for tensor, data in zip(response.outputs, contents, strict=True):
        output: dict[str, Any] = {"name": tensor.name, "datatype": tensor.datatype, "shape": list(tensor.shape)}
        outputs.append(output)
        if tensor.parameters:
            continue  # it is in shared memory, and Triton's C++ client would take any parameters to mean binary data
        if reader.wants_binary(tensor.name):
            output["parameters"] = {"binary_data_size": len(data)}
            binary.append(data)
        else:
            output["data"] = as_list(array_from_bytes(our_type(tensor.datatype), (math.prod(tensor.shape),), data))
    names = {"id": response.id} if response.id else {}
    names |= {"model_name": response.model_name, "model_version": response.model_version}
    header = to_json(names | {"parameters": _values(response.parameters), "outputs": outputs})
    body, headers = pack(b"".join([header, *binary]), call.caller.headers)
    if binary:
        return Response(body, 200, headers | {_HEADER_LENGTH: str(len(header))}, "application/octet-stream")
    return Response(body, 200, headers, "application/json")


class _Reader:
    def __init__(self, service: Service, call: Call) -> None:
        self._service, self._call = service, call
        self._message = pb.ModelInferRequest(model_name=call.path["name"], model_version=call.path.get("version"))
        self._all_binary = False
        self._binary: dict[str, object] = {}  # by the output's name

    def wants_binary(self, output: str) -> bool:
        return bool(self._binary.get(output, self._all_binary))

    def parse(self, body: Bytes) -> Parsed:
        given = self._call.caller.headers.get(_HEADER_LENGTH, str(len(body)))
        if not (given.isascii() and given.isdigit() and len(given) < 20 and int(given) <= len(body)):
            raise InvalidRequestError(
                f"Inference-Header-Content-Length is {quote(given)}, but must be from 0 to the body's {len(body)} bytes"
            )
        if body and not int(given):
            return self._message, [self._read_raw(body)]
        if int(given) > _MAX_JSON_BYTES:
            raise TooLargeError(
                f"the JSON has more than {_MAX_JSON_BYTES >> 20} MiB; send large tensors as binary data"
            )
        with _ONE_AT_A_TIME:
            return self._message, self._read(_parse_header(body[: int(given)]), memoryview(body)[int(given) :])

    def _read(self, header: InferRequest, rest: Bytes) -> list[Bytes]:
        message, contents = self._message, []
        message.id, self._all_binary = header.id, header.parameters.get("binary_data_output") is True
        _set(message.parameters, header.parameters)
        for output in header.outputs:
            _set(message.outputs.add(name=output.name).parameters, output.parameters)
            self._binary[output.name] = output.parameters.get("binary_data", self._all_binary)
        for each in header.inputs:
            _set(
                message.inputs.add(name=each.name, datatype=each.datatype, shape=each.shape).parameters, each.parameters
            )
            try:
                data, rest = _take(each, rest)
            except InvalidRequestError as error:
                raise InvalidRequestError(f"input {quote(each.name)} {error}") from None
            contents += [] if data is None else [data]
        if rest:
            raise InvalidRequestError(f"{len(rest)} bytes are left after the inputs; check each `binary_data_size`")
        return contents

    def _read_raw(self, body: Bytes) -> Bytes:
        """With no header, the body is the model's only input, and its shape follows from its size."""
        with self._service.lease(self._message.model_name) as version:
            inputs = describe.metadata(self._message.model_name, version).inputs
            batch = [1] if version.model_io.max_batch_size else []
        if len(inputs) != 1 or (shape := [*batch, *inputs[0].shape[len(batch) :]]).count(DYNAMIC) > 1:
            raise InvalidRequestError(
                "a request with no JSON needs a model of one input, with one dynamic size at most"
            )
        if (name := our_type(inputs[0].datatype)) == "string":
            body, count = bytes_from_array(np.array([bytes(body)], object)), 1
        else:
            count = len(body) // numpy_type(name).itemsize
        shape = [count // (-math.prod(shape) or 1) if size == DYNAMIC else size for size in shape]
        self._message.inputs.add(name=inputs[0].name, datatype=inputs[0].datatype, shape=shape)
        self._all_binary = True
        return body


def _parse_header(text: Bytes) -> InferRequest:
    try:
        return InferRequest.model_validate_json(bytes(text))
    except pydantic.ValidationError as error:
        raise InvalidRequestError(f"the request's JSON is wrong: {first_fault(error)}") from None


def _take(tensor: InferInput, rest: Bytes) -> tuple[Bytes | None, Bytes]:
    """Its bytes, unless it is in shared memory, and the binary data that is left. Errors read on from its name."""
    size = tensor.parameters.get("binary_data_size")
    if [tensor.data, size, tensor.parameters.get("shared_memory_region")].count(None) != 2:
        raise InvalidRequestError("must have one of `data`, `binary_data_size` and `shared_memory_region`")
    if size is None:
        return None if tensor.data is None else _from_list(tensor.data, tensor.datatype, tuple(tensor.shape)), rest
    if type(size) is not int or not 0 <= size <= len(rest):
        raise InvalidRequestError(f"has the binary_data_size {quote(str(size))}, but {len(rest)} bytes are left for it")
    return rest[:size], rest[size:]


def _from_list(data: Sequence[Any], datatype: str, shape: tuple[int, ...]) -> bytes:
    """The list may be flat or nested. A value that the type cannot hold is refused, and not rounded or wrapped."""
    name = our_type(datatype)
    check_shape(shape)
    try:
        values = np.array(data, object).reshape(-1)
    except ValueError:
        raise InvalidRequestError("has `data` that is nested unevenly or too deeply") from None
    if set(map(type, values)).difference(_JSON_TYPES.get(name, (int, float) if is_float(name) else (int,))):
        raise InvalidRequestError(f"has `data` that is nested unevenly, or has values that are not {datatype}")
    if len(values) != math.prod(shape):
        raise InvalidRequestError(f"has {len(values)} values, but shape {list(shape)} takes {math.prod(shape)}")
    try:
        with np.errstate(over="raise"):
            array = (values.astype(np.float64) if is_float(name) else values).astype(numpy_type(name))
        if array.dtype.kind in "iu" and (array != values).any():  # NumPy 1 wraps
            raise OverflowError
    except (OverflowError, FloatingPointError):
        raise InvalidRequestError(f"has a value that is out of range for {datatype}") from None
    return bytes_from_array(array)


def _set(parameters: Mapping[str, pb.InferParameter], values: _Parameters) -> None:
    for name, value in values.items():
        is_unsigned = type(value) is int and value >= 1 << 63
        setattr(parameters[name], "uint64_param" if is_unsigned else _PARAMETER_FIELDS[type(value)], value)


def _values(parameters: Mapping[str, pb.InferParameter]) -> dict[str, Any]:
    return {name: each.ListFields()[0][1] for name, each in sorted(parameters.items())}
