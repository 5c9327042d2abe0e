"""Where to check a model: small sizes, and random values at which its loss is defined."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symderive.algebra.quantities import Quantity, Shape
from symderive.algebra.subscripts import EXAMPLES
from symderive.calculus.batch import with_examples
from symderive.checking.differences.problem import Vector
from symderive.codegen.arguments import check_domain, checked
from symderive.codegen.domains import sample
from symderive.codegen.kernel import Kernel
from symderive.errors import DataError, ModelError
from symderive.syntax.model import Model

Values = Mapping[Quantity, Vector]

MOST_ENTRIES = 2_000_000
MOST_ROWS = 1000
_MOST_CLASSES = 10_000
_ATTEMPTS = 300
_ORDINARY = 1e3  # a larger loss or slope is near a pole, where rounding blunts the check
# The intervals on which logarithms, roots and their like are real. None is the whole line.
_RANGES = (None, (0.1, 0.9), (1.2, 3.0), (0.02, 0.2), (4.0, 9.0), (-0.9, -0.1), (-0.1, 0.1), (20.0, 200.0))


def shape_of(shape: Shape, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(int(size) if size.isdigit() else sizes[size] for size in shape)


def count_entries(model: Model, sizes: Mapping[str, int]) -> int:
    """How many numbers one example takes, in all the model's quantities."""
    return sum(math.prod(shape_of(quantity.shape, sizes)) for quantity in model.quantities.values())


def small_sizes(model: Model, turn: int) -> dict[str, int]:
    """Sizes from 2 to 5 that differ from one another and from turn to turn, so that no two axes can be confused."""
    sizes = {name: 2 + (place + turn) % 4 for place, name in enumerate(model.size_names)}
    if count_entries(model, sizes) > MOST_ENTRIES:
        raise ModelError(f"the literal sizes make more than {MOST_ENTRIES:,} entries to check; use size names")
    return sizes


