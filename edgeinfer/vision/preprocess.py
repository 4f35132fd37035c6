"""From a picture to the tensor that an input takes."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from edgeinfer.arrays import read_arrays
from edgeinfer.errors import InvalidRequestError, ModelError, quote
from edgeinfer.settings.model import ImageSettings
from edgeinfer.tensors import DYNAMIC, Array, Shape, TensorSpec, format_shape, numpy_type
from edgeinfer.vision.hints import Hints
from edgeinfer.vision.image_settings import OWN, NotAnImageInputError, image_settings
from edgeinfer.vision.images import MAX_FILE_PIXELS, EncodedImage, decode
from edgeinfer.vision.pixels import Rectangle, Size
from edgeinfer.vision.resize import Fit, Views, apply_fit, size_for

_REMEMBERED_VIEWS = 256


class Preprocessor:
    """Computes ((pixel - mean_image) * scale - mean) / std for one input, as pixel * gains + offsets."""

    def __init__(self, spec: TensorSpec, own: ImageSettings | None, hints: Hints, mean_image: Array | None) -> None:
        """`own` is the user's [image] table. Raises NotAnImageInputError."""
        self._spec = spec
        self.axes = axes_of(spec, own or ImageSettings())
        sizes = dict(zip(self.axes, spec.shape or (DYNAMIC,) * 4, strict=True))
        self.settings, self.sources = settings, _ = image_settings(own, hints, spec.dtype, _is_open(spec, self.axes))
        self.fixed_batch = sizes["n"] if sizes.get("n", 1) > 1 else 0  # a picture still makes one row
        self._channels = 3 if sizes.get("c") == DYNAMIC else sizes.get("c", 1)
        self.size, self.sources["size"] = self._choose_size(sizes, hints)
        self.shape = self._shape_for(self.size) if self.size else None  # None if it follows each picture's
        self.view = functools.lru_cache(_REMEMBERED_VIEWS)(functools.partial(_view, self.size, settings))

        mean, std = self._per_channel("mean", settings.mean), self._per_channel("std", settings.std)
        self.gains: Array = (settings.scale / std).astype(np.float32)
        self.offsets: Array = (-mean / std).astype(np.float32)
        if mean_image is not None:
            self.offsets = self.offsets - self._channels_first(mean_image) * self.gains

    def __call__(self, picture: Image.Image) -> Array:
        """On the CPU. fused.py does the same on the GPU."""
        settings, mode = self.settings, "L" if self._channels == 1 else "RGB"
        picture = apply_fit(picture, self.fit(picture.size), settings.interpolation)
        pixels = np.atleast_3d(np.asarray(picture if picture.mode == mode else picture.convert(mode)))
        planes = pixels.transpose(2, 0, 1)[:: -1 if settings.color == "bgr" else 1]
        values = planes.astype(np.float32, order="C")
        values *= self.gains
        values += self.offsets
        return self._as_input(values)

    def fit(self, picture: Size) -> Fit:
        return self.view(Rectangle(0, 0, *picture)).fit

    def _shape_for(self, size: Size, rows: int = 1) -> Shape:
        sizes = {"n": rows, "c": self._channels, "w": size[0], "h": size[1]}
        return tuple(sizes[axis] for axis in self.axes)

    def _as_input(self, values: Array) -> Array:
        dtype = numpy_type(self._spec.dtype)
        if dtype.kind in "iu":
            values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
        if self.axes.endswith("c"):
            values = values.transpose(1, 2, 0)
        if "c" not in self.axes:
            values = values[0]
        return np.ascontiguousarray(values[None] if "n" in self.axes else values, dtype)

    def _choose_size(self, sizes: dict[str, int], hints: Hints) -> tuple[Size | None, str]:
        """With who gave it. None makes it follow each picture's."""
        spec, settings = self._spec, self.settings
        if settings.width and settings.height:
            size = settings.width, settings.height
            size = size_for(size, settings) if _is_open(spec, self.axes) else size
            shape = self._shape_for(size, self.fixed_batch or 1)
            if not spec.fits(shape) or (spec.range and shape not in spec.range):
                raise NotAnImageInputError(
                    f"image.width and image.height make shape {list(shape)}, but input {quote(spec.name)} "
                    f"takes {spec.range or format_shape(spec.shape)}; change or remove them"
                )
            return size, OWN
        if settings.resize == "short-side":
            return None, ""
        if DYNAMIC not in (sizes["h"], sizes["w"]):
            return (sizes["w"], sizes["h"]), "the model's input"
        published = hints.height_width[::-1] if hints.height_width else None
        usual = dict(zip(self.axes, spec.range.opt, strict=True)) if spec.range else None
        if usual and (usual["w"], usual["h"]) != published:
            return (usual["w"], usual["h"]), "the input's usual shape"
        return published, hints.sources.get("height_width", "")

    def _per_channel(self, name: str, values: Sequence[float]) -> Array:
        if len(values) not in (1, self._channels):
            raise NotAnImageInputError(
                f"image.{name} has {len(values)} values, but input {quote(self._spec.name)} has "
                f"{self._channels} channel(s); give one value, or one for each channel"
            )
        return np.resize(values, (self._channels, 1, 1))

    def _channels_first(self, mean_image: Array) -> Array:
        if self.size is None:
            raise NotAnImageInputError("image.mean_image needs a fixed size; set image.width and image.height")
        (width, height), channels = self.size, self._channels
        mean = mean_image.astype(np.float32)
        if mean.shape[-3:] == (height, width, channels) and mean.size == height * width * channels:
            return mean.reshape(height, width, channels).transpose(2, 0, 1)
        if mean.shape[-2:] == (height, width) and mean.size // (height * width) in (1, channels):
            return mean.reshape(-1, height, width)
        raise NotAnImageInputError(
            f"image.mean_image has shape {list(mean.shape)}, but input {quote(self._spec.name)} needs "
            f"{[channels, height, width]} or {[height, width, channels]}"
        )


