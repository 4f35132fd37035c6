"""How far one engine's outputs are from another's."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from edgeinfer.errors import ModelError, RequestError, quote
from edgeinfer.runtime.engine import Engine
from edgeinfer.tensors import Array, is_float, type_name

TOLERANCES = {"fp16": 0.02, "int8": 0.25}


class Gap(NamedTuple):
    distance: float
    output: str

    def __str__(self) -> str:
        if self.distance == math.inf:
            return f"output {quote(self.output)} overflows, or has another shape than in FP32"
        return f"output {quote(self.output)} is {self.distance:.2%} off FP32's"


def engines(candidate: Engine, reference: Engine, cases: Iterable[Mapping[str, Array]]) -> Gap:
    """The furthest output over all cases."""
    gaps = []
    for inputs in cases:
        try:
            actual, expected = candidate.run(inputs).outputs, reference.run(inputs).outputs
        except RequestError as error:
            raise ModelError(f"it cannot be compared with FP32: {error}") from error
        gaps += [Gap(distance(actual[name], expected[name]), name) for name in expected]
    return max(gaps)


def distance(actual: Array, expected: Array) -> float:
    """For floats, relative in the Euclidean norm; for other types, the share of values that differ."""
    if actual.shape != expected.shape:
        return math.inf
    if not is_float(type_name(expected.dtype)):
        return float(np.mean(actual != expected)) if expected.size else 0.0
    finite = np.isfinite(expected := expected.astype(np.float64))
    error = np.linalg.norm(actual.astype(np.float64)[finite] - expected[finite])
    return float(error / max(float(np.linalg.norm(expected[finite])), 1e-12)) if np.isfinite(error) else math.inf