def draw(
    model: Model, sizes: Mapping[str, int], rows: tuple[int, ...], rng: np.random.Generator, attempt: int, scale: float
) -> dict[Quantity, Vector]:
    """Values for the declared quantities. Later attempts keep to intervals, first all alike and then mixed."""
    shared = _RANGES[min(attempt // 3, 3)]
    values = {}
    for quantity in (*model.params, *model.inputs, *model.targets):
        shape = (() if quantity.role == "param" else rows) + shape_of(quantity.shape, sizes)
        interval = shared if attempt < 12 else _RANGES[min(rng.integers(len(_RANGES), size=2))]
        if quantity.domain and (quantity.domain.values or quantity.domain.sums_to_one):
            interval = None
        if quantity.domain and quantity.domain.nonnegative and interval and interval[0] < 0:
            interval = None
        if interval:
            values[quantity] = rng.uniform(*interval, shape)
        else:
            # A long sum of random terms grows as the root of its length.
            spread = scale / math.sqrt(max(1, max(shape, default=1) / 5)) if quantity.role == "param" else 1
            values[quantity] = np.asarray(spread * sample(quantity.domain, shape, rng))
    return values


@dataclass(frozen=True, eq=False)
class Batch:
    """Parameters and rows of data, with the kernel as a black box over the parameters."""

    kernel: Kernel
    sizes: Mapping[str, int]
    values: Values
    labels: bool = False
    """Give one-hot targets to the kernel as integer labels, as training does."""

    @cached_property
    def params(self) -> dict[str, Vector]:
        return {quantity.name: self.values[quantity] for quantity in self.kernel.model.params}

    @cached_property
    def data(self) -> dict[str, Any]:
        def encoded(quantity: Quantity) -> Any:
            return self.values[quantity].argmax(axis=-1) if self.labels and quantity.one_hot else self.values[quantity]

        return {quantity.name: encoded(quantity) for quantity in self.values if quantity.role != "param"}

    @property
    def rows(self) -> int:
        return min(map(len, self.data.values()), default=1)

    def loss(self, /, **params: Vector) -> float:
        return float(self.kernel.block(**params, **self.data)[0])

    def grad(self, /, **params: Vector) -> dict[str, Vector]:
        return self.kernel.block(**params, **self.data)[1]

    def row(self, place: int | slice) -> dict[Quantity, Vector]:
        """The parameters, with the data of one example or of a slice of them."""
        return {q: np.asarray(array if q.role == "param" else array[place]) for q, array in self.values.items()}

    def first(self, rows: int) -> Batch:
        return replace(self, values=self.row(slice(rows)))


def random_batches(
    kernel: Kernel, sizes: Mapping[str, int], rng: np.random.Generator, scale: float, data: Values | None = None
) -> Iterator[Batch]:
    """Batches with a finite loss, on `data` if it is given. Flat and steep ones come only when others are scarce."""
    model, spare = kernel.model, list[Batch]()
    # The kernel reads a size that no array has from its own text.
    held = {size for q in (*model.params, *model.inputs, *model.targets) for size in q.shape}
    sizes = {name: length if name in held else model.sizes[name] for name, length in sizes.items()}
    for attempt in range(_ATTEMPTS):
        values = draw(model, sizes, (6 if attempt < _ATTEMPTS / 2 else 1,), rng, attempt, scale)
        batch = Batch(kernel, sizes, {**_scaled_to(data, kernel, values), **data} if data else values)
        try:
            loss, slopes = batch.loss(**batch.params), batch.grad(**batch.params).values()
        except np.linalg.LinAlgError:
            continue
        steepest = max(float(np.max(abs(slope))) for slope in slopes)
        if math.isfinite(loss) and (data or not (abs(loss) > _ORDINARY or steepest > _ORDINARY or steepest == 0)):
            yield batch
        elif math.isfinite(loss) and len(spare := [*spare, batch]) > 10:
            break
    yield from sorted(spare, key=lambda batch: abs(batch.loss(**batch.params)))


def _scaled_to(data: Values, kernel: Kernel, values: Values) -> Values:
    """Weights in the units of the columns, so that scores are of ordinary size."""
    reach = {q: abs(data[q]).max(axis=0) for q in kernel.model.inputs}
    scaled = dict(values)
    for layer in kernel.structure.input_layers:
        (columns,) = reach.values()
        turned = np.moveaxis(values[layer.weight], layer.axis, -1) / np.where(columns > 0, columns, 1)
        scaled[layer.weight] = np.moveaxis(turned, -1, layer.axis)
    if not kernel.structure.input_layers:
        largest = max([1.0, *(float(columns.max()) for columns in reach.values())])
        scaled |= {q: values[q] / largest for q in kernel.model.params if q.name in kernel.structure.weights}
    return scaled


def table_rows(
    kernel: Kernel, data: Mapping[str, ArrayLike], rng: np.random.Generator
) -> tuple[Values, dict[str, int]]:
    """The rows to check on, and the sizes that they fix. A long table gives a sample and each column's extremes."""
    model, declared = kernel.model, (*kernel.model.inputs, *kernel.model.targets)
    if not declared or (extra := data.keys() & {param.name for param in model.params}):
        raise DataError(
            f"data holds inputs and targets, but {min(extra)} is a parameter" if declared else "the model takes no data"
        )
    data = {**data, **{q.name: _one_hot(q, model, data[q.name]) for q in model.targets if q.name in data}}
    arrays, sizes = checked(model, [*map(with_examples, declared)], data)
    count = sizes[EXAMPLES]
    chosen = set(rng.permutation(count)[:MOST_ROWS].tolist())
    for quantity in declared:
        columns = arrays[quantity.name].reshape(count, -1)
        if quantity.domain:
            check_domain(with_examples(quantity), arrays[quantity.name], 0, sizes)
        elif not (finite := np.isfinite(columns).all(axis=1)).all():
            raise DataError(f"{quantity.name} is not finite in row {finite.argmin()}")
        chosen |= {*columns.argmin(axis=0).tolist(), *columns.argmax(axis=0).tolist()}
    rows = {q: arrays[q.name][sorted(chosen)].astype(float) for q in declared}
    # The derived formulas use that a distribution sums to 1, which a table holds only to its last decimal.
    rows |= {q: v / v.sum(axis=-1, keepdims=True) for q, v in rows.items() if q.domain and q.domain.sums_to_one}
    return rows, {name: length for name, length in sizes.items() if name in model.size_names}


def _one_hot(target: Quantity, model: Model, given: ArrayLike) -> ArrayLike:
    """Integer labels as one-hot rows. Where the model does not fix how many classes there are, the labels do."""
    labels = np.asarray(given)
    if not target.one_hot or labels.ndim != len(target.shape) or labels.dtype.kind not in "iuf" or not labels.size:
        return given
    classes = model.sizes.get(target.shape[-1]) or int(np.clip(np.nan_to_num(labels.max()) + 1, 2, _MOST_CLASSES))
    check_domain(with_examples(target), labels, 0, {target.shape[-1]: classes})
    return labels[..., None] == np.arange(classes)
