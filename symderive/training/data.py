"""Named data: what a solver, a metric or a check is given, once a table or arrays are bound to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from symderive.training.tables.table import Floats, Indices


@dataclass(frozen=True, eq=False)
class Data:
    """Every input and target by the model's name for it, with a leading example axis, as a kernel takes them."""

    arrays: Mapping[str, NDArray[Any]]  # a `OneHot` target or a `Token` input may be integer labels
    sizes: Mapping[str, int]  # every size that the data or the model's text fixes
    weights: Floats | None = None  # one for each row, above 0; the cost is Σ wᵢ lossᵢ / Σ wᵢ
    names: Sequence[str] = field(default=(), repr=False)  # the entries of the model's first input vector

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def take(self, rows: Indices | slice) -> "Data":
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        return replace(self, arrays=arrays, weights=None if self.weights is None else self.weights[rows])
