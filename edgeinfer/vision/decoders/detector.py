"""The steps that all detectors share: check what is asked, find the candidates, and keep the best."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from edgeinfer.errors import InvalidRequestError, quote, quote_all
from edgeinfer.settings.model import DetectionSettings
from edgeinfer.tensors import DYNAMIC, Array, Interface, Shape, TensorSpec, format_shape
from edgeinfer.vision.decoders.base import Detect, Detections, Outputs, Thresholds, move_to_frame
from edgeinfer.vision.decoders.nms import suppress
from edgeinfer.vision.extra_inputs import picture_size
from edgeinfer.vision.hints import Hints
from edgeinfer.vision.pixels import Size
from edgeinfer.vision.resize import Views

MAX_LIMIT = 10_000
MAX_CANDIDATES = 30_000  # the best of them enter suppression, as in Ultralytics
ANY = DYNAMIC
_MANY_BOXES = 100


class NotADetectorError(Exception):
    """A model's outputs are not of a known family."""


class MisfitError(NotADetectorError):
    """A model is plainly a detector, but does not fit its labels or its format, or could be of several families."""


class Model(NamedTuple):
    """All that is known of a model before it runs."""

    interface: Interface
    settings: DetectionSettings
    hints: Hints

    def outputs(self, *shape: int) -> list[TensorSpec]:
        """Those that can have this shape, each with what is then known of its sizes."""
        return [
            TensorSpec(spec.name, spec.dtype, tuple(map(max, shape, given)))
            for spec in self.interface.outputs
            if len(given := (ANY,) * len(shape) if spec.shape is None else spec.shape) == len(shape)
            if all(ANY in sizes or sizes[0] == sizes[1] for sizes in zip(shape, given, strict=True))
        ]

    def output(self, *shape: int, named: str = "", but: Sequence[TensorSpec] = ()) -> TensorSpec:
        """The first that can have this shape, unless a later one has `named` in its name."""
        fitting = [spec for spec in self.outputs(*shape) if all(spec.name != taken.name for taken in but)]
        if not fitting:
            raise NotADetectorError
        return next((spec for spec in fitting if named in spec.name.lower()), fitting[0])


class Candidates(NamedTuple):
    """The boxes of one picture that score above the confidence, in the model's order."""

    boxes: Array  # float32 corners
    scores: Array
    classes: Array
    extras: Array | None = None  # a row for each, from which its key points, mask or angle come


