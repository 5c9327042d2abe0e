"""A program at one point, in 80 digits or more. A derivative that has no line is found by differences alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import product
from typing import Any

from sympy import Expr

from symderive.algebra.evaluation import Array, At, Place, compiled
from symderive.algebra.functions import Comparison
from symderive.algebra.graph import directly, downstream
from symderive.algebra.leaves import Entry, free
from symderive.algebra.precise import DIGITS, NAN, ONE, ZERO, added, precision
from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity, Shape
from symderive.algebra.subscripts import Index, axes
from symderive.algebra.trees import mentions
from symderive.errors import ModelError

MOST_DIGITS = 1000  # enough to see e⁻⁸⁰⁰ beside 1, with digits to spare for differences
MOST_ENTRIES = 200_000  # in one array; about a second's work

Direction = Mapping[Quantity, Mapping[Place, Decimal]]
Measure = Callable[["Point"], Decimal]


class TooLarge(ModelError):
    """An array has too many entries to be computed one by one."""


class Point:
    """Sizes, and values for whatever has no line, from which all else follows as it is asked for.

    What has no real value is NaN. So is a derivative at a kink.
    """

    def __init__(
        self, program: Program, sizes: Mapping[str, int], given: Callable[[Quantity], Array], digits: int = DIGITS
    ) -> None:
        self.program, self.sizes, self.given, self.digits = program, sizes, given, digits
        self.arrays: dict[str, Array] = {}
        self.known: dict[tuple[object, Place], Any] = {}
        self.gaps: dict[Comparison, dict[Place, Decimal]] = {}  # left − right, wherever a comparison was made
        self.ties: set[Expr] = set()  # the parts that were met exactly at a kink, or at the edge of their domain
        self.spread = 0  # the largest power of ten that was met, up or down
        # A point made from another reads from it whatever has not changed.
        self._parent: Point | None = None
        self._changed: Collection[Quantity] = ()
        self._pushes: Direction = {}
        self._anchor: Point | None = None
        self._following: dict[frozenset[Quantity], set[Quantity]] = {}
        self._nearby: dict[object, Point] = {}

    @classmethod
    def of(cls, program: Program, sizes: Mapping[str, int], values: Mapping[Quantity, Any]) -> Point:
        """The point with these numbers, or nested sequences of them. A `Const` that is not given has its own value."""

        def given(quantity: Quantity) -> Array:
            if quantity not in values and quantity.value is not None:
                return Array({(): Decimal(repr(quantity.value))})
            return Array(_flattened(values[quantity], len(quantity.shape)))

        return cls(program, sizes, given)

    @property
    def anchor(self) -> Point:
        """The point about which differences are taken, at which `stop_gradient` holds its argument."""
        return self._anchor or self

    @property
    def entries(self) -> int:
        """How many have been computed, which is a measure of what this point costs."""
        return sum(map(len, self.arrays.values()))

    def size(self, name: str) -> int:
        return int(name) if name.isdigit() else self.sizes[name]

    def places(self, shape: Iterable[str]) -> list[Place]:
        lengths = [*map(self.size, shape)]
        if math.prod(lengths) > MOST_ENTRIES:
            raise TooLarge(f"an array of over {MOST_ENTRIES:,} entries is too large to check; use size names")
        return [*product(*map(range, lengths))]

    def indices(self, *exprs: Expr) -> list[At]:
        """Every way to give values to the free indices of these expressions."""
        order = sorted(frozenset().union(*map(free, exprs)))
        return [dict(zip(order, place, strict=True)) for place in self.places(index.size for index in order)]

    def value(self, expr: Expr, at: At | None = None) -> Decimal:
        with precision(self.digits):
            return compiled(expr)(self, at or {})

    def floats(self, expr: Expr, shape: Shape = ()) -> Any:
        """All entries of an expression in the standard indices of `shape`, as nested lists of floats."""

        def nested(place: Place) -> Any:
            if len(place) == len(shape):
                return float(self.value(expr, standard(shape, place)))
            return [nested((*place, n)) for n in range(self.size(shape[len(place)]))]

        return nested(())

    def array(self, quantity: Quantity) -> Array:
        if quantity.key not in self.arrays:
            with precision(self.digits):
                self._compute(quantity)
        return self.arrays[quantity.key]

    def is_given(self, quantity: Quantity) -> bool:
        """Whether a quantity is data. A layer's `d_out` is; other derivatives follow from the data."""
        if quantity in self.program or quantity.derivative is None:
            return quantity not in self.program
        return quantity in mentions(self.program.seed) or not (quantity.derivative.of or self.program.output)

    def having(self, arrays: Mapping[Quantity, Array], digits: int = DIGITS) -> Point:
        """The point with other values for some of the given quantities."""
        given = self.given
        point = Point(self.program, self.sizes, lambda q: arrays[q] if q in arrays else given(q), digits)
        point._following = self._following
        return point

    def in_digits(self, digits: int) -> Point:
        if digits != self.digits and digits not in self._nearby:
            self._nearby[digits] = self.having({}, digits)
        return self._nearby.get(digits, self)

    @property
    def digits_needed(self) -> int:
        """Enough for the smallest and the largest numbers so far to be seen beside each other, in a difference too."""
        return DIGITS * (1 + round(1.5 * self.spread / DIGITS + 0.25))

    def under(self, program: Program, changed: Collection[Quantity]) -> Point:
        """The same values in a program in which only these quantities can differ."""
        point = Point(program, self.sizes, self.given, self.digits)
        point._parent, point._changed, point.spread = self, changed, self.spread
        point.gaps, point.ties = self.gaps, self.ties
        return point

    def moved(self, direction: Direction, step: Decimal = ONE, *, direct: bool = False) -> Point:
        """With step × direction added to some quantities, defined ones too. Unless `direct`, all else follows."""
        point = Point(self.program, self.sizes, self.given, self.digits)
        point._parent, point._anchor, point._following = self, self.anchor, self._following
        with precision(self.digits):
            pushes = {q: {place: step * n for place, n in array.items()} for q, array in direction.items()}
            if direct:
                point.arrays = {q.key: _pushed(self.array(q), pushes[q]) for q in direction}
            else:
                point._changed, point._pushes = self.following(direction), _merged(self._pushes, pushes)
        return point

    def following(self, quantities: Iterable[Quantity]) -> set[Quantity]:
        """These quantities, and all that can move when they do."""
        if (key := frozenset(quantities)) not in self._following:
            derivatives = (quantity for quantity in self.program.inputs if not self.is_given(quantity))
            self._following[key] = downstream(self.program, [*key, *derivatives])
        return self._following[key]

    @cached_property
    def step(self) -> Decimal:
        """A central difference then keeps half of the digits, and a second difference too."""
        return Decimal(f"1e-{self.digits // 4}")

    def slopes(self, measure: Measure, direction: Direction) -> tuple[Decimal, Decimal]:
        """The slopes of what is measured, just behind this point and just ahead of it."""
        with precision(self.digits):
            return self._slopes(measure, *(self.moved(direction, way * self.step) for way in (-1, 1)))

    def slope(self, measure: Measure, direction: Direction) -> Decimal:
        with precision(self.digits):
            return self._central(*self.slopes(measure, direction))

    def partial(self, body: Expr, at: At, by: Quantity, place: Place, direct: bool) -> Decimal:
        """∂body/∂by[place], as `Partial` means it."""
        code = compiled(directly(body, by, self.program) if direct else body)
        return self._derivative(lambda point: code(point, at), [(by, place)], direct)

    def _derivative(self, measure: Measure, by: Sequence[tuple[Quantity, Place]], direct: bool = False) -> Decimal:
        if not by:
            return measure(self)
        quantity, place = by[0]
        if not all(0 <= n < self.size(size) for n, size in zip(place, quantity.shape, strict=True)):
            return ZERO
        direction = {quantity: symmetrical(quantity, {place: ONE})}
        for way in (-1, 1):
            if (key := (quantity.key, place, direct, way)) not in self._nearby:
                self._nearby[key] = self.moved(direction, way * self.step, direct=direct)
        behind, ahead = (self._nearby[quantity.key, place, direct, way] for way in (-1, 1))
        return self._central(*self._slopes(lambda point: point._derivative(measure, by[1:]), behind, ahead))

    def _slopes(self, measure: Measure, behind: Point, ahead: Point) -> tuple[Decimal, Decimal]:
        before, here, after = measure(behind), measure(self), measure(ahead)
        if before == here == after:  # a mask of −∞ too
            return ZERO, ZERO
        return added((here, -before)) / self.step, added((after, -here)) / self.step

    def _central(self, behind: Decimal, ahead: Decimal) -> Decimal:
        """Where all is smooth the two differ by about a step, and at a kink by far more than its root."""
        middle = added((behind, ahead)) / 2
        return middle if middle.is_finite() and abs(ahead - behind) <= self.step.sqrt() * max(ONE, abs(middle)) else NAN

    def _is_own(self, quantity: Quantity) -> bool:
        """Whether this point computes the quantity, and does not read it from its parent."""
        if self._parent is None or quantity in self._changed:
            return True
        return bool(self._changed) and quantity not in self.program and not self.is_given(quantity)

    def _compute(self, wanted: Quantity) -> None:
        """Lines are filled in from the first that is needed, so that a long program takes no deep recursion."""
        pending = [wanted]
        while pending:
            quantity = pending[-1]
            if quantity.key in self.arrays:
                pending.pop()
            elif self._parent and not self._is_own(quantity):
                self.arrays[quantity.key] = self._parent.array(quantity)
                self.spread = max(self.spread, self._parent.spread)
            elif quantity not in self.program:
                array = self.given(quantity) if self.is_given(quantity) else _Differences(self, quantity)
                self.spread = max([self.spread, *(abs(entry.adjusted()) for entry in array.values() if entry)])
                self.arrays[quantity.key] = (
                    _pushed(array, self._pushes[quantity]) if quantity in self._pushes else array
                )
            else:
                lines, backward = self.program.loops.get(quantity) or ((quantity,), False)
                needed = {used for line in lines for used in mentions(self.program[line])} - set(lines)
                if missing := [used for used in needed if used.key not in self.arrays]:
                    pending += missing
                else:
                    self._fill(lines, backward)

    def _fill(self, lines: Sequence[Quantity], backward: bool) -> None:
        work = [(line, place) for line in lines for place in self.places(line.shape)]
        if len(lines) > 1 or backward:
            work.sort(key=lambda pair: -pair[1][0] if backward else pair[1][0])
        parts = {}
        for line in lines:
            self.arrays[line.key] = Array()
            parts[line.key] = compiled(self.program[line]), axes(line.shape), self._pushes.get(line, {})
        for line, place in work:
            code, own, pushes = parts[line.key]
            entry = code(self, dict(zip(own, place, strict=True)))  # type: ignore[arg-type]
            self.arrays[line.key][place] = entry + pushes[place] if place in pushes else entry


