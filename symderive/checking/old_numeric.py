"""Evaluating index notation entry by entry in arbitrary precision, with no rewriting of any kind."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

import mpmath
from sympy import Expr

from symderive.algebra.brackets import Bracket
from symderive.algebra.functions import Comparison, Function, Where
from symderive.algebra.graph import Graph
from symderive.algebra.leaves import Entry, Infinity, Leaf, Position, Size, free
from symderive.algebra.operators import Det, Inverse, LogDet, Max
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import Affine, Index, Subscript, axes
from symderive.algebra.sums import Operator, Sum
from symderive.errors import ModelError

DIGITS = 50
MAX_BITS = 10_000
MAX_VALUES = 2_000_000

Number = Any  # mpmath's real or complex number
Place = tuple[int, ...]  # counting from 0
Given = Callable[[Quantity, Place], Number]


class Point:
    """Values for a model's sizes and declared quantities, from which all else follows.

    It works at mpmath's current precision. As in the language, 0 · log 0 is 0.
    """

    def __init__(self, graph: Graph, size: Callable[[str], int], given: Given) -> None:
        self.graph, self.given, self._size = graph, given, size
        self._known: dict[tuple[object, ...], Number] = {}

    def size(self, name: str) -> int:
        return int(name) if name.isdigit() else self._size(name)

    def value(self, expr: Expr, at: Mapping[Index, int]) -> Number:
        """`expr` with these values for its free indices."""
        key = (expr, *(at[index] for index in sorted(free(expr))))
        if key not in self._known:
            if len(self._known) > MAX_VALUES:
                raise ModelError("the model's literal sizes are too large for a numerical check; use size names")
            self._known[key] = self._leaf(expr, at) if isinstance(expr, Leaf) else self._compound(expr, at)
        return self._known[key]

    def places(self, indices: Any) -> Iterator[dict[Index, int]]:
        """Every way to give values to these indices."""
        order = sorted(indices)
        for values in product(*(range(self.size(index.size)) for index in order)):
            yield dict(zip(order, values, strict=True))

    def _compound(self, expr: Expr, at: Mapping[Index, int]) -> Number:
        if not expr.args:
            return (
                mpmath.mpf(expr.p) / expr.q if expr.is_Rational else mpmath.mpmathify(expr._to_mpmath(mpmath.mp.prec))
            )
        if isinstance(expr, Where):
            return self.value(expr.args[1 if self.value(expr.args[0], at) else 2], at)
        precise = getattr(type(expr), "precise", None)
        if isinstance(expr, Function) and not (precise or isinstance(expr, Comparison)):
            return self.value(expr.meaning(), at)
        values = [self.value(part, at) for part in expr.args]
        if expr.is_Add:
            return mpmath.fsum(values)
        if expr.is_Mul:
            return mpmath.fprod(values) if all(values) else mpmath.mpf(0)
        if any(mpmath.isfinite(value) and mpmath.mag(value) > MAX_BITS for value in values[expr.is_Pow :]):
            raise OverflowError("a function of a number this large would take for ever")
        if expr.is_Pow:
            return mpmath.inf if not values[0] and mpmath.re(values[1]) < 0 else values[0] ** values[1]
        if isinstance(expr, Comparison):
            return mpmath.mpf(mpmath.sign(mpmath.re(values[0] - values[1])) in expr.holds_at)
        return (lambda v: v.real if precise == "loggamma" else v)(
            getattr(mpmath, precise or type(expr).__name__)(*values)
        )

    def _place(self, subscript: Subscript, at: Mapping[Index, int]) -> int:
        if not isinstance(subscript, Affine):
            return at[subscript] if isinstance(subscript, Index) else subscript
        return subscript.constant + sum(n * (self.size(p) if isinstance(p, str) else at[p]) for p, n in subscript.terms)

    def _leaf(self, leaf: Leaf, at: Mapping[Index, int]) -> Number:
        if isinstance(leaf, Size):
            return mpmath.mpf(self.size(leaf.name))
        if isinstance(leaf, Infinity):
            return mpmath.inf
        if isinstance(leaf, Position):
            return mpmath.mpf(at[leaf.index])
        if isinstance(leaf, Bracket):
            return mpmath.mpf(all(self._place(margin, at) >= 0 for margin in leaf.margins))
        assert isinstance(leaf, Entry | Operator)
        place = tuple(self._place(subscript, at) for subscript in leaf.at)
        if isinstance(leaf, Entry):
            if not leaf.plain and not all(
                0 <= n < self.size(s) for n, s in zip(place, leaf.quantity.shape, strict=True)
            ):
                return mpmath.mpf(0)
            if leaf.quantity not in self.graph:
                return mpmath.mpmathify(self.given(leaf.quantity, place))
            own = {
                index: n for index, n in zip(axes(leaf.quantity.shape), place, strict=True) if isinstance(index, Index)
            }
            return self.value(self.graph[leaf.quantity], own)
        if not isinstance(leaf, Sum | Max | Inverse | LogDet | Det):
            return self.value(leaf.meaning(), at)
        if isinstance(leaf, Sum | Max):
            entries = [self.value(leaf.body, {**at, **bound}) for bound in self.places(leaf.bound)]
            return mpmath.fsum(entries) if isinstance(leaf, Sum) else max(entries, key=mpmath.re)
        (row, column), span = leaf.bound, range(self.size(leaf.bound[0].size))
        rows = tuple(tuple(self.value(leaf.body, {**at, row: i, column: j}) for j in span) for i in span)
        if isinstance(leaf, Det):
            return mpmath.det(mpmath.matrix(rows))
        if isinstance(leaf, LogDet):
            return mpmath.log(abs(mpmath.det(mpmath.matrix(rows))))
        if rows not in self._known:
            self._known[rows] = mpmath.inverse(mpmath.matrix(rows))
        return self._known[rows][place]
