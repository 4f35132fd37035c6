"""Made-up inputs for trial runs."""

import numpy as np

from edgeinfer.tensors import Array, Shape, is_float, numpy_type


def sample(dtype: str, shape: Shape) -> Array:
    """The same values each time. Integers are 1, which is safe as a divisor, a count and most indices."""
    if is_float(dtype):
        return np.asarray(np.random.default_rng(0).random(shape, np.float32)).astype(numpy_type(dtype))
    return np.full(shape, "1" if dtype == "string" else 1, numpy_type(dtype))
