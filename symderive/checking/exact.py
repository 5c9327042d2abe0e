"""A model's own text at one example, in as many digits as it takes: the reference that no rewrite has touched."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import mpmath
import numpy as np
from sympy import Add, Expr, erf, exp, log

from symderive.algebra.functions import Function, LogGamma, Polygamma, Where
from symderive.algebra.graph import Graph, downstream
from symderive.algebra.leaves import Entry
from symderive.algebra.quantities import Quantity, Shape
from symderive.algebra.subscripts import Index, axes
from symderive.algebra.sums import Operator, Sum
from symderive.checking.differences.problem import Vector
from symderive.checking.old_numeric import Number, Place, Point
from symderive.checking.points import Values, shape_of

Result = TypeVar("Result")

DIGITS = (80, 200, 480, 1200)
_SPARE_DIGITS = 50  # what must be left of 1 + e⁻ᶻ − 1
_STEP = 2.0**-43  # wider than float64's rounding, so a kink that the kernel may meet lies within it


class Undefined(ArithmeticError):
    """An expression has no real value here, or none that can be reached."""


class _TooFewDigits(Undefined):
    pass


def precisely(compute: Callable[[], Result]) -> Result:
    """Run `compute` with the fewest digits that leave room for its largest and smallest terms."""
    for digits in DIGITS:
        try:
            with mpmath.workdps(digits):
                return compute()
        except _TooFewDigits:
            continue
        except (ZeroDivisionError, ValueError, OverflowError):  # a singular matrix, or a pole
            break
    raise Undefined


class _RealPoint(Point):
    """Refuses values that are not real, and those beside which a term of ordinary size would be lost."""

    def value(self, expr: Expr, at: Mapping[Index, int]) -> Number:
        value = super().value(expr, at)
        if not isinstance(value, mpmath.mpf):
            raise Undefined
        size, room = mpmath.mag(value), mpmath.mp.prec - _SPARE_DIGITS * math.log2(10)
        if not size < math.inf:
            if isinstance(expr, log | Add):  # it may yet be multiplied by 0
                return value
            raise Undefined
        saturated = isinstance(expr, erf) and mpmath.mag(1 - abs(value)) < -room
        if size > room or (size < -room and isinstance(expr, exp)) or saturated:
            raise _TooFewDigits
        return value


class _RoundedPoint(Point):
    """Rounds every result to float64. A named function, such as a softplus, counts as one step."""

    def __init__(self, exact: Point) -> None:
        super().__init__(exact.graph, exact.size, exact.given)
        self.exact = exact

    def value(self, expr: Expr, at: Mapping[Index, int]) -> Number:
        whole = isinstance(expr, Function | Operator) and not isinstance(expr, Sum | Where | LogGamma | Polygamma)
        value = self.exact.value(expr, at) if whole else super().value(expr, at)
        if not (isinstance(value, mpmath.mpf) and math.isfinite(value)):
            raise Undefined
        return mpmath.mpf(float(value))


class Slopes(NamedTuple):
    """The loss and its first two derivatives along a direction. They mean nothing if it is not `smooth`."""

    value: float
    first: float
    second: float
    smooth: bool


@dataclass(frozen=True, eq=False)
class Example:
    """Sizes, and one example's values for the declared quantities. Methods raise `Undefined` outside the domain."""

    graph: Graph
    sizes: Mapping[str, int]
    values: Values
    _points: dict[int, Point] = field(default_factory=dict, init=False)

    def having(self, values: Values) -> Example:
        """The example with other values. A defined quantity among them is cut off from its definition."""
        graph = {quantity: expr for quantity, expr in self.graph.items() if quantity not in values}
        return replace(self, graph=graph, values={**self.values, **values})

    def array(self, expr: Expr, shape: Shape = ()) -> Vector:
        """All entries of an expression in the standard indices of `shape`, rounded to floats."""
        return precisely(lambda: self._entries(expr, shape)).astype(float)

    def of(self, quantity: Quantity) -> Vector:
        return self.array(Entry(quantity), quantity.shape)

    def in_float64(self, scalar: Quantity) -> float:
        """The best that float64 can do with the formulas as they stand; NaN if a step overflows."""
        try:
            return precisely(lambda: float(_RoundedPoint(self._point()).value(Entry(scalar), {})))
        except Undefined:
            return math.nan

    def slopes(self, loss: Quantity, direction: Values) -> Slopes:
        """Central differences of `loss`, as the quantities in `direction` move and all that uses them follows."""

        def measure() -> Slopes:
            here = self._point().value(Entry(loss), {})
            behind, ahead = (self._moved(direction, step).value(Entry(loss), {}) for step in (-_STEP, _STEP))
            first, gap = (ahead - behind) / (2 * _STEP), (ahead - 2 * here + behind) / _STEP
            return Slopes(float(here), float(first), float(gap / _STEP), abs(gap) <= 1e-9 * max(1, abs(first)))

        return precisely(measure)

    def _point(self) -> Point:
        if mpmath.mp.prec not in self._points:
            self._points[mpmath.mp.prec] = _RealPoint(self.graph, self.sizes.__getitem__, self._given)
        return self._points[mpmath.mp.prec]

    def _given(self, quantity: Quantity, place: Place) -> Number:
        if quantity.role == "const":  # 0.1 in a model's text is a tenth
            return mpmath.mpf(str(self.values.get(quantity, quantity.value)))
        return mpmath.mpf(_at(self.values[quantity], place))

    def _moved(self, direction: Values, step: float) -> Point:
        """Only what is computed from the moving quantities is evaluated again."""
        still, moving = self._point(), downstream(self.graph, direction) - set(direction)

        def given(quantity: Quantity, place: Place) -> Number:
            value = still.value(Entry(quantity, place), {}) if quantity in self.graph else self._given(quantity, place)
            return value + step * _at(direction[quantity], place) if quantity in direction else value

        return _RealPoint({q: self.graph[q] for q in moving}, self.sizes.__getitem__, given)

    def _entries(self, expr: Expr, shape: Shape) -> np.ndarray[Any, Any]:
        point, entries = self._point(), np.empty(shape_of(shape, self.sizes), object)
        for place in np.ndindex(entries.shape):
            at = {index: n for index, n in zip(axes(shape), place, strict=True) if isinstance(index, Index)}
            entries[place] = point.value(expr, at)
            if not mpmath.isfinite(entries[place]):
                raise Undefined
        return entries


def _at(array: Vector, place: Place) -> float:
    return float(array[place])
