"""Preprocessing on the GPU: gets frames there, and has the kernel in fused.cu write an engine's input."""

import collections
import ctypes
import functools
from collections.abc import Sequence
from ctypes import c_float, c_int, c_longlong, c_void_p
from importlib import resources

import numpy as np

from edgeinfer.runtime.cuda import Buffer, CudaStream, Gpu, Kernel, Pinned
from edgeinfer.runtime.engine import MAX_GPU_IMAGES, Copy
from edgeinfer.runtime.memory_layout import MemoryLayout
from edgeinfer.tensors import TYPE_NUMBERS
from edgeinfer.vision.frames import Crops, Frame
from edgeinfer.vision.images import RawImage
from edgeinfer.vision.pixels import PixelLayout
from edgeinfer.vision.preprocess import Preprocessor
from edgeinfer.vision.resize import LETTERBOX_GREY, Views

_TYPES = ("float32", "float16", "bfloat16", "uint8", "int8")
_FILTERS = ("linear", "pillow-bilinear", "pillow-bicubic")
_BLOCK_WIDTH, _BLOCK_HEIGHT = 32, 4
_SPARSE_SCALE = 3
_REMEMBERED = 256


class _Component(ctypes.Structure):
    _fields_ = (("first", c_void_p), ("stride", c_longlong), ("step", c_int), ("x_shift", c_int), ("y_shift", c_int))


class _Axis(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("region_first", "region_count", "first", "count")),
        *((name, c_float) for name in ("origin", "scale")),
    )


class _Frame(ctypes.Structure):
    _fields_ = (
        ("components", _Component * 3),
        *((name, _Axis) for name in ("across", "down")),
        ("to_rgb", c_float * 12),
        *((name, c_int) for name in ("is_yuv", "black")),
    )


class _Target(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        *((name, c_longlong) for name in ("frame_step", "row_step", "pixel_step")),
        ("channel_starts", c_longlong * 3),
        ("offsets", c_void_p),
        ("offsets_per_channel", c_int),
        ("gains", c_float * 3),
        *((name, c_int) for name in ("width", "height", "channels", "type", "filter", "is_bgr", "grey")),
    )


_FRAME_BYTES = ctypes.sizeof(_Frame)


@functools.cache
def _kernel() -> Kernel:
    return Kernel(resources.files("edgeinfer.vision").joinpath("fused.ptx").read_bytes(), "prepare")


