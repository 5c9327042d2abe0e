"""The training objective as a function of one flat vector θ, in standard units."""

from collections.abc import Callable, Mapping
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from symderive.algebra.quantities import Quantity
from symderive.codegen.blocks import sum_blocks
from symderive.codegen.kernel import Kernel
from symderive.training.optimisers import Array, Rows
from symderive.training.optimisers.design import Design


class Point(NamedTuple):
    theta: Array
    value: float
    gradient: Array

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.value + self.gradient @ self.gradient))


Function: TypeAlias = Callable[[Array], Point]


class Objective:
    """Mean loss + (l2/2)·‖weights‖², from the derived kernel.

    The penalty is on the weights that X would have in these `units`, one for each column.
    """

    def __init__(
        self, kernel: Kernel, design: Design, y: Array, sizes: Mapping[str, int], l2: float, units: Array
    ) -> None:
        self.kernel, self.design, self.y, self.l2 = kernel, design, y, l2
        self.sizes = {**kernel.model.sizes, **sizes}
        self.places: dict[str, Array] = {}  # where in θ each entry of each parameter is
        self.size = 0
        for param in kernel.model.params:
            shape = self.shape(param)
            self.places[param.name] = self.size + np.arange(prod(shape)).reshape(shape)
            self.size += prod(shape)
        # For each input layer, the places of its weights (units × D) and of its bias (units).
        self.layers: list[tuple[Array, Array | None]] = []
        self.penalty = np.zeros(self.size)
        self.gain = np.ones(self.size)
        for name in kernel.structure.weights:
            self.penalty[self.places[name]] = l2
        for layer in kernel.structure.input_layers:
            weights = self.places[layer.weight.name]
            weights = weights.T if weights.ndim == 2 and layer.axis == 0 else np.atleast_2d(weights)
            self.layers.append((weights, self.places[layer.bias.name].ravel() if layer.bias else None))
            self.gain[weights] = design.gain
            self.penalty[weights] = (np.sqrt(l2) * design.gain * units) ** 2
        self._input, self._target = kernel.model.inputs[0].name, kernel.model.targets[0].name
        widest = max([prod(y.shape[1:]), *(len(weights) for weights, _ in self.layers)])
        self._row_bytes = 8 * (design.X.shape[1] + 4 * widest)

    @property
    def classifies(self) -> bool:
        domain = self.kernel.model.targets[0].domain
        return bool(domain and (domain.values or domain.sums_to_one))

    def shape(self, quantity: Quantity) -> tuple[int, ...]:
        return tuple(self.sizes[size] for size in quantity.shape)

    def __call__(self, theta: Array, batch: Rows | None = None) -> Point:
        """The objective on all rows, or on one batch of them."""
        fold = not self.design.small and self.design.foldable
        params = self.params(self.in_data_units(theta) if fold else theta)

        def part(rows: Rows) -> Array:
            x = np.asarray(self.design.X[rows], float) if fold else self.design.rows(rows)
            try:
                loss, grads = self.kernel.block(**params, **{self._input: x, self._target: self.y[rows]})
            except np.linalg.LinAlgError:  # a matrix with no inverse is one more place where the loss has no value
                return np.full(self.size + 1, np.nan)
            both = np.empty(self.size + 1)
            both[-1] = loss
            for name, places in self.places.items():
                both[places] = grads[name]
            return both * (len(x) / len(self.y)) if batch is None else both

        both = sum_blocks(part, len(self.y), self._row_bytes) if batch is None else part(batch)
        gradient = self._in_standard_units(both[:-1]) if fold else both[:-1]
        pull = self.penalty * theta
        return Point(theta, float(both[-1] + pull @ theta / 2), gradient + pull)

    def params(self, theta: Array) -> dict[str, Array]:
        return {name: np.asarray(theta[places]) for name, places in self.places.items()}

    def in_data_units(self, theta: Array) -> Array:
        """w·(x − c)g + b = (wg)·x + (b − wg·c)"""
        raw = theta * self.gain
        for weights, bias in self.layers if self.design.centred else ():
            raw[bias] -= raw[weights] @ self.design.centre
        return raw

    def _in_standard_units(self, gradient: Array) -> Array:
        """The transpose of `in_data_units`."""
        for weights, bias in self.layers if self.design.centred else ():
            gradient[weights] -= np.outer(gradient[bias], self.design.centre)
        return gradient * self.gain

    @property
    def score_bias(self) -> Array | None:
        """The places of the one parameter that has the score's shape and is not a weight, if there is one."""
        structure = self.kernel.structure
        inner = {layer.bias for layer in structure.input_layers if structure.hidden}
        biases = [
            self.places[param.name]
            for param in self.kernel.model.params
            if structure.score and param.shape == structure.score.shape
            if param.name not in structure.weights and param not in inner
        ]
        return biases[0] if len(biases) == 1 else None

    def balanced(self, params: Array) -> Array:
        """With the score's bias summing to 0, where the loss ignores a shift of all scores."""
        if self.kernel.structure.shift_invariant and (bias := self.score_bias) is not None:
            params[bias] -= params[bias].mean()
        return params