class Detector(ABC):
    """One layout of outputs, read for one model. Making one raises NotADetectorError if the model has another.

    It keeps nothing from frame to frame, so threads may share it.
    """

    layout: ClassVar[str]  # as messages describe it
    pixels: Mapping[str, Any] | None = None  # the [image] settings that the family is trained with, if it has one way
    default_iou = 0.7
    gives_fractions = False  # of its input's width and height, and not pixels
    has_one_list = False  # for the whole batch, so that its output cannot be shared out by rows
    format = ""
    is_named = True  # False if only the number of labels points to the family

    def __init__(self, model: Model, outputs: Sequence[TensorSpec], class_count: int = ANY) -> None:
        self.settings, self.labels, self.outputs = model.settings, model.hints.labels, outputs
        self.class_count = class_count if class_count > 0 else len(self.labels) or None
        self._own_class_count = None if class_count > 0 else model.hints.class_count  # where no shape has shown it
        self.size = picture_size(model.interface.inputs)
        self._numbers: dict[str, list[int]] = {}
        for number, label in enumerate(self.labels):
            self._numbers.setdefault(label, []).append(number)

    def __call__(self, outputs: Outputs, thresholds: Thresholds, views: Views | None = None) -> Detections:
        """Rows beyond the `views` only filled the batch. Without any views, boxes stay in the model's pixels."""
        if not views:
            return self.decode(outputs, thresholds)
        found = self.decode(outputs, thresholds, views.size, pictures=len(views))
        move_to_frame(found, views)
        return found

    def thresholds(self, asked: Detect) -> Thresholds:
        """Raises InvalidRequestError, so call it before the engine runs."""
        settings = self.settings
        confidence = settings.confidence if asked.confidence is None else asked.confidence
        iou = next(each for each in (asked.iou, settings.iou, self.default_iou) if each is not None)
        if not (0 <= confidence <= 1 and 0 <= iou <= 1 and (asked.limit is None or 0 < asked.limit <= MAX_LIMIT)):
            raise InvalidRequestError(f"confidence and iou must be from 0 to 1, and limit from 1 to {MAX_LIMIT}")
        classes = tuple(sorted({number for each in asked.classes for number in self._class_numbers(each)}))
        limit = asked.limit or min(settings.limit, MAX_LIMIT)
        return Thresholds(confidence, iou, limit, classes, settings.across_classes)

    def decode(
        self,
        outputs: Outputs,
        thresholds: Thresholds,
        size: Size | None = None,
        *,
        pictures: int | None = None,
        boxes_only: bool = False,
    ) -> Detections:
        """The boxes that the first `pictures` keep, in the model's pixels. `size` is its input's, if that varies."""
        parts, size = [], size or self.size
        wanted = itertools.islice(self._each_picture(outputs, thresholds.confidence, size), pictures)
        with np.errstate(all="ignore"):  # what overflows is left out
            for row, (values, found) in enumerate(wanted):
                kept = self._keep(found, thresholds)
                boxes, rows = found.boxes.take(kept, axis=0), np.full(len(kept), row, np.int32)
                part = Detections(boxes, found.scores[kept], found.classes[kept].astype(np.int32), rows)
                part.labels = self.labels
                if found.extras is not None and not boxes_only:
                    self.complete(part, found.extras[kept], values, size)
                parts.append(part)
        return Detections.join(parts)

    def check(self, outputs: Outputs, size: Size | None) -> None:
        """Raises MisfitError if the outputs of a trial run show that the model is not what it was taken for."""
        if self._own_class_count not in (None, len(self.labels)):
            raise MisfitError(f"it has {self._own_class_count} class(es), but {len(self.labels)} label(s)")
        try:
            with np.errstate(all="ignore"):
                pictures = list(self._each_picture(outputs, -np.inf, size))
        except InvalidRequestError as error:
            raise MisfitError(str(error)) from None
        for _, (boxes, scores, classes, _) in pictures:
            if _are_fractions(boxes):
                raise MisfitError(
                    f"read as {self.format}, its boxes are fractions of the picture and not pixels; export it without "
                    "normalised boxes, or correct `detections.format`"
                )
            classes = classes[scores > 0]
            if (np.abs(scores) > 1.01).any():  # some pad their lists with -1
                raise MisfitError(f"read as {self.format}, its scores are not from 0 to 1; correct `detections.format`")
            if (np.abs(classes - classes.round()) > 1e-3).any():
                raise MisfitError(f"read as {self.format}, its classes are fractions; correct `detections.format`")
            if self.labels and (classes >= len(self.labels)).any():
                raise MisfitError(f"it gives class {classes.max():.0f}, but has only {len(self.labels)} label(s)")

    @abstractmethod
    def candidates(self, values: Sequence[Array], confidence: float, size: Size | None) -> Candidates:
        """`values` has one picture's part of each of `self.outputs`. NaN is above no confidence."""

    def complete(self, found: Detections, extras: Array, values: Sequence[Array], size: Size | None) -> None:  # noqa: B027
        """Add what one picture's boxes have besides."""

    def _pictures(self, arrays: Sequence[Array]) -> Iterable[Sequence[Array]]:
        return zip(*arrays, strict=False)

    def _each_picture(
        self, outputs: Outputs, confidence: float, size: Size | None
    ) -> Iterator[tuple[Sequence[Array], Candidates]]:
        for spec in self.outputs:
            if not spec.fits(shape := outputs[spec.name].shape):
                labels = f" with {len(self.labels)} label(s)" if self.labels else ""
                raise InvalidRequestError(
                    f"output {quote(spec.name)} is {list(shape)}, but {self.format}{labels} needs "
                    f"{format_shape(spec.shape)}"
                )
        for values in self._pictures([outputs[spec.name].astype(np.float32, copy=False) for spec in self.outputs]):
            try:
                found = self.candidates(values, confidence, size)
            except (IndexError, ValueError):  # sizes that were open until now
                shapes = ", ".join(format_shape(outputs[spec.name].shape) for spec in self.outputs)
                raise InvalidRequestError(f"the model gives {shapes}, but {self.format} needs {self.layout}") from None
            if self.gives_fractions:
                found = found._replace(boxes=found.boxes * np.array(known(size) * 2, np.float32))
            yield values, found

    def _keep(self, found: Candidates, thresholds: Thresholds) -> Array:
        """Their numbers, the best first; of equals, the earlier."""
        if not len(found.scores):
            return np.empty(0, np.intp)
        usable = (found.classes >= 0) & (found.classes < 1 << 31)
        if not np.isfinite(found.boxes).all():
            usable &= np.isfinite(found.boxes).all(axis=1)
        if thresholds.classes:
            usable &= np.isin(found.classes, thresholds.classes)
        best = np.flatnonzero(usable)
        best = best[np.argsort(-found.scores[best], kind="stable")[:MAX_CANDIDATES]]
        if thresholds.iou < 1:
            best = best[self._suppress(found, best, thresholds)]
        return best[: thresholds.limit]

    def _suppress(self, found: Candidates, best: Array, thresholds: Thresholds) -> Array:
        """Which of `best` survive."""
        classes = None if thresholds.across_classes else found.classes[best]
        return suppress(found.boxes.take(best, axis=0), classes, thresholds.iou, thresholds.limit)

    def _class_numbers(self, wanted: str | int) -> list[int]:
        if isinstance(wanted, str):
            if wanted in self._numbers:
                return self._numbers[wanted]
            has = f"its labels are {quote_all(self._numbers)}" if self.labels else "it has no labels, so give numbers"
            raise InvalidRequestError(f"the model has no class {quote(wanted)}; {has}")
        if not 0 <= wanted < (self.class_count or 1 << 31):
            last = f" to {self.class_count - 1}" if self.class_count else ""
            raise InvalidRequestError(f"the model has no class {wanted}; its classes are numbered from 0{last}")
        return [wanted]


def _are_fractions(boxes: Array) -> bool:
    """No detector has all of its many boxes in the first two pixels."""
    return len(boxes) >= _MANY_BOXES and bool((boxes[:, 2:] > boxes[:, :2]).all() and (np.abs(boxes) < 2).all())


def known(size: Size | None) -> Size:
    if size is None:
        raise InvalidRequestError("its boxes depend on its input's size, which varies; send a picture as an image")
    return size


def shape_of(spec: TensorSpec) -> Shape:
    """For what `Model.outputs` gives."""
    return spec.shape or ()


def corners(centres: Array) -> Array:
    """From rows of a centre, a width and a height."""
    across, down, width, height = centres.T
    return np.array([across - width / 2, down - height / 2, across + width / 2, down + height / 2]).T


def best_classes(boxes: Array, by_class: Array, confidence: float, extras: Array | None = None) -> Candidates:
    """From a row of class scores for each box."""
    scores = by_class.max(axis=1)
    good = np.flatnonzero(scores > confidence)
    return Candidates(
        boxes[good], scores[good], by_class[good].argmax(axis=1), None if extras is None else extras[good]
    )
