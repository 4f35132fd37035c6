"""From an engine's outputs to what a request asked for."""

import dataclasses
from collections.abc import Mapping, Sequence

from edgeinfer.errors import InvalidRequestError, quote, quote_all
from edgeinfer.models.model_io import ModelIO
from edgeinfer.runtime.engine import Run
from edgeinfer.serving.queues.batches import unpadded
from edgeinfer.serving.request import Answer, Reply
from edgeinfer.tensors import Array
from edgeinfer.vision.decoders.base import Detect, Detections, move_to_frame
from edgeinfer.vision.decoders.semantic import Segment
from edgeinfer.vision.labels import Class, class_count, top_classes
from edgeinfer.vision.resize import Views


class Question:
    """What is asked of one version. Making one refuses, before the model runs, what it is sure not to give."""

    def __init__(self, model_io: ModelIO, outputs: Sequence[str], answer: Answer) -> None:
        for name in outputs:
            if name not in model_io.given_outputs:
                known = quote_all(model_io.given_outputs)
                raise InvalidRequestError(f"there is no output {quote(name)}; the model gives {known}")
        if answer == 0:
            raise InvalidRequestError("it asks for the best 0 classes; ask for 1 or more")
        self._model_io, self._answer = model_io, answer
        self._outputs = outputs or (() if answer else model_io.output_names)
        self._thresholds = model_io.detector().thresholds(answer) if isinstance(answer, Detect) else None
        self._segmenter = model_io.segmenter() if isinstance(answer, Segment) else None
        # Then no output comes back from the GPU.
        self.gpu_thresholds = self._thresholds if model_io.decodes_on_gpu and not outputs else None

    def fill(self, reply: Reply, run: Run, views: Views | None, padding: int) -> None:
        """`views` has one for each row of the batch but its `padding`, or is None if the model was given tensors."""
        model_io = self._model_io
        if self._thresholds and not self.gpu_thresholds:  # a detector reads the outputs as the model gives them
            reply.detections = model_io.detector()(run.outputs, self._thresholds, views)
            if not self._outputs:
                return
        run = unpadded(run, len(views or ()), padding)
        outputs = run.outputs
        if self.gpu_thresholds:
            reply.detections = run.decoded
            if views:
                move_to_frame(run.decoded, views)
        elif self._segmenter:
            reply.segmentation = self._segmenter(outputs, views)
        elif isinstance(self._answer, int):
            name = _scores(model_io, outputs)
            reply.classes = top_classes(outputs[name], self._answer, model_io.labels_of(name), model_io.scores_of(name))
        reply.outputs = {name: outputs[name] for name in self._outputs}


def joined_answers(parts: Sequence[Reply]) -> tuple[list[Class], Detections | None]:
    """Their classes and their boxes, with the rows of each part numbered on from those before it."""
    classes, found, first = [], [], 0
    for part in parts:
        classes += [each._replace(row=each.row + first) for each in part.classes]
        if part.detections:
            found.append(dataclasses.replace(part.detections, rows=part.detections.rows + first))
        first += part.rows
    return classes, Detections.join(found) if found else None


def _scores(model_io: ModelIO, outputs: Mapping[str, Array]) -> str:
    for name in model_io.output_names:
        if class_count(outputs[name].shape) and outputs[name].dtype.kind not in "Ob":
            return name
    shapes = ", ".join(f"{quote(name)} {list(outputs[name].shape)}" for name in model_io.output_names[:12])
    raise InvalidRequestError(f"no output holds scores of shape [batch, classes]; the model gives {shapes}")
