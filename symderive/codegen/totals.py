"""Sums over the examples, taken as early as they can be, so that no gradient is made example by example."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from sympy import Add, Expr, Mul

from symderive.algebra.leaves import Entry, free, moved, rename
from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import EXAMPLES, Index, axes
from symderive.algebra.sums import Sum, total
from symderive.algebra.trees import mentions
from symderive.calculus.batch import with_examples

# Above the labels of any line's own indices, so that it can be carried under their sums.
EXAMPLE = Index(EXAMPLES, 100)


def with_totals(many: Program, shared: Collection[Quantity], weight: Expr) -> Program:
    """A batched program, with a line for Σ weight · q over the examples under the plain name of each shared q.

    Shared quantities are the derivatives by what all examples share. Their lines are linear in each other, so the sum
    passes through them. `weight` is written at EXAMPLE.
    """
    wide = {with_examples(quantity): quantity for quantity in shared if with_examples(quantity) in many}
    lines = {}
    for each, quantity in wide.items():
        expr = rename(many[each], {Index(EXAMPLES, len(quantity.shape)): EXAMPLE})
        lines[quantity] = _summed(expr, wide, weight)
    return many.with_lines(lines)


def summed(each: Quantity, weight: Expr) -> Expr:
    """Σ weight · each, for any quantity with an example axis."""
    at = axes(each.shape)
    return total(weight * moved(Entry(each), at[-1:], [EXAMPLE]), EXAMPLE)


def _summed(expr: Expr, shared: Mapping[Quantity, Quantity], weight: Expr) -> Expr:
    if isinstance(expr, Entry) and expr.quantity in shared:
        return Entry(shared[expr.quantity], expr.at[:-1])
    varying = [factor for factor in Mul.make_args(expr) if EXAMPLE in free(factor)]
    if expr.is_Mul and len(varying) == 1:
        return Mul(*(_summed(f, shared, weight) if f in varying else f for f in expr.args))
    if expr.is_Add and not _is_a_difference(expr, shared):
        return Add(*(_summed(term, shared, weight) for term in expr.args))
    if isinstance(expr, Sum) and not mentions(expr).isdisjoint(shared):
        return expr.mapped(lambda body: _summed(body, shared, weight))
    return total(weight * expr, EXAMPLE)


def _is_a_difference(expr: Expr, shared: Collection[Quantity]) -> bool:
    """Whether the terms are no larger than arrays that exist already. Summed apart, x − μ would lose digits."""
    plain = (
        any(isinstance(f, Entry) and f.free == free(term) for f in Mul.make_args(term))
        for term in expr.args
        if free(term)
    )
    return all(plain) and mentions(expr).isdisjoint(shared)