class FusedPreprocessor:
    """Serves one input of one execution context. The runtime's GpuPreprocessor explains the methods."""

    def __init__(self, preprocessor: Preprocessor, gpu: Gpu, stream: CudaStream) -> None:
        self._preprocessor, self._gpu, self._stream, self._kernel = preprocessor, gpu, stream, _kernel()
        self._is_read_sparsely = functools.lru_cache(_REMEMBERED)(functools.partial(_is_read_sparsely, preprocessor))
        self._pixels: dict[int, Buffer] = collections.defaultdict(Buffer)  # by part of the batch
        self._frames, self._offsets = Buffer(), Buffer()
        self._frames.reserve(MAX_GPU_IMAGES * _FRAME_BYTES)
        self._descriptions = self._frames.host.data
        self._offsets.fill(preprocessor.offsets.tobytes(), stream)

    def can_write(self, dtype: str, vector_axis: int) -> bool:
        return dtype in _TYPES and vector_axis in (-1, self._preprocessor.axes.find("c"))

    def stage(self, parts: Sequence[RawImage | Crops]) -> list[Copy]:
        copies: list[Copy] = []
        end, before = 0, None
        for number, part in enumerate(parts):
            if part is before:
                pass  # it only fills the batch, so it is described as the last was
            elif isinstance(part, Crops):
                describe = _describe if len(part.views) > 1 else _describe_one
                described = describe(part.frame.image.layout, self._bring_whole(part.frame, copies), part.views)
                described += described[-_FRAME_BYTES:] * (part.rows - len(part.views))
            else:
                address = self._bring(part, self._pixels[number], copies)
                described = _describe_one(part.layout, address, self._preprocessor.view(part.layout.region))
            start, end, before = end, end + len(described), part
            self._descriptions[start:end] = described
        return copies

    def enqueue(self, address: int, dtype: str, layout: MemoryLayout) -> None:
        preprocessor, settings = self._preprocessor, self._preprocessor.settings
        sizes = dict(zip(preprocessor.axes, layout.shape, strict=True))

        def place(**index: int) -> int:
            return layout.place([index.get(axis, 0) for axis in preprocessor.axes])

        target = _Target(
            data=address,
            frame_step=place(n=1),
            row_step=place(h=1),
            pixel_step=place(w=1),
            channel_starts=tuple(place(c=channel) for channel in range(3)),
            offsets=self._offsets.address,
            offsets_per_channel=preprocessor.offsets[0].size,
            gains=tuple(preprocessor.gains.flat),
            width=sizes["w"],
            height=sizes["h"],
            channels=sizes.get("c", 1),
            type=TYPE_NUMBERS[dtype],
            filter=_FILTERS.index(settings.interpolation),
            is_bgr=settings.color == "bgr",
            grey=LETTERBOX_GREY,
        )
        if layout.is_padded:
            self._stream.zero(address, layout.nbytes)  # the engine reads the padding
        grid = (-(-sizes["w"] // _BLOCK_WIDTH), -(-sizes["h"] // _BLOCK_HEIGHT), sizes.get("n", 1))
        frames = self._frames.host_address
        if (rows := grid[2]) > 1:  # every block reads its row's, and so many reads would queue on the bus
            self._frames.upload(rows * _FRAME_BYTES, self._stream)
            frames = self._frames.address
        arguments = (c_void_p(frames), target)
        self._kernel.launch(grid, (_BLOCK_WIDTH, _BLOCK_HEIGHT, 1), arguments, self._stream)

    def close(self) -> None:
        self._descriptions.release()
        for buffer in (self._frames, self._offsets, *self._pixels.values()):
            buffer.close()

    def _bring_whole(self, frame: Frame, copies: list[Copy]) -> int:
        """As `_bring`, for a frame that later stages will read too."""
        pixels = frame.gpu_pixels = frame.gpu_pixels or frame.enter_context(self._gpu.spare_buffer())
        if not frame.is_on_gpu:
            copies += _copies(frame.image, self._pin(frame.image), pixels)
        return pixels.address

    def _bring(self, image: RawImage, pixels: Buffer, copies: list[Copy]) -> int:
        """Gives the address at which the kernel finds the frame, once the copies that this adds are made."""
        pinned = self._pin(image)
        if pinned and pinned.for_kernels and self._is_read_sparsely(image.layout):
            return pinned.for_kernels
        copies += _copies(image, pinned, pixels)
        return pixels.address

    def _pin(self, image: RawImage) -> Pinned | None:
        """Where the GPU can read the image in the client's memory, if it can."""
        memory, offset = (image.shared and image.shared.mapped()) or (None, 0)
        if memory is None or not (pinned := self._gpu.pin(memory)):
            return None
        return Pinned(pinned.for_copies + offset, pinned.for_kernels and pinned.for_kernels + offset)


def _copies(image: RawImage, pinned: Pinned | None, pixels: Buffer) -> list[Copy]:
    """Those that take the rows of the image's region into `pixels`."""
    layout = image.layout
    pixels.reserve(layout.nbytes)
    if not pinned:
        data, host = np.frombuffer(image.read(), np.uint8), pixels.host
        for start, end in layout.spans:
            host[start:end] = data[start:end]
    source = pinned.for_copies if pinned else pixels.host_address
    return [Copy(pixels.address + start, source + start, end - start) for start, end in layout.spans]


def _is_read_sparsely(preprocessor: Preprocessor, layout: PixelLayout) -> bool:
    """Whether the kernel skips so many rows that reading the client's memory beats copying it first."""
    fit = preprocessor.fit(layout.region.size)
    return preprocessor.settings.interpolation == "linear" and fit.scale[1] >= _SPARSE_SCALE


def _describe(layout: PixelLayout, address: int, views: Views) -> bytes:
    """A _Frame for each view. The first six planes of `views.axes` are the fields of _Axis, in their order."""
    frames = bytearray(_describe_pixels(layout, address)) * len(views)
    steps = (4, _FRAME_BYTES, ctypes.sizeof(_Axis))  # to an axis's next field, the next frame and the other axis
    for values, dtype, first in ((views.axes[:4], "i4", _Axis.region_first), (views.axes[4:6], "f4", _Axis.origin)):
        np.ndarray(values.shape, dtype, frames, _Frame.across.offset + first.offset, steps)[...] = values
    return bytes(frames)


_describe_one = functools.lru_cache(_REMEMBERED)(_describe)  # a camera's whole frames come again and again


@functools.lru_cache(_REMEMBERED)
def _describe_pixels(layout: PixelLayout, address: int) -> bytes:
    frame = _Frame(
        components=tuple((address + offset, *rest) for offset, *rest in layout.components),
        to_rgb=layout.to_rgb,
        is_yuv=bool(layout.to_rgb),
        black=layout.black,
    )
    return bytes(frame)
