"""Detections and segmentations, as a reply carries them. client/detections.py reads them back."""

from collections.abc import Iterator

import numpy as np

from edgeinfer.errors import printable
from edgeinfer.masks import runs
from edgeinfer.tensors import Array
from edgeinfer.vision.decoders.base import Detections
from edgeinfer.wire import inference_pb2 as pb


def write_detections(found: Detections, message: pb.Detections) -> None:
    """Detections has each array in the type that the message wants, and every supported machine is little-endian."""
    message.boxes = found.boxes.tobytes()
    message.scores = found.scores.tobytes()
    message.class_indices = found.classes.tobytes()
    message.rows = found.rows.tobytes()
    labels = message.labels
    for number, label in _labels(found).items():
        labels[number] = label
    if found.keypoints is not None:
        message.keypoints = found.keypoints.tobytes()
    if found.angles is not None:
        message.angles = found.angles.tobytes()
    if found.tracks is not None:
        message.tracks = found.tracks.tobytes()
    if found.masks is not None and found.mask_places is not None:
        message.mask_shapes = np.array([mask.shape for mask in found.masks], np.int32).tobytes()
        message.mask_places = found.mask_places.tobytes()
        message.mask_values = b"".join(mask.tobytes() for mask in found.masks)


def listed_detections(found: Detections) -> Iterator[pb.Detection]:
    """For a request that does not ask for arrays."""
    labels = _labels(found)
    columns = (found.classes.tolist(), found.scores.tolist(), found.rows.tolist(), found.boxes.tolist())
    tracks = [-1] * len(found) if found.tracks is None else found.tracks.tolist()
    angles = [None] * len(found) if found.angles is None else found.angles.tolist()
    for index, score, row, (left, top, right, bottom), track, angle in zip(*columns, tracks, angles, strict=True):
        message = pb.Detection(
            index=index, label=labels.get(index), score=score, row=row, left=left, top=top, right=right, bottom=bottom
        )
        if angle is not None:
            message.angle = angle
        if track >= 0:
            message.track = track
        yield message


def message_from_segmentation(segmentation: Array) -> pb.Segmentation:
    (height, width), (classes, counts) = segmentation.shape, runs(segmentation)
    return pb.Segmentation(width=width, height=height, classes=classes.tobytes(), counts=counts.astype("<u4").tobytes())


def _labels(found: Detections) -> dict[int, str]:
    return {number: printable(label) for number in set(found.classes.tolist()) if (label := found.label(number))}
