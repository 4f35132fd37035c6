"""Semantic segmentation: a class for each of the frame's pixels."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgeinfer.errors import InvalidRequestError, quote
from edgeinfer.masks import neighbours
from edgeinfer.settings.model import Scores
from edgeinfer.tensors import DYNAMIC, Array, Interface, TensorSpec, format_shape, is_float
from edgeinfer.vision.decoders.base import Outputs
from edgeinfer.vision.extra_inputs import has_channels_last, picture_size
from edgeinfer.vision.hints import Hints
from edgeinfer.vision.labels import class_count
from edgeinfer.vision.resize import Views

_MAX_CLASSES = 1 << 16
_ROWS_AT_ONCE = 16


@dataclass(frozen=True)
class Segment:
    """What a request asks for."""


class Segmenter:
    """Reads the first output that is a map of classes, or of scores for each. Raises InvalidRequestError if none is."""

    def __init__(self, interface: Interface, hints: Hints, scores_of: Callable[[str], Scores | None]) -> None:
        spec = next(filter(_is_a_map, interface.outputs), None)
        if not spec:
            shapes = ", ".join(f"{quote(each.name)} {format_shape(each.shape)}" for each in interface.outputs[:12])
            raise InvalidRequestError(
                "no output holds scores of shape [batch, classes, height, width], or classes of shape "
                f"[batch, height, width]; the model gives {shapes}"
            )
        shape, count = spec.shape or (), len(hints.labels)
        self._output, self._size, self._has_scores = spec.name, picture_size(interface.inputs), is_float(spec.dtype)
        # The classes lie where the input has its channels, unless the labels show otherwise.
        axes = (3, 1) if has_channels_last(interface.inputs) else (1, 3)
        self._axis = next((axis for axis in axes if len(shape) == 4 and shape[axis] == count), axes[0])
        classes = shape[self._axis] if self._has_scores else DYNAMIC
        self.is_known = hints.task == "semantic" or 1 < classes == count
        if count and classes not in (DYNAMIC, 1, count):
            raise InvalidRequestError(f"it has {count} labels, but output {quote(spec.name)} scores {classes} classes")
        self._threshold = 0.5 if scores_of(spec.name) == "probabilities" else 0
        if classes == 1 and not (scores_of(spec.name) or hints.task == "semantic"):
            raise InvalidRequestError(
                f'output {quote(spec.name)} has one score for each pixel; set `scores` to "logits" or "probabilities"'
            )

    def __call__(self, outputs: Outputs, view: Views | None) -> Array:
        """uint16 [height, width], for the picture's region; without one, for the model's input."""
        output = outputs[self._output]
        if len(output) != 1 or not output.size:
            raise InvalidRequestError(f"a segmentation is of one picture, but the model gives {list(output.shape)}")
        grid = np.moveaxis(output, self._axis, 3)[0] if output.ndim == 4 else output[0, ..., None]
        rows, columns, channels = grid.shape
        width, height = self._size or (columns, rows)
        down, across = _extents(view) if view else [(0, height, height), (0, width, width)]
        if not self._has_scores:
            if channels > 1 or not 0 <= grid.min() <= grid.max() < _MAX_CLASSES:
                raise InvalidRequestError(f"output {quote(self._output)} is not a map of classes from 0 to 65535")
            return grid[..., 0].astype(np.uint16)[_nearest(down, rows)].take(_nearest(across, columns), axis=1)
        grid = np.ascontiguousarray(grid, np.float32)
        if channels == 1:
            grid = np.dstack([np.full_like(grid, self._threshold), grid])
        return _best_when_enlarged(grid, down, across)


_Extent = tuple[float, float, int]  # where the map starts and ends along one axis, and how many pixels are wanted


def _is_a_map(spec: TensorSpec) -> bool:
    """A classifier's scores may have a height and a width of one."""
    if spec.dtype == "string" or (is_float(spec.dtype) and class_count(spec.shape)):
        return False
    return len(spec.shape or ()) in ((4,) if is_float(spec.dtype) else (3, 4))


def _extents(view: Views) -> list[_Extent]:
    """Down, then across."""
    fit, region = view.fit, view.regions[0]
    if fit.box != (0, 0, *region.size):
        raise InvalidRequestError('the model sees only the middle of the picture; set `image.resize` to "stretch"')
    axes = zip(fit.inner[:2], fit.size, fit.scale, region.size, strict=True)
    return [(-margin * scale, (side - margin) * scale, pixels) for margin, side, scale, pixels in axes][::-1]


def _nearest(extent: _Extent, cells: int) -> Array:
    start, end, pixels = extent
    return ((np.arange(pixels) + 0.5 - start) * (cells / (end - start))).astype(np.intp).clip(0, cells - 1)


def _best_when_enlarged(grid: Array, down: _Extent, across: _Extent) -> Array:
    """A class that is the best in four neighbouring cells is so between them, which leaves few pixels to work out."""
    (above, below, lower), (left, right, further) = (
        neighbours(np.arange(pixels), start, end, cells)
        for (start, end, pixels), cells in zip((down, across), grid.shape, strict=False)
    )
    best = grid.argmax(axis=2).astype(np.uint16)
    on_the_left, on_the_right = best.take(left, axis=1), best.take(right, axis=1)
    classes: Array = on_the_left[above]
    starts = np.flatnonzero(np.diff(above, prepend=-1) | (np.arange(len(above)) % _ROWS_AT_ONCE == 0))
    for first, end in itertools.pairwise([*starts.tolist(), len(above)]):
        pair = [above[first], below[first]]
        differs = (on_the_left[pair] != classes[first]) | (on_the_right[pair] != classes[first])
        if (mixed := np.flatnonzero(differs.any(axis=0))).size:
            lefts, rights = (grid[np.ix_(pair, side[mixed])] for side in (left, right))
            top, bottom = lefts + (rights - lefts) * further[mixed, None]
            classes[first:end, mixed] = (top + (bottom - top) * lower[first:end, None, None]).argmax(axis=2)
    return classes
