"""Fitting a picture to a model's size."""

import functools
from typing import NamedTuple

import numpy as np
from PIL import Image

from edgeinfer.settings.model import ImageSettings
from edgeinfer.tensors import Array
from edgeinfer.vision.pixels import Rectangle, Size

LETTERBOX_GREY = 114  # what YOLO models are trained with
_PILLOW_FILTERS = {"pillow-bilinear": Image.Resampling.BILINEAR, "pillow-bicubic": Image.Resampling.BICUBIC}


class Fit(NamedTuple):
    """The picture's `box` (left, top, right, bottom) is scaled onto `inner` of the model's `size`; the rest is grey."""

    box: tuple[float, float, float, float]
    inner: Rectangle
    size: Size

    @property
    def scale(self) -> tuple[float, float]:
        """The picture's pixels to one of the model's, across and down."""
        left, top, right, bottom = self.box
        return (right - left) / self.inner.width, (bottom - top) / self.inner.height


class Views:
    """How a model of one `size` sees regions of a picture. It is a Fit for each, in arrays, as there can be hundreds.

    `axes` is float64 [7, N, 2], with a value across and one down for each region: where the region starts, its length,
    where `inner` starts, its length, where `box` starts, the scale, and where `box` ends.
    """

    def __init__(self, axes: Array, size: Size) -> None:
        self.axes, self.size, self._count = axes, size, len(axes[0])

    @classmethod
    def of(cls, regions: Array, size: Size, settings: ImageSettings) -> "Views":
        """From rows of left, top, width and height."""
        axes = np.zeros((7, len(regions), 2))
        start, length, margin, inner, origin, scale, end = axes
        start[:], length[:], inner[:] = regions[:, :2], regions[:, 2:], size
        if settings.resize == "crop" or settings.crop_fraction < 1:
            origin[:], end[:] = _centres(length, size, settings)
        else:
            end[:] = length
            if settings.resize in ("letterbox", "letterbox-top-left"):
                whole = np.rint if settings.resize == "letterbox" else np.floor  # as Ultralytics and YOLOX do
                inner[:] = np.maximum(whole(length * (inner / length).min(axis=1, keepdims=True)), 1)
            if settings.resize == "letterbox":
                margin[:] = (size - inner) // 2
        scale[:] = (end - origin) / inner
        return cls(axes, size)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, rows: slice) -> "Views":
        return Views(self.axes[:, rows], self.size)

    @property
    def regions(self) -> list[Rectangle]:
        return [Rectangle(*each) for each in np.hstack(list(self.axes[:2])).astype(int).tolist()]

    @functools.cached_property
    def fit(self) -> Fit:
        """The first region's."""
        margin, inner = self.axes[2:4, 0].astype(int).tolist()
        origin, _, end = self.axes[4:, 0].tolist()
        return Fit((*origin, *end), Rectangle(*margin, *inner), self.size)

    @functools.cached_property
    def way_back(self) -> tuple[Array, ...]:
        """Each is float32 [N, 4]. For a box in the model's pixels: a factor, what is then added, and the two limits."""
        start, length, margin, _, origin, scale, _ = self.axes
        return tuple(np.tile([scale, start + origin - margin * scale, start, start + length], 2).astype(np.float32))


def size_for(picture: Size, settings: ImageSettings) -> Size:
    """For an input whose size follows each picture's. The rounding of "short-side" is DETR's."""
    stride = settings.stride or 1
    if not (settings.short_side and settings.long_side):
        width, height = (-(-side // stride) * stride for side in picture)
        return width, height
    short, long = sorted(picture)
    exact = min(settings.short_side, settings.long_side * short / long)
    if round(exact) != short:
        short, long = round(exact), int(exact * long / short)
    short, long = (max(side // stride, 1) * stride for side in (short, long))
    return (short, long) if picture[0] < picture[1] else (long, short)


def apply_fit(picture: Image.Image, fit: Fit, interpolation: str) -> Image.Image:
    inner = (fit.inner.width, fit.inner.height)
    if interpolation in _PILLOW_FILTERS:
        picture = picture.resize(inner, _PILLOW_FILTERS[interpolation], fit.box)
    elif picture.size != inner or fit.box != (0, 0, *inner):
        # Unlike resize, transform does not widen its filter when it shrinks. That is OpenCV's INTER_LINEAR.
        picture = picture.transform(inner, Image.Transform.EXTENT, fit.box, Image.Resampling.BILINEAR)
    if inner == fit.size:
        return picture
    canvas = Image.new(picture.mode, fit.size, (LETTERBOX_GREY,) * len(picture.mode))
    canvas.paste(picture, (fit.inner.left, fit.inner.top))
    return canvas


def _centres(pictures: Array, size: Size, settings: ImageSettings) -> tuple[Array, Array]:
    """Scale to size / fraction, or with "crop" to cover that, and then take the centre. Gives its start and its end.

    Only the centre is ever computed, so a picture one pixel high cannot ask for a huge one.
    """
    cover = np.floor(np.divide(size, settings.crop_fraction))
    if settings.resize == "crop":
        cover = np.maximum(cover, cover[::-1] * pictures // pictures[:, ::-1])
    whole = np.rint if settings.crop_rounding == "nearest" else np.floor
    margin = whole((cover - size) / 2)
    return margin * pictures / cover, (margin + size) * pictures / cover
