"""Hunting for values at which a claimed gradient differs from the true one.

Small round numbers come first, so that a counterexample can be followed by hand. Then come other sizes and scales,
and points on both sides of every threshold in either formula.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray
from sympy import Expr

from symderive.algebra.functions import Abs, Comparison, Piecewise
from symderive.algebra.graph import Graph, upstream
from symderive.algebra.leaves import free, rename
from symderive.algebra.quantities import Quantity
from symderive.algebra.sums import Operator
from symderive.algebra.trees import constant_value, mentions, parts
from symderive.checking.differences.problem import Vector
from symderive.checking.exact import Example, Undefined
from symderive.checking.points import Values, count_entries, draw, small_sizes
from symderive.errors import DerivationError
from symderive.syntax.model import Model

_SCALES = (1, 1, 1, 2, 1, 0.05, 1, 8)
_ORDINARY_TRIALS = 24
_BUDGET = 12_000  # entries, over all the ordinary trials
_MOST_THRESHOLDS = 12


def differ(first: Vector, second: Vector) -> NDArray[np.bool_]:
    """Entry by entry. A constant that is typed to 13 digits counts as exact."""
    return np.asarray(~(abs(first - second) <= 1e-12 * np.maximum(abs(first), abs(second)) + 1e-28))


@dataclass(frozen=True, eq=False)
class Trial:
    """Both gradients at a point where the loss is smooth."""

    example: Example
    claimed: Vector
    true: Vector

    @property
    def fails(self) -> bool:
        return self.claimed.shape != self.true.shape or bool(differ(self.claimed, self.true).any())


@dataclass(eq=False)
class Hunt:
    """`graph` has the model's definitions and the derived gradients; `claimed` is an entry of an array of `shape`."""

    model: Model
    graph: Graph
    quantity: Quantity
    claimed: Expr
    shape: tuple[str, ...]
    rng: np.random.Generator
    undefined: int = field(default=0, init=False)
    """At how many points the gradient had a value and the claim had none."""
    uncrossed: list[Expr] = field(default_factory=list, init=False)
    """The claim's comparisons of which only one side was reached."""

    def ordinary(self, fixed: Mapping[str, int] | None = None, constants: Values | None = None) -> Iterator[Trial]:
        """Trials at random points, the smallest and roundest first."""
        spent, attempt, found = 0, 0, 0
        for turn in range(400):
            sizes = small_sizes(self.model, turn) if found > 2 else dict.fromkeys(self.model.size_names, 2)
            sizes |= fixed or {}
            values = self._values(sizes, attempt, _SCALES[found % len(_SCALES)], rounded=turn < 40 and found < 12)
            example = Example(self.graph, sizes, {**values, **(constants or {})})
            if trial := self._trial(example, strict=not constants):
                found, spent = found + 1, spent + count_entries(self.model, sizes)
                yield trial
            elif not found and turn > 5:
                attempt += 1
            if found == _ORDINARY_TRIALS or (spent > _BUDGET and found > 1) or (constants and turn > 20):
                return

    def at_thresholds(self, trials: list[Trial]) -> Iterator[Trial]:
        """Trials on both sides of each comparison, from a whole step away to a hair's breadth."""
        own, starts = thresholds(self.claimed), self._starts(trials)
        used = upstream(self.graph, self.quantity.adjoint, *mentions(self.claimed))
        others = [gap for quantity in self.graph if quantity in used for gap in thresholds(self.graph[quantity])]
        for gap in islice(dict.fromkeys([*own, *others]), _MOST_THRESHOLDS):
            if constant_value(gap) is not None:
                continue
            first = rename(gap, dict.fromkeys(free(gap), 1))
            crossed = False
            for examples in filter(None, (self._around_root(first, start) for start in starts)):
                found = [*filter(None, map(self._trial, examples))]
                crossed |= len({_sign(first, trial.example) for trial in found} - {None}) > 1
                yield from found
            if gap in own and not crossed and len({_sign(first, trial.example) for trial in trials} - {None}) < 2:
                self.uncrossed.append(gap)

    def _starts(self, trials: list[Trial]) -> list[Example]:
        """Two examples for each label, since a wrong branch may show for only one of them."""
        by_label = defaultdict(list)
        for example in (trial.example for trial in trials):
            by_label[tuple(example.values[y].flat[0] > 0 for y in self.model.targets)].append(example)
        return [example for examples in by_label.values() for example in examples[:2]]

    def _values(self, sizes: Mapping[str, int], attempt: int, scale: float, rounded: bool) -> Values:
        values = draw(self.model, sizes, (), self.rng, attempt, scale)
        for quantity, array in values.items():
            domain, grid = quantity.domain, 2 if attempt < 3 else 20
            if domain and domain.sums_to_one:  # binary fractions sum to 1 exactly
                whole = 2 ** (array.shape[-1].bit_length() + 1 if rounded else 30)
                shares = 1 + self.rng.multinomial(whole - array.shape[-1], array)
                values[quantity] = array if domain.values else shares / whole
            elif rounded and not (domain and domain.name in ("Binary", "Sign", "Count")):
                values[quantity] = np.copysign(np.ceil(abs(array) * grid) / grid, array)
        return values

    def _trial(self, example: Example, strict: bool = True) -> Trial | None:
        """The derived gradient serves as the truth only where differences of the model's own text confirm it."""
        quantity = self.quantity
        try:
            true = example.of(quantity.adjoint)
            direction = self.rng.uniform(0.5, 1.5, true.shape)
            slopes = Example(self._text, example.sizes, example.values).slopes(self.model.loss, {quantity: direction})
        except Undefined:
            return None
        if not (slopes.smooth and np.isfinite(true).all()):
            return None
        if abs(np.sum(true * direction) - slopes.first) > 1e-8 * (1 + np.sum(abs(true))):
            if strict:
                raise DerivationError(f"the derived {quantity.adjoint.name} failed its check, so no claim is judged")
            return None
        with suppress(Undefined):
            if np.isfinite(claimed := example.array(self.claimed, self.shape)).all():
                return Trial(example, claimed, true)
        self.undefined += 1
        return None

    @cached_property
    def _text(self) -> Graph:
        return self.model.graph

    def _around_root(self, gap: Expr, start: Example) -> list[Example]:
        """Move one entry of one quantity until `gap` changes sign, and return points on both sides."""
        used = upstream(self.graph, *mentions(gap))
        movable = [q for q in start.values if q in used and (not q.domain or not q.domain.values)]
        movable = [q for q in movable if not (q.domain and q.domain.sums_to_one)]
        for quantity, way in product(sorted(movable, key=lambda q: (q.role != "param", len(q.shape))), (1, -1)):
            line = _Line(start, quantity)
            if (root := line.root(gap, way)) is not None:
                near = (round(root, digits) + side * 10.0**-digits for digits in (0, 1, 3, 6) for side in (1, -1))
                return [line.at(value) for value in (*near, round(root, 5)) if line.allows(value)]
        return []


