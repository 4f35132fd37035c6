"""A pipeline that serves, and what it needs of its members."""

from dataclasses import dataclass

from edgeinfer.errors import InvalidRequestError, quote
from edgeinfer.models.model_io import ModelIO
from edgeinfer.models.version import ServedBy
from edgeinfer.settings.pipeline import PipelineSettings, StageSettings
from edgeinfer.tensors import DYNAMIC
from edgeinfer.vision.decoders.base import Detect
from edgeinfer.vision.decoders.detector import Detector
from edgeinfer.vision.labels import class_count


@dataclass(frozen=True, eq=False)
class Pipeline:
    """It knows its members only by name. The version in `served_by` is its own, and the rest is theirs."""

    settings: PipelineSettings
    served_by: ServedBy

    def narrowed(self, asked: Detect, detector: Detector) -> Detect:
        """What its detector is asked. A request may choose among the pipeline's classes, but not add to them."""
        ours = self.settings.classes
        if ours and asked.classes:
            allowed = set(_numbers(detector, *ours))
            for each in asked.classes:
                if not allowed.issuperset(_numbers(detector, each)):
                    raise InvalidRequestError(
                        f"the pipeline gives no class {quote(str(each))}; add it to its `classes`, or ask for others"
                    )
        confidence = self.settings.confidence if asked.confidence is None else asked.confidence
        return asked._replace(confidence=confidence, classes=asked.classes or ours)


def stage_question(stage: StageSettings) -> int | Detect | None:
    return Detect(confidence=stage.confidence) if stage.detect else stage.top


def check_detector(settings: PipelineSettings, model_io: ModelIO) -> None:
    """These checks raise InvalidRequestError, with what a frame would be told."""
    _check_takes_crops(model_io)
    detector = model_io.detector()
    given = set(_numbers(detector, *settings.classes))
    for name, stage in settings.stages.items():
        for each in stage.classes:
            if not given.issuperset(_numbers(detector, each)) and given:
                raise InvalidRequestError(
                    f"stage {quote(name)} is to see class {quote(str(each))}, which the pipeline's own `classes` "
                    "leave out; add it there"
                )


def check_stage(stage: StageSettings, model_io: ModelIO) -> None:
    _check_takes_crops(model_io)
    if stage.detect:
        model_io.detector()
    shapes = [spec.shape for spec in model_io.interface.outputs]
    if stage.top and not any(shape is None or DYNAMIC in shape[1:] or class_count(shape) for shape in shapes):
        raise InvalidRequestError("no output holds scores of shape [batch, classes], so it has no `top`")


def _check_takes_crops(model_io: ModelIO) -> None:
    if model_io.state_inputs:
        raise InvalidRequestError("it carries state from frame to frame, which a pipeline cannot keep for it")
    name = model_io.picture_input
    try:
        model_io.preprocessor(name)
    except InvalidRequestError as error:
        raise InvalidRequestError(f"its input {quote(name)} {error}") from None


def _numbers(detector: Detector, *classes: str | int) -> tuple[int, ...]:
    return detector.thresholds(Detect(classes=classes)).classes
