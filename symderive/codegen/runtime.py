"""What generated code calls besides NumPy. An exported module carries a copy of each function that it uses."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def floats(*values: ArrayLike) -> list[Array]:
    """The values as arrays of one floating-point type."""
    arrays = [np.asarray(value) for value in values]
    dtype = np.result_type(*([a.dtype for a in arrays if a.dtype.kind in "fc"] or [np.dtype(float)]), np.float32)
    return [a.astype(dtype, copy=False) for a in arrays]


def one_hot(labels: Array, classes: int, ndim: int) -> Array:
    """Labels from 0 to `classes` - 1 as one-hot rows. An array that has `ndim` axes already is left as it is."""
    if labels.ndim == ndim:
        return labels
    hits = np.equal.outer(np.arange(classes, dtype=labels.dtype), np.ascontiguousarray(labels.T))
    if np.count_nonzero(hits) != labels.size:
        raise ValueError(f"labels must be whole numbers from 0 to {classes - 1}")
    return hits.astype(labels.dtype).T
