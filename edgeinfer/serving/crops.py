"""Running a stage on regions of a frame, in as few batches as its model allows."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from edgeinfer.errors import InvalidRequestError, quote
from edgeinfer.runtime.engine import MAX_GPU_IMAGES, GpuImages
from edgeinfer.serving.answers import joined_answers
from edgeinfer.serving.request import Reply, Request
from edgeinfer.serving.stage import Stage
from edgeinfer.tensors import Array
from edgeinfer.vision.extra_inputs import extra_inputs
from edgeinfer.vision.frames import Crops, Frame
from edgeinfer.vision.pixels import Rectangle
from edgeinfer.vision.resize import Views

# On a GPU, each change of the batch's size costs its CUDA graph. So sizes come in steps, as the crowd's does not.
_SIZE_STEP = 4


def run_on_regions(stage: Stage, request: Request, frame: Frame, regions: Array, reply: Reply) -> None:
    """`regions` has rows of left, top, width and height, and a row in `reply` is a region's number.

    Each output gains a first dimension, with an entry for each region.
    """
    size, parts = _batch_size(stage, len(regions)), []
    for views in _views_by_batch(stage, regions, size):
        parts.append(part := Reply(rows=len(views)))
        try:
            _run_batch(stage, request, frame, views, size, part)
        finally:
            reply.timing.add(part.timing)
    reply.served_by, reply.rows, reply.led_the_batch = part.served_by, len(regions), part.led_the_batch
    reply.outputs = {name: _stacked(name, parts, size) for name in part.outputs}
    reply.classes, reply.detections = joined_answers(parts) if len(parts) > 1 else (part.classes, part.detections)


def _batch_size(stage: Stage, count: int) -> int:
    model_io = stage.model_io
    most = min(model_io.max_batch_size, MAX_GPU_IMAGES)
    if model_io.fixed_batch or count == 1 or not (most and model_io.preprocessor(model_io.picture_input).shape):
        return model_io.fixed_batch or 1
    size = -(-count // -(-count // most))  # all batches alike
    engine = stage.scheduler.workers[0].engine
    if engine.device == "cpu":
        return size
    steps = engine.batch_sizes or range(_SIZE_STEP, most, _SIZE_STEP)
    return next((each for each in steps if each >= size), most)


def _views_by_batch(stage: Stage, regions: Array, size: int) -> list[Views]:
    preprocessor = stage.model_io.preprocessor(stage.model_io.picture_input)
    if len(regions) == 1 or not preprocessor.size:
        return [preprocessor.view(Rectangle(*region)) for region in regions.tolist()]
    views = Views.of(regions, preprocessor.size, preprocessor.settings)
    return [views[first : first + size] for first in range(0, len(regions), size)]


def _run_batch(stage: Stage, request: Request, frame: Frame, views: Views, size: int, part: Reply) -> None:
    start_ns, model_io = time.monotonic_ns(), stage.model_io
    name, padding = model_io.picture_input, size - len(views)
    preprocessor = model_io.preprocessor(name)
    inputs: dict[str, Array | GpuImages]
    if name in model_io.fused and (shape := preprocessor.shape):
        inputs = {name: GpuImages((size, *shape[1:]) if size > 1 else shape, [Crops(frame, views, size)])}
    else:
        tensors = [preprocessor(frame.picture(region)) for region in views.regions]
        inputs = {name: np.concatenate(tensors + tensors[-1:] * padding) if size > 1 else tensors[0]}
    if len(model_io.interface.inputs) > 1:
        inputs |= extra_inputs(model_io.interface.inputs, inputs)
    part.timing.preprocess_ns = time.monotonic_ns() - start_ns
    stage.run(request, inputs, views, part, padding)
    frame.is_on_gpu |= isinstance(inputs[name], GpuImages)


def _stacked(name: str, parts: Sequence[Reply], size: int) -> Array:
    def alone(output: Array) -> Iterator[Array]:
        """As a request for each region by itself would have had it."""
        return iter(output[:, None] if size > 1 else [output])

    try:
        return np.stack([each for part in parts for each in alone(part.outputs[name])])
    except ValueError:
        raise InvalidRequestError(
            f"the shape of output {quote(name)} differs from box to box, so the stage cannot give it; "
            "set the stage's `top` or `detect`, or fix the model's `image.width` and `image.height`"
        ) from None
