"""A kernel beside its model's own text, at the same values. The text is evaluated in 80 digits or more."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from random import Random
from typing import Any, NamedTuple

import numpy as np

from symderive.algebra.evaluation import Place
from symderive.algebra.numeric import MOST_DIGITS, Point, symmetrical
from symderive.algebra.precise import DIGITS, precision
from symderive.algebra.quantities import Quantity
from symderive.algebra.sampling import Sampler, changed, is_continuous
from symderive.algebra.trees import mentions
from symderive.codegen.carried.for_numpy import Array
from symderive.codegen.kernel import Gradients, Kernel
from symderive.errors import DataError
from symderive.syntax.model import Model

LARGEST = 1e300  # a true value that fits a float, with room for a sum of such
_MOST_ENTRIES = 2_000_000  # in one example
_PLAINLY = 1e-11  # an error so small that the slope on one side settles the matter
_STEADY = 1e-3  # how little a true value changes when it is found in more digits
_ROUNDING = 1e-15  # how far the data is moved to see what no code could resolve: a few units in the last place

Moves = Mapping[Quantity, Array]  # shaped like the gradients


class Reading(NamedTuple):
    """One number from the kernel, and the truth. At a kink the truth is any number from `exact` to `beyond`."""

    computed: float
    exact: float
    scale: float  # what an error is relative to, if the truth itself is smaller
    beyond: float | None = None

    @property
    def fits(self) -> bool:
        return all(abs(bound) < LARGEST for bound in self.bounds)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.exact, self.exact if self.beyond is None else self.beyond

    def agrees(self, tolerance: float) -> bool:
        return self.fits and self.beyond is None and self.error <= tolerance

    @property
    def error(self) -> float:
        low, high = sorted(self.bounds)
        gap = max(low - self.computed, self.computed - high, 0) / max(self.scale, abs(self.exact))
        return gap if math.isfinite(self.computed) else math.inf


def sampler_of(model: Model, seed: int, sizes: Mapping[str, int] | None = None, most: int = _MOST_ENTRIES) -> Sampler:
    """Points that a kernel can take. Its code has the value of each constant, and of each size that no array shows."""
    shown = {size for q in _arguments(model) for size in q.shape[: len(q.shape) - q.one_hot]}
    fixed = {name: n for name, n in model.sizes.items() if name in model.size_names and name not in shown}
    constants = {constant: constant.value or 0 for constant in model.having("const")}
    return Sampler(model.program, seed, {**fixed, **(sizes or {})}, constants, most)


def _arguments(model: Model) -> tuple[Quantity, ...]:
    return (*model.params, *model.inputs, *model.targets, *mentions(model.program.seed))


def as_array(point: Point, quantity: Quantity) -> Array:
    return np.array(point.array(quantity).floats).reshape([*map(point.size, quantity.shape)])


@dataclass(frozen=True, eq=False)
class Batch:
    """Examples that share their sizes and parameters."""

    kernel: Kernel
    rows: Sequence[Point]
    labels: bool = True  # whether one-hot arrays go to the kernel as integers, where other arrays tell the classes
    weights: Array | None = None

    @cached_property
    def arrays(self) -> dict[str, Any]:
        model, data = self.kernel.model, self.kernel.data
        told = {*model.sizes, *model.derived_sizes, *(s for q in _arguments(model) if not q.one_hot for s in q.shape)}
        arrays = {}
        for q in _arguments(model):
            array = np.stack([as_array(row, q) for row in self.rows]) if q in data else as_array(self.rows[0], q)
            arrays[q.name] = array.argmax(axis=-1) if q.one_hot and self.labels and q.shape[-1] in told else array
        return arrays

    @cached_property
    def computed(self) -> tuple[Array, Gradients]:
        """The cost or a layer's outputs, and the gradients."""
        with np.errstate(all="ignore"):
            try:
                return run(self.kernel, self.arrays, self.weights)
            except DataError:  # a singular matrix
                sources = self.kernel.model.sources
                return np.array(np.nan), {q.name: np.full(self.arrays[q.name].shape, np.nan) for q in sources}

    @property
    def is_finite(self) -> bool:
        output, gradients = self.computed
        return all(np.isfinite(array).all() for array in (output, *gradients.values()))

    @cached_property
    def shares(self) -> list[float]:
        """What each example counts for."""
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        return (weights if self.kernel.model.is_layer else weights / weights.sum()).tolist()

    def output(self) -> Reading:
        """The cost, or the entry of a layer's output that is furthest out."""
        model, computed = self.kernel.model, self.computed[0]
        exact = np.stack([as_array(row, model.output) for row in self.rows])
        if not model.is_layer:
            return Reading(float(computed), float(exact @ self.shares), max(1, float(abs(exact).max())))
        pairs = zip(np.broadcast_to(computed, exact.shape).ravel().tolist(), exact.ravel().tolist(), strict=True)
        readings = (Reading(*pair, max(1, float(abs(exact).max()))) for pair in pairs)
        return max(readings, key=lambda reading: (not reading.fits, reading.error))

    def along(self, moves: Moves, scale: float) -> Reading:
        """The slope in a direction. At a kink, the slopes on its two sides."""
        gradients = self.computed[1]
        computed = sum(float(np.sum(gradients[q.name] * move, where=move != 0)) for q, move in moves.items())
        aheads = self._slopes(moves, 1)
        if (reading := Reading(computed, self._total(aheads), scale)).agrees(_PLAINLY):
            return reading
        behinds = self._slopes(moves, -1)
        if any(row.central(*sides).is_nan() for row, *sides in zip(self.rows, behinds, aheads, strict=True)):
            return reading._replace(exact=self._total(behinds), beyond=reading.exact)
        return reading

    def _slopes(self, moves: Moves, way: int) -> list[Decimal]:
        """Each example's, just ahead or just behind."""
        slopes = []
        for number, row in enumerate(self.rows):
            own = {q: move[number] if q in self.kernel.data else move for q, move in moves.items()}
            with precision(row.digits):
                direction = {quantity: symmetrical(quantity, _entries(move)) for quantity, move in own.items()}
            slopes.append(row.sided(objective, direction, way))
        return slopes

    def _total(self, slopes: Sequence[Decimal]) -> float:
        return sum(share * float(slope) for share, slope in zip(self.shares, slopes, strict=True))

    def random(self, sources: Sequence[Quantity], floor: float) -> Moves:
        """A direction in which each of these gradients counts for about 1, or would if it were as large as `floor`."""
        moves, rng = {}, np.random.default_rng(0)
        for source in sources:
            gradient = self.computed[1][source.name]
            size = abs(gradient).max(initial=floor, where=np.isfinite(gradient))
            moves[source] = np.asarray((shares := rng.uniform(-0.5, 0.5, gradient.shape)) + np.sign(shares) / 2) / size
        return moves

    def unit(self, source: Quantity, place: Place) -> Moves:
        move = np.zeros(self.computed[1][source.name].shape)
        move[place] = 1
        return {source: move}

    def settled(self, read: Callable[[Batch], Reading], tolerance: float) -> Reading | None:
        """The reading, in as many digits as a doubtful one needs. None if there is no truth that a float could hold.

        Nor is there where the last bits of the data decide it, as they do for the sine of a large number.
        """
        if (reading := read(self)).agrees(tolerance):
            return reading
        digits = max(row.digits_needed for row in self.rows)
        if digits > MOST_DIGITS:  # a term may be lost in the text too, but not so as to make a finite value of none
            if math.isfinite(reading.computed):
                return None
            digits = DIGITS
        if digits > DIGITS and (reading := read(self._in_digits(digits))).agrees(tolerance):
            return reading
        # A slope that grows as the step shrinks is that of a jump or a cusp.
        before, reading = reading, read(self._in_digits(digits + DIGITS))
        pairs = zip(before.bounds, reading.bounds, strict=True)
        if not (reading.fits and all(math.isclose(*pair, rel_tol=_STEADY, abs_tol=_STEADY) for pair in pairs)):
            return None
        if reading.beyond is None and tolerance < reading.error < math.inf:
            nearby = read(self._at([_jostled(row, _arguments(self.kernel.model), digits) for row in self.rows]))
            if not abs(nearby.exact - reading.exact) < abs(reading.computed - reading.exact) / 10:
                return None
        return reading

    def _in_digits(self, digits: int) -> Batch:
        return self._at([row.in_digits(digits) for row in self.rows])

    def _at(self, rows: Sequence[Point]) -> Batch:
        """The same results from the kernel, beside the text at other points."""
        other = replace(self, rows=rows)
        vars(other).update(arrays=self.arrays, computed=self.computed)
        return other


def run(kernel: Kernel, arrays: Mapping[str, Any], weights: Array | None = None) -> tuple[Array, Gradients]:
    """The cost or a layer's outputs, and the gradients, by the calls that a user or a solver would make."""
    if kernel.model.is_layer:
        return kernel.forward(**{q.name: arrays[q.name] for q in kernel.arguments}), kernel.backward(**arrays)
    if weights is None:
        loss, gradients = kernel.loss_and_grad(**arrays)
    else:
        loss, gradients = kernel.total(weights / weights.sum(), **arrays)
    return np.asarray(loss), gradients


def objective(point: Point) -> Decimal:
    return point.value(point.program.objective)


def _entries(array: Array) -> dict[Place, Decimal]:
    return {place: Decimal(entry) for place, entry in np.ndenumerate(array) if entry}


def _jostled(point: Point, quantities: Sequence[Quantity], digits: int) -> Point:
    random = Random(0)
    moving = [quantity for quantity in quantities if is_continuous(quantity)]
    moved = changed(point, moving, lambda n, entry: entry * (1 + Decimal(random.uniform(-_ROUNDING, _ROUNDING))))
    return moved.in_digits(digits)
