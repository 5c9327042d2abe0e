"""The optimisers behind `solve`, and what they need to know about the data."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = slice | Array

EPSILON = float(np.finfo(float).eps)
# Sizes that are near the end of float64, and whose squares are.
TINIEST, TINY = 1e-300, 1e-200