class _Differences(Array):
    """A derivative, each entry of which is measured when it is first read."""

    def __init__(self, point: Point, quantity: Quantity) -> None:
        self.point, self.quantity = point, quantity

    def __missing__(self, place: Place) -> Decimal:
        point, derivative = self.point, self.quantity.derivative
        assert derivative is not None
        rest = iter(place)
        own = tuple(next(rest) for _ in derivative.of.shape) if derivative.of else ()
        by = [(quantity, tuple(next(rest) for _ in quantity.shape)) for quantity in derivative.by]
        code = compiled(Entry(derivative.of, own) if derivative.of else point.program.objective)
        with precision(point.digits):
            self[place] = point._derivative(lambda moved: code(moved, {}), by)
        return self[place]


def standard(shape: Shape, place: Place) -> At:
    """The values of a shape's standard indices at a place."""
    return {index: n for index, n in zip(axes(shape), place, strict=True) if isinstance(index, Index)}


def symmetrical(quantity: Quantity, move: Mapping[Place, Decimal]) -> Mapping[Place, Decimal]:
    """The nearest move that keeps a symmetric quantity symmetric."""
    if not (quantity.domain and (quantity.domain.symmetric or quantity.domain.positive_definite)):
        return move
    mirrored = {(*place[:-2], place[-1], place[-2]): n for place, n in move.items()}
    return {place: (move.get(place, ZERO) + mirrored.get(place, ZERO)) / 2 for place in {**move, **mirrored}}


def _pushed(array: Mapping[Place, Decimal], push: Mapping[Place, Decimal]) -> Array:
    return Array({**array, **{place: array.get(place, ZERO) + n for place, n in push.items()}})


def _merged(first: Direction, second: Direction) -> Direction:
    return {**first, **{quantity: _pushed(first.get(quantity, {}), push) for quantity, push in second.items()}}


def _flattened(nested: Any, rank: int, place: Place = ()) -> Iterator[tuple[Place, Decimal]]:
    if len(place) == rank:
        yield place, Decimal(float(nested))
    else:
        for n, part in enumerate(nested):
            yield from _flattened(part, rank, (*place, n))
