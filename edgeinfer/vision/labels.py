"""Class names, and the best-scoring classes of an output."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeinfer.errors import ModelError, quote
from edgeinfer.settings.model import Scores
from edgeinfer.tensors import DYNAMIC, Array, Interface, Shape
from edgeinfer.vision.decoders.classes import probabilities


class Class(NamedTuple):
    number: int
    label: str | None
    score: float
    row: int = 0
    probability: float | None = None


def by_number(names: object) -> tuple[str, ...]:
    """From a list, or a map of numbers in which a gap is called by its number. Raises ValueError with the cause."""
    if isinstance(names, dict):
        if not all(re.fullmatch("[0-9]{1,6}", str(number)) for number in names):
            raise ValueError("each label's number must be a whole number from 0 to 999999")
        named = {int(number): name for number, name in names.items()}
        names = [named.get(number, number) for number in range(max(named, default=-1) + 1)]
    if not (isinstance(names, list | tuple) and all(isinstance(name, str | int) for name in names)):
        raise ValueError("the labels must be plain text, in a list or in a map of numbers")
    # JSON writes a rare character in two halves. This joins them, and refuses a lone one.
    return tuple(with_plain_spaces(str(name)).encode("utf-16", "surrogatepass").decode("utf-16") for name in names)


def with_plain_spaces(text: str) -> str:
    return text.replace("\N{NO-BREAK SPACE}", " ")  # from a web page; no client would type one


def class_count(shape: Shape | None) -> int | None:
    """The classes in an output of shape [classes], [batch, classes] or [batch, classes, 1, 1]."""
    if not shape or shape[2:].count(1) < len(shape) - 2:
        return None
    count = shape[min(1, len(shape) - 1)]
    return count if count > 1 else None


def check_labels(labels: Sequence[str], name: str, interface: Interface) -> None:
    """Refuse labels that cannot be a plain classifier's. With other models there is no telling."""
    output, *others = interface.outputs
    count = class_count(output.shape)
    # Rows that vary although the inputs do not are detections, not a batch.
    fixed_inputs = all(DYNAMIC not in (spec.shape or ()) for spec in interface.inputs)
    if others or not count or (fixed_inputs and DYNAMIC in (output.shape or ())):
        return
    if count != len(labels):
        raise ModelError(
            f"{name}: it has {len(labels)} labels, but output {quote(output.name)} scores {count} classes; "
            "write one label a line, in the model's order"
        )


def top_classes(scores: Array, count: int, labels: Sequence[str], kind: Scores | None = None) -> list[Class]:
    """The best of each row of scores, with NaN last. Labels are used only if there is one for each class."""
    classes = class_count(scores.shape) or scores.size
    count, named = min(count, classes), len(labels) == classes
    table: Array = np.asarray(scores, np.float32 if scores.dtype == np.float32 else np.float64).reshape(-1, classes)
    shares = probabilities(table, kind) if kind else table
    best = table.argmax(axis=1)[:, None] if count == 1 else table.argpartition(-count, axis=1)[:, -count:]
    found = sorted(_entries(table, best))
    if any(math.isnan(negated) for _, negated, _ in found):  # NumPy takes it for the greatest
        has_nan = np.isnan(table).any(axis=1)
        best[has_nan] = np.argsort(-table[has_nan], kind="stable")[:, :count]
        found = sorted(_entries(table, best), key=lambda each: (each[0], math.isnan(each[1]), each[1:]))
    return [
        Class(number, labels[number] if named else None, -negated, row, shares.item(row, number) if kind else None)
        for row, negated, number in found
    ]


def _entries(table: Array, best: Array) -> list[tuple[int, float, int]]:
    """They sort by row, then the best first, and of equals the earlier."""
    return [(row, -table.item(row, number), number) for row, numbers in enumerate(best.tolist()) for number in numbers]
