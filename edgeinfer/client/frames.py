"""What a request carries."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgeinfer.tensors import Array
from edgeinfer.wire import inference_pb2 as pb
from edgeinfer.wire.codec import write_tensor


class Image:
    """A picture, which the daemon resizes and normalises as the model's settings say.

    Make one with the methods below. They copy the pixels, so a camera may reuse its buffer at once.
    """

    def __init__(self, _message: pb.Image) -> None:
        self._message = _message

    @classmethod
    def rgb(cls, pixels: Array) -> "Image":
        """From uint8 of shape (height, width, 3)."""
        return cls._raw(pb.IMAGE_FORMAT_RGB, pixels, (3,))

    @classmethod
    def bgr(cls, pixels: Array) -> "Image":
        """From uint8 of shape (height, width, 3), as OpenCV gives it."""
        return cls._raw(pb.IMAGE_FORMAT_BGR, pixels, (3,))

    @classmethod
    def gray(cls, pixels: Array) -> "Image":
        """From uint8 of shape (height, width)."""
        return cls._raw(pb.IMAGE_FORMAT_GRAY, pixels, ())

    @classmethod
    def encoded(cls, data: bytes) -> "Image":
        """From the bytes of a JPEG, PNG, PGM or PPM file."""
        return cls(pb.Image(format=pb.IMAGE_FORMAT_ENCODED, data=bytes(data)))

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Image":
        """From a JPEG, PNG, PGM or PPM file."""
        return cls.encoded(Path(path).read_bytes())

    @classmethod
    def _raw(cls, kind: pb.ImageFormat, pixels: Array, channels: tuple[int, ...]) -> "Image":
        pixels = np.asarray(pixels)
        if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] != channels:
            wanted = ", ".join(["height", "width", *map(str, channels)])
            raise ValueError(f"the pixels are {pixels.dtype} {pixels.shape}, but must be uint8 ({wanted})")
        return cls(pb.Image(format=kind, height=pixels.shape[0], width=pixels.shape[1], data=pixels.tobytes()))


_Value = Array | np.generic | Image
# One value for a model with one input; otherwise a value for each input, by name.
Frame = _Value | Mapping[str, _Value]


@dataclass(frozen=True)
class Reset:
    """On a stream, this frame starts the model's state from zeros again."""

    frame: Frame


def request_from_frame(
    model: str, frame: Frame | Reset, request_id: str, outputs: Sequence[str], timeout: float | None = None
) -> pb.InferRequest:
    request = pb.InferRequest(
        model=model,
        id=request_id,
        outputs=[outputs] if isinstance(outputs, str) else outputs,
        timeout_us=0 if timeout is None else max(1, math.ceil(timeout * 1e6)),
    )
    if isinstance(frame, Reset):
        request.reset_state, frame = True, frame.frame
    values: Mapping[str, Any] = frame if isinstance(frame, Mapping) else {"": frame}
    for name, value in values.items():
        if isinstance(value, Image):
            request.inputs.add(name=name, image=value._message)
        else:
            write_tensor(np.asarray(value), request.inputs.add(name=name).tensor)
    return request
