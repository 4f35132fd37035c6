"""Decoders on planted outputs, without a model or a daemon."""

import numpy as np

from edgeinfer.settings.model import DetectionSettings, ImageSettings
from edgeinfer.tensors import Interface, TensorSpec
from edgeinfer.vision.decoders.base import Detect
from edgeinfer.vision.decoders.choice import choose_detector
from edgeinfer.vision.hints import Hints
from edgeinfer.vision.resize import Views
from tests.support import models

SIZE = (96, 64)
CELLS = 12 * 8 + 6 * 4 + 3 * 2
PETS = ("cat", "dog")


def arrays(**outputs):
    """Lists become float32."""
    return {name: value if isinstance(value, np.ndarray) else np.float32(value) for name, value in outputs.items()}


def interface(outputs, *more_inputs, picture=(1, 3, 64, 96)):
    specs = tuple(TensorSpec(name, value.dtype.name, value.shape) for name, value in outputs.items())
    return Interface((TensorSpec("images", "float32", picture), *more_inputs), specs)


def detector(outputs, hints=None, inputs=(), **settings):
    return choose_detector(interface(outputs, *inputs), DetectionSettings(**settings), hints or Hints())


def view(frame, resize, at=(0, 0)):
    return Views.of(np.array([[*at, *frame]]), SIZE, ImageSettings(resize=resize))


def decode(outputs, hints=None, views=(), asked=None, inputs=(), **settings):
    """As a daemon does: it tries the decoder first."""
    chosen = detector(outputs, hints, inputs, **settings)
    chosen.check(outputs, SIZE)
    joined = Views(np.hstack([each.axes for each in views]), SIZE) if views else None
    return chosen(outputs, chosen.thresholds(asked or Detect()), joined)


def table(found):
    """Each box's class, score and corners."""
    return np.c_[found.classes, found.scores, found.boxes].astype(float).round(3).tolist()


def padded(rows, count=CELLS):
    """A batch of one, with zeros after the rows."""
    return np.pad(np.float32(rows), [(0, count - len(rows)), (0, 0)])[None]


def with_extras(task, *extras, metadata=None, **outputs):
    """One cat, at (24, 16) to (72, 48)."""
    boxes = padded([[48, 32, 48, 32, 0.9, 0, *extras]]).transpose(0, 2, 1)
    return models.constant(arrays(output0=boxes, **outputs), models.YOLO_METADATA | {"task": task} | (metadata or {}))