@dataclass(frozen=True)
class _Line:
    """The examples that differ from `start` in the first entry of one quantity."""

    start: Example
    quantity: Quantity

    def allows(self, value: float) -> bool:
        return value > 0 or not (self.quantity.domain and self.quantity.domain.nonnegative)

    def at(self, value: float) -> Example:
        array = np.array(self.start.values[self.quantity])
        array.flat[0] = value
        return self.start.having({self.quantity: array})

    def root(self, gap: Expr, way: int) -> float | None:
        """Where `gap` changes sign on this side: widen the step until it does, and then halve it."""
        near, side = float(self.start.values[self.quantity].flat[0]), _sign(gap, self.start)
        for step in 0.125 * 2.0 ** np.arange(34):
            far = near + way * float(step)
            if not self.allows(far) or (reached := _sign(gap, self.at(far))) is None:
                return None
            if reached != side:
                while abs(far - near) > 1e-7 + 1e-14 * abs(far):
                    middle = (near + far) / 2
                    near, far = (middle, far) if _sign(gap, self.at(middle)) == side else (near, middle)
                return far
            near = far
        return None


def _sign(gap: Expr, example: Example) -> float | None:
    try:
        return float(np.sign(example.array(gap)))
    except Undefined:
        return None


def thresholds(expr: Expr) -> list[Expr]:
    """The expressions at whose change of sign `expr` takes another branch, innermost first."""
    inner = [expr.opened()[0]] if isinstance(expr, Operator) else parts(expr)
    found = [gap for part in inner for gap in thresholds(part)]
    if isinstance(expr, Comparison):
        found.append(expr.args[0] - expr.args[1])
    elif isinstance(expr, Abs | Piecewise):
        found.append(expr.args[0] - sum(expr.args[1:]))
    return [*dict.fromkeys(found)]