def _view(size: Size | None, settings: ImageSettings, region: Rectangle) -> Views:
    return Views.of(np.array([region]), size or size_for(region.size, settings), settings)


def axes_of(spec: TensorSpec, settings: ImageSettings) -> str:
    """What each dimension means, such as "nchw"."""
    shape = spec.shape or ()
    if spec.dtype in ("string", "bool"):
        raise NotAnImageInputError(f"its type is {spec.dtype}")
    if spec.shape is None:
        return settings.layout or "nchw"
    layouts = [settings.layout] if settings.layout else ["nchw", "nhwc"]
    choices = {4: layouts, 3: [*(layout[1:] for layout in layouts), "nhw"], 2: ["hw"]}.get(len(shape), [])
    # A fixed number of channels is better evidence than a dynamic one.
    for channels in ((1, 3), (DYNAMIC,)):
        for axes in choices:
            sizes = dict(zip(axes, shape, strict=True))
            # Two dimensions are far more often a batch of vectors than one grey picture.
            flat = axes == "hw" and min(shape) <= 1
            # Without channels, a fixed batch could as well be the channels of one picture.
            if sizes.get("c", 1) in channels and (axes != "nhw" or shape[0] in (1, DYNAMIC)) and not flat:
                return axes
    raise NotAnImageInputError(
        f"its shape {format_shape(shape)} is not that of pictures of 1 or 3 channels in {' or '.join(layouts)}"
    )


def _is_open(spec: TensorSpec, axes: str) -> bool:
    """Whether it takes more than one height, and more than one width."""
    if spec.range:
        return all(spec.range.min[axes.index(axis)] < spec.range.max[axes.index(axis)] for axis in "hw")
    return spec.shape is None or all(spec.shape[axes.index(axis)] == DYNAMIC for axis in "hw")


def read_mean_image(path: Path, name: str, color: str) -> Array:
    """An .npy file as it is, or a picture in the model's order of colours."""
    data = path.read_bytes()
    try:
        if data.startswith(b"\x93NUMPY"):
            return read_arrays(path)[""].astype(np.float32)
        pixels = np.asarray(decode(EncodedImage(data), MAX_FILE_PIXELS))
    except (ValueError, TypeError) as error:
        raise ModelError(f"{name}: it is not an array of numbers: {error}") from None
    except InvalidRequestError as error:
        raise ModelError(f"{name}: it {error}, or to .npy") from None
    return pixels[..., ::-1] if color == "bgr" and pixels.ndim == 3 else pixels
