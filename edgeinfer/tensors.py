"""Element types and shapes, as every other part speaks of them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from edgeinfer.errors import InvalidRequestError

Array = npt.NDArray[Any]
Bytes = bytes | memoryview
Shape = tuple[int, ...]

DYNAMIC = -1

# Types go by NumPy's names. The numbers are ONNX's, and also those of our wire format.
_NUMPY_TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "string": 8,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
}
EXTENDED_TYPES = {  # NumPy gets these from ml_dtypes
    "bfloat16": 16,
    "float8_e4m3fn": 17,
    "float8_e4m3fnuz": 18,
    "float8_e5m2": 19,
    "float8_e5m2fnuz": 20,
    "uint4": 21,
    "int4": 22,
    "float4_e2m1fn": 23,
    "float8_e8m0fnu": 24,
}
TYPE_NUMBERS = _NUMPY_TYPES | EXTENDED_TYPES
TYPE_NAMES = {number: name for name, number in TYPE_NUMBERS.items()}
FOUR_BIT_TYPES = frozenset({"uint4", "int4", "float4_e2m1fn"})


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name in EXTENDED_TYPES:
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)
    return np.dtype(object if name == "string" else name)


@functools.lru_cache(maxsize=64)
def type_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "OSUT" else dtype.name


def is_float(name: str) -> bool:
    return "float" in name


def format_shape(shape: Sequence[int] | None) -> str:
    if shape is None:
        return "[...]"
    return "[" + ", ".join("?" if size == DYNAMIC else str(size) for size in shape) + "]"


@dataclass(frozen=True)
class ShapeRange:
    """The shapes that a dynamic input may take, and the one that its engine is tuned for."""

    min: Shape
    opt: Shape
    max: Shape

    @classmethod
    def fixed(cls, shape: Shape) -> "ShapeRange":
        return cls(shape, shape, shape)

    def __contains__(self, shape: Shape) -> bool:
        return len(shape) == len(self.min) and all(
            low <= size <= high for low, size, high in zip(self.min, shape, self.max, strict=True)
        )

    def __str__(self) -> str:
        return f"{list(self.min)} to {list(self.max)}"


@dataclass(frozen=True)
class TensorSpec:
    """One input or output. In `shape`, -1 is a dynamic dimension; None means that even the rank is open."""

    name: str
    dtype: str
    shape: Shape | None
    range: ShapeRange | None = None

    def fits(self, shape: Shape) -> bool:
        """Whether `shape` has the right rank and the right fixed dimensions."""
        if self.shape is None or shape == self.shape:
            return True
        return len(shape) == len(self.shape) and all(
            wanted in (DYNAMIC, size) for wanted, size in zip(self.shape, shape, strict=True)
        )

    def check(self, array: Array) -> None:
        """Raise InvalidRequestError unless this input takes `array`. Errors read on from the input's name."""
        if (dtype := type_name(array.dtype)) != self.dtype:
            raise InvalidRequestError(f"is {dtype}, but the model takes {self.dtype}; cast it before sending")
        if not self.fits(array.shape):
            raise InvalidRequestError(f"has shape {list(array.shape)}, but the model takes {format_shape(self.shape)}")
        if self.range and array.shape not in self.range:
            raise InvalidRequestError(
                f"has shape {list(array.shape)}, outside the allowed range {self.range}; "
                "send a shape in that range, or widen `max_batch_size` or `shapes` in the model's settings"
            )


@dataclass(frozen=True)
class Interface:
    """What a model takes and gives."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
