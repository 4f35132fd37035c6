"""Made-up inputs for trial runs."""

from collections.abc import Mapping

import numpy as np

from edgeinfer.tensors import DYNAMIC, Array, Shape, ShapeRange, TensorSpec, is_float, numpy_type

_MOST_BATCH_SIZES = 32


def sample(dtype: str, shape: Shape) -> Array:
    """The same values each time. Integers are 1, which is safe as a divisor, a count and most indices."""
    if is_float(dtype):
        # Locks hold digests of the outputs for these, and only RandomState's stream is frozen for good.
        return np.asarray(np.random.RandomState(0).random_sample(shape)).astype(numpy_type(dtype))
    return np.full(shape, "1" if dtype == "string" else 1, numpy_type(dtype))


def usual_shape(spec: TensorSpec) -> Shape:
    """Without a range, a guess: a batch of one, and 32, which survives the strides of most image models."""
    if spec.range:
        return spec.range.opt
    return tuple(size if size != DYNAMIC else 32 if axis else 1 for axis, size in enumerate(spec.shape or ()))


def zero_state(spec: TensorSpec, rows: int | None) -> Array:
    """A dynamic dimension has its usual size, or else 1. `rows` is the batch's size, if the first is a batch."""
    shape = list(spec.range.opt if spec.range else map(abs, spec.shape or ()))
    return np.zeros(shape if rows is None else [rows, *shape[1:]], numpy_type(spec.dtype))


def trial_extents(ranges: Mapping[str, ShapeRange], every_batch: bool) -> list[dict[str, Shape]]:
    """The shapes to try in a profile: the largest first, then the smallest, and the usual one last.

    With `every_batch`, a profile in which only one small dimension varies is tried at each of its sizes.
    """
    usual = {name: limits.opt for name, limits in ranges.items()}
    spans = [[b - a for a, b in zip(each.min, each.max, strict=True) if a != b] for each in ranges.values()]
    widths = {width for span in spans for width in span}
    if not widths:
        return [usual]
    widest = max(widths)
    few = every_batch and len(widths) == max(map(len, spans)) == 1 and widest < _MOST_BATCH_SIZES
    return [
        {name: tuple(map(min, each.max, (a + step for a in each.min))) for name, each in ranges.items()}
        for step in (range(widest, -1, -1) if few else (widest, 0))
    ] + [usual]
