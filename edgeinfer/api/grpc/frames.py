"""InferRequest and InferReply, which gRPC and the lane both carry."""

import functools
import math
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from edgeinfer.api.caller import Caller
from edgeinfer.api.calls import Arrival
from edgeinfer.api.grpc.detections import listed_detections, message_from_segmentation, write_detections
from edgeinfer.api.grpc.messages import message_from_error, message_from_served_by, write_timing
from edgeinfer.api.service import Service
from edgeinfer.errors import InvalidRequestError, printable
from edgeinfer.models.version import ServedBy
from edgeinfer.serving.request import Answer, Reply, Request, SequenceStep, Value
from edgeinfer.serving.session import Session
from edgeinfer.tensors import Bytes
from edgeinfer.vision.decoders.base import Detect
from edgeinfer.vision.decoders.semantic import Segment
from edgeinfer.vision.images import EncodedImage, RawImage
from edgeinfer.vision.pixels import PixelLayout, Rectangle, lay_out
from edgeinfer.wire import inference_pb2 as pb
from edgeinfer.wire.codec import read_tensor, tensor_parts
from edgeinfer.wire.payloads import Payloads, field
from edgeinfer.wire.shared_memory import Window

_PAYLOADS = {
    pb.InferRequest.INPUTS_FIELD_NUMBER: {
        pb.Input.TENSOR_FIELD_NUMBER: {pb.Tensor.DATA_FIELD_NUMBER: None},
        pb.Input.IMAGE_FIELD_NUMBER: {pb.Image.DATA_FIELD_NUMBER: None},
    }
}
_PIXEL_FORMATS = {
    number: name.removeprefix("IMAGE_FORMAT_").lower()
    for name, number in pb.ImageFormat.items()
    if number > pb.IMAGE_FORMAT_ENCODED
}
_MATRICES = {number: name.removeprefix("COLOR_MATRIX_").lower() for name, number in pb.ColorMatrix.items()}
_MOST_PLANES = 3
_MAX_LAST_TRACK = 1 << 52  # the tracker counts in doubles
_MAX_DESCRIPTION_BYTES = 512


@dataclass(slots=True)
class RequestReader:
    """Reads the requests of one call or connection."""

    service: Service
    caller: Caller
    session: Session | None = None

    def read(self, arrival: Arrival) -> Request:
        data, at_ns = arrival
        payloads, caller, session = Payloads(data, _PAYLOADS), self.caller, self.session
        try:
            message = pb.InferRequest.FromString(payloads.rest)
        except DecodeError:
            refusal = InvalidRequestError("the message is not an InferRequest")
            return Request("", (), at_ns, caller.is_waiting, bool(session), refusal=refusal)
        return Request(
            message.model,
            ((each.name, functools.partial(self._read_input, each, payloads)) for each in message.inputs),
            at_ns,
            caller.is_waiting,
            on_stream=session is not None,
            id=message.id,
            nbytes=len(data),
            copied_bytes=0 if caller.regions else sum(map(_copied_bytes, message.inputs)),  # a memfd is read in place
            outputs=message.outputs,
            answer=_answer(message),
            deadline_ns=at_ns + message.timeout_us * 1000 if message.timeout_us else None,
            stale_ns=at_ns + message.max_age_us * 1000 if message.max_age_us else None,
            latest_only=message.latest_only,
            priority=message.priority,
            session=session,
            sequence=SequenceStep(session, message.reset_state) if session else None,
            traceparent=message.traceparent or caller.headers.get("traceparent", ""),
            source=message.source,
            last_track=min(message.last_track, _MAX_LAST_TRACK),
            captured_at=message.captured_at if message.HasField("captured_at") else None,
            refusal=None if math.isfinite(message.captured_at) else InvalidRequestError("`captured_at` is not finite"),
            reply_options=message.arrays,
        )

    def _read_input(self, message: pb.Input, payloads: Payloads) -> Value:
        if message.HasField("tensor"):
            tensor = message.tensor
            window = self._window(*_shared_part(tensor)) if tensor.HasField("shared") else None
            return read_tensor(tensor, window.read() if window else payloads.of(tensor.data))
        if not message.HasField("image"):
            raise InvalidRequestError("has no value; set its tensor or its image")
        image = message.image
        data, window = payloads.of(image.data), None
        if image.HasField("shared"):
            if len(described := image.SerializeToString()) > _MAX_DESCRIPTION_BYTES:
                raise InvalidRequestError("is in shared memory, but has a very long key, or data too")
            layout, part = _shared_image(described)
            window = self._window(*part)
        else:
            layout = _layout(image)
        if layout is None:
            return EncodedImage(window.read() if window else data, _region(image), image.clip_region)
        layout.check(window.size if window else len(data))
        return RawImage(layout, data, window)

    def _window(self, key: str, offset: int, size: int) -> Window:
        window = Window(self.service.region_by_key(self.caller, key, offset + size), offset, size)
        window.check(self.service.settings.max_message_bytes)
        return window


