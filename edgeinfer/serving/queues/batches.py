"""Joining waiting requests into one run, and sharing out its outputs."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from edgeinfer.errors import InvalidRequestError, RequestError, quote
from edgeinfer.runtime.engine import MAX_GPU_IMAGES, GpuImages, Inputs, Run
from edgeinfer.serving.queues.worker_queue import Waiter
from edgeinfer.vision.decoders.base import Thresholds


class Work(NamedTuple):
    """What a request wants of an engine. With thresholds, the GPU decodes its boxes."""

    inputs: Inputs
    thresholds: Thresholds | None = None


def choose(leader: Work, waiting: list[Waiter], max_rows: int, sizes: Sequence[int]) -> list[Waiter]:
    """Those that can run with `leader`, in their order. With `sizes`, only as many as make a batch of one of those."""
    rows, form = _rows(leader.inputs), _form(leader)
    if any(isinstance(value, GpuImages) for value in leader.inputs.values()):
        max_rows = min(max_rows, MAX_GPU_IMAGES)
    chosen, count = [], 0
    for waiter in waiting:
        if not 0 < rows < max_rows:
            break
        if waiter.load and 0 < (more := _rows(waiter.load.inputs)) <= max_rows - rows and _form(waiter.load) == form:
            with contextlib.suppress(RequestError):
                waiter.request.check_alive()
                chosen.append(waiter)
                rows += more
                count = len(chosen) if not sizes or rows in sizes else count
    return chosen[:count]


def join(members: Sequence[Work]) -> Work:
    inputs = {name: _joined([member.inputs[name] for member in members]) for name in members[0].inputs}
    return Work(inputs, members[0].thresholds)


def split(run: Run, members: Sequence[Work]) -> list[Run] | None:
    """Each member's own rows, with the whole batch's times. None if the outputs do not have the batch's rows."""
    bounds = [0, *itertools.accumulate(_rows(member.inputs) for member in members)]
    if any(array.shape[:1] != (bounds[-1],) for array in run.outputs.values()):
        return None
    return [_part(run, first, end) for first, end in itertools.pairwise(bounds)]


def unpadded(run: Run, pictures: int, padding: int) -> Run:
    """With a row for each picture, and without the last rows, which were there only to fill the batch."""
    if (rows := pictures + padding) <= 1:
        return run
    if odd := [name for name, array in run.outputs.items() if array.shape[:1] != (rows,)]:
        raise InvalidRequestError(
            f"output {quote(odd[0])} has no row for each of the {rows} pictures that the model takes at once; "
            "export it with a batch of 1"
        )
    return _part(run, 0, pictures)


def _part(run: Run, first: int, end: int) -> Run:
    if (found := run.decoded) is not None:
        found = found.take((first <= found.rows) & (found.rows < end))
        found.rows -= first
    return run._replace(outputs={name: array[first:end] for name, array in run.outputs.items()}, decoded=found)


def _rows(inputs: Inputs) -> int:
    """0 if the inputs do not agree."""
    first, *others = {value.shape[0] for value in inputs.values()}
    return 0 if others else int(first)


def _form(work: Work) -> object:
    """What the members of a batch must have in common."""
    return work.thresholds, {name: (type(value), value.shape[1:]) for name, value in work.inputs.items()}


def _joined(values: list[Any]) -> Any:
    if not isinstance(values[0], GpuImages):
        return np.concatenate(values)
    shape = (sum(value.shape[0] for value in values), *values[0].shape[1:])
    return GpuImages(shape, [part for value in values for part in value.parts])
