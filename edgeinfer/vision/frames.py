"""A picture that several stages look at, and the parts of it that they see."""

import contextlib
import dataclasses
import functools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from edgeinfer.tensors import Array
from edgeinfer.vision.images import RawImage, picture_from_raw
from edgeinfer.vision.pixels import Rectangle
from edgeinfer.vision.resize import Views

if TYPE_CHECKING:  # it imports pycuda
    from edgeinfer.runtime.cuda import Buffer

_OUTWARDS = np.array([-1, -1, 1, 1], np.float32)


class Frame(contextlib.ExitStack):
    """It leaves the client's memory once, and reaches the GPU once. Closing it gives back its place there."""

    def __init__(self, image: RawImage) -> None:
        super().__init__()
        self.image, self.region = image, image.layout.region
        self.gpu_pixels: Buffer | None = None
        self.is_on_gpu = False  # only once a run has brought it, as later stages read it from streams of their own

    def picture(self, region: Rectangle) -> Image.Image:
        """For a stage that prepares it on the CPU."""
        return picture_from_raw(self._read._replace(layout=dataclasses.replace(self.image.layout, region=region)))

    def regions(self, boxes: Array) -> Array:
        """The whole pixels that each box touches, as rows of left, top, width and height. Some may be empty."""
        left, top, width, height = self.region
        corners = np.ceil(boxes * _OUTWARDS) * _OUTWARDS  # which rounds the left and the top down
        inside = np.minimum(np.maximum(corners, (left, top) * 2), (left + width, top + height) * 2)
        regions: Array = inside.astype(np.int64)
        regions[:, 2:] -= regions[:, :2]
        return regions

    @functools.cached_property
    def _read(self) -> RawImage:
        return RawImage(self.image.layout, self.image.read())


class Crops(NamedTuple):
    """Rows of a batch. The last view fills those that have none of their own."""

    frame: Frame
    views: Views
    rows: int