def reply_parts(request: Request, reply: Reply) -> list[Bytes]:
    """An InferReply, in parts to be joined."""
    return _reply_parts(reply, request.id, request.model, arrays=request.reply_options)


def _reply_parts(reply: Reply, id: str, model: str, arrays: bool) -> list[Bytes]:
    """Its parts are filled in where they stand, since protobuf copies a message by writing and parsing it."""
    message = pb.InferReply(id=id, model=model, state_reset=reply.state_reset, last_track=reply.last_track)
    write_timing(reply.timing, message.timing)
    if reply.error:
        message.error.CopyFrom(message_from_error(reply.error))
    if reply.segmentation is not None:
        message.segmentation.CopyFrom(message_from_segmentation(reply.segmentation))
    add_class = message.classes.add
    for number, label, score, row, probability in reply.classes:
        add_class(index=number, label=label and printable(label), score=score, row=row, probability=probability)
    if reply.detections and arrays:
        write_detections(reply.detections, message.detection_arrays)
    elif reply.detections:
        message.detections.extend(listed_detections(reply.detections))
    parts: list[Bytes] = [message.SerializeToString(), _served_by(reply.served_by)]
    for name, array in reply.outputs.items():
        tensor = field(pb.Output.TENSOR_FIELD_NUMBER, *tensor_parts(array))
        parts += field(pb.InferReply.OUTPUTS_FIELD_NUMBER, pb.Output(name=name).SerializeToString(), *tensor)
    for stage in reply.stages:
        head = pb.Stage(name=printable(stage.name), boxes=stage.boxes).SerializeToString()
        inner = field(pb.Stage.REPLY_FIELD_NUMBER, *_reply_parts(stage.reply, "", stage.model, arrays))
        parts += field(pb.InferReply.STAGES_FIELD_NUMBER, head, *inner)
    return parts


@functools.lru_cache(maxsize=256)
def _served_by(served_by: ServedBy | None) -> bytes:
    return pb.InferReply(served_by=message_from_served_by(served_by)).SerializeToString()


def _answer(message: pb.InferRequest) -> Answer:
    if (kind := message.WhichOneof("answer")) == "detect":
        given = {descriptor.name: value for descriptor, value in message.detect.ListFields()}
        classes = (*given.pop("classes", ()), *given.pop("class_indices", ()))
        return Detect(**given, classes=tuple(dict.fromkeys(classes)))
    return Segment() if kind == "segment" else message.classify.count if kind else None


@functools.lru_cache(maxsize=1024)
def _shared_image(described: bytes) -> tuple[PixelLayout | None, tuple[str, int, int]]:
    """A ring's frames come with the same few descriptions again and again."""
    image = pb.Image.FromString(described)
    return _layout(image), _shared_part(image)


def _copied_bytes(message: pb.Input) -> int:
    """A camera's pixels stay where they are until they are prepared."""
    image = message.image
    return message.tensor.shared.size + (image.shared.size if image.format == pb.IMAGE_FORMAT_ENCODED else 0)


def _shared_part(value: pb.Tensor | pb.Image) -> tuple[str, int, int]:
    if value.data:
        raise InvalidRequestError("has both data and shared; set one")
    return value.shared.key, value.shared.offset, value.shared.size


def _layout(image: pb.Image) -> PixelLayout | None:
    """None for a file."""
    if image.format == pb.IMAGE_FORMAT_ENCODED:
        return None
    if image.format not in _PIXEL_FORMATS:
        raise InvalidRequestError(f"has the unknown image format {image.format}; set one from ImageFormat")
    if image.matrix not in _MATRICES:
        raise InvalidRequestError(f"has the unknown colour matrix {image.matrix}; set one from ColorMatrix")
    strides, offsets = tuple(image.strides[: _MOST_PLANES + 1]), tuple(image.offsets[: _MOST_PLANES + 1])
    size, matrix = (image.width, image.height), _MATRICES[image.matrix]
    if (region := _region(image)) and image.clip_region:
        region = region.clipped(size)
    return lay_out(_PIXEL_FORMATS[image.format], size, strides, offsets, matrix, image.full_range, region)


def _region(image: pb.Image) -> Rectangle | None:
    region = image.region
    return Rectangle(region.left, region.top, region.width, region.height) if image.HasField("region") else None
