"""Taking a stage's reply apart by its rows, one for each box that it saw, and putting such parts together.

A stage that is itself a pipeline has stages of its own, whose rows follow its detections.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgeinfer.errors import InvalidRequestError, quote
from edgeinfer.serving.answers import joined_answers
from edgeinfer.serving.request import Reply
from edgeinfer.tensors import Array
from edgeinfer.vision.tracking.track import Box


def take(reply: Reply, rows: Sequence[int]) -> Reply:
    """These rows, which must rise, numbered from zero. It shares no array with the reply."""
    numbers = {row: number for number, row in enumerate(rows)}
    part = Reply(rows=len(rows), outputs={name: stacked[list(rows)] for name, stacked in reply.outputs.items()})
    part.classes = [each._replace(row=numbers[each.row]) for each in reply.classes if each.row in numbers]
    places: dict[int, int] = {}
    if found := reply.detections:
        ours = np.isin(found.rows, rows).nonzero()[0]
        part.detections = found.take(ours)
        part.detections.rows = np.searchsorted(rows, part.detections.rows).astype(np.int32)
        places = {place: number for number, place in enumerate(ours.tolist())}
    part.stages = [
        stage._replace(
            boxes=[places[box] for box in stage.boxes if box in places],
            reply=take(stage.reply, [row for row, box in enumerate(stage.boxes) if box in places]),
        )
        for stage in reply.stages
    ]
    return part


def moved(part: Reply, old: Box, new: Box) -> Reply:
    """What was found inside the old box moves and grows with it."""
    if not (found := part.detections):
        return part
    before, after = np.reshape(old, (2, 2)), np.reshape(new, (2, 2))
    scale = (after[1] - after[0]) / np.maximum(before[1] - before[0], 1e-6)

    def place(points: Array) -> Array:
        return np.array((points.reshape(-1, 2) - before[0]) * scale + after[0], np.float32).reshape(points.shape)

    arrays: dict[str, Any] = {"boxes": place(found.boxes)}
    if found.mask_places is not None:
        arrays["mask_places"] = place(found.mask_places)
    if found.keypoints is not None:
        arrays["keypoints"] = np.dstack([place(found.keypoints[..., :2]), found.keypoints[..., 2]])
    stages = [stage._replace(reply=moved(stage.reply, old, new)) for stage in part.stages]
    return dataclasses.replace(part, detections=dataclasses.replace(found, **arrays), stages=stages)


def join(parts: Sequence[Reply], like: Reply) -> Reply:
    """One after the other, with the versions and the timing of `like`."""
    whole = Reply(like.timing, like.served_by, rows=sum(part.rows for part in parts))
    whole.classes, whole.detections = joined_answers(parts)
    boxes: list[list[int]] = [[] for _ in like.stages]
    found_before = 0
    for part in parts:
        if part.detections:
            for places, stage in zip(boxes, part.stages, strict=False):
                places += (box + found_before for box in stage.boxes)
            found_before += len(part.detections)
    whole.outputs = {name: _joined(name, parts) for name in {name: 0 for part in parts for name in part.outputs}}
    whole.stages = [
        stage._replace(boxes=boxes[number], reply=join([part.stages[number].reply for part in parts], stage.reply))
        for number, stage in enumerate(like.stages)
    ]
    return whole


def _joined(name: str, parts: Sequence[Reply]) -> Array:
    try:
        return np.concatenate([part.outputs[name] for part in parts if part.rows])
    except ValueError:
        raise InvalidRequestError(
            f"the shape of output {quote(name)} differs from frame to frame, so it cannot be kept; remove `every`"
        ) from None
