"""The question that a request asks of a detector, its answer, and the way from the model's pixels to the frame's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edgeinfer.tensors import Array
from edgeinfer.vision.resize import Views

Outputs = Mapping[str, Array]


class Detect(NamedTuple):
    """What a request asks for. None takes the model's setting, and no `classes` means all."""

    confidence: float | None = None
    iou: float | None = None
    limit: int | None = None
    classes: tuple[str | int, ...] = ()


class Thresholds(NamedTuple):
    """A Detect, checked and completed from the model's settings."""

    confidence: float
    iou: float  # 1 suppresses nothing
    limit: int  # for each row of the batch
    classes: tuple[int, ...]  # sorted; none means all
    across_classes: bool


@dataclass(slots=True, eq=False)
class Detections:
    """Arrays with an entry for each box, by row of the batch and the best first."""

    boxes: Array  # float32 [N, 4]: left, top, right, bottom
    scores: Array  # float32
    classes: Array  # int32
    rows: Array  # int32
    keypoints: Array | None = None  # float32 [N, K, 3]: x, y, confidence
    angles: Array | None = None  # float32: radians about the box's centre
    masks: Array | None = None  # of objects: the float16 values of each box's Mask
    mask_places: Array | None = None  # float32 [N, 4]: where those lie
    tracks: Array | None = None  # int64; negative for a box that has none
    labels: Sequence[str] = ()  # the model's, by class

    def __len__(self) -> int:
        return len(self.scores)

    @classmethod
    def empty(cls) -> "Detections":
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32))

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> "Detections":
        """Of one model, one after the other."""
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        joined = {name: np.concatenate([getattr(each, name) for each in parts]) for name in parts[0]._arrays()}
        return cls(**joined, labels=parts[0].labels)

    def take(self, indices: Array | slice) -> "Detections":
        """By numbers, a mask or a slice."""
        taken: dict[str, Any] = {name: array[indices] for name, array in self._arrays().items()}
        return Detections(**taken, labels=self.labels)

    def upright_boxes(self) -> Array:
        """Those that hold the objects whole, also where they are turned."""
        if self.angles is None:
            return self.boxes
        centres, halves = (self.boxes[:, :2] + self.boxes[:, 2:]) / 2, (self.boxes[:, 2:] - self.boxes[:, :2]) / 2
        reach = np.abs(np.cos(self.angles))[:, None] * halves + np.abs(np.sin(self.angles))[:, None] * halves[:, ::-1]
        return np.hstack([centres - reach, centres + reach])

    def label(self, number: int) -> str | None:
        return self.labels[number] if number < len(self.labels) else None

    def _arrays(self) -> dict[str, Array]:
        return {name: value for name in self.__slots__ if isinstance(value := getattr(self, name), np.ndarray)}


def move_to_frame(found: Detections, views: Views) -> None:
    """From the model's pixels to the frame's, with a view for each row of the batch, or one for all."""
    if not len(found):
        return
    way_back = views.way_back if len(views) == 1 else [each[found.rows] for each in views.way_back]
    scale, shift, low, high = way_back
    if found.angles is None:
        found.boxes = np.minimum(np.maximum(found.boxes * scale + shift, low), high)
    else:
        found.boxes, found.angles = _rotated(found.boxes, found.angles, found.boxes * scale + shift, scale)
    if found.mask_places is not None:
        found.mask_places = found.mask_places * scale + shift
    if found.keypoints is not None:
        found.keypoints = points = found.keypoints.copy()
        scale, shift, low, high = (each[:, None, :2] for each in way_back)
        points[..., :2] = np.minimum(np.maximum(points[..., :2] * scale + shift, low), high)


def _rotated(before: Array, angles: Array, after: Array, scale: Array) -> tuple[Array, Array]:
    """A turned box's sides do not run along the axes, so each is scaled by its own direction."""
    cos, sin, across, down = np.cos(angles), np.sin(angles), scale[:, 0], scale[:, 1]
    stretch = np.array([np.hypot(cos * across, sin * down), np.hypot(sin * across, cos * down)]).T
    centres, halves = (after[:, :2] + after[:, 2:]) / 2, (before[:, 2:] - before[:, :2]) * stretch / 2
    turned = np.arctan2(cos * sin * (down - across), cos * cos * across + sin * sin * down)
    return np.hstack([centres - halves, centres + halves]), angles + turned
