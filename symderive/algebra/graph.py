"""A model's definitions as a graph: what depends on what."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from sympy import Expr

from symderive.algebra.quantities import Quantity
from symderive.algebra.trees import length, mentions, nesting, substitute

Graph = Mapping[Quantity, Expr]


MAX_UNFOLDED = 1000


MAX_NESTING = 40


def upstream(graph: Graph, *ends: Quantity) -> set[Quantity]:
    """The ends, and every quantity that they are computed from."""
    found = set(ends)
    for quantity in reversed(list(graph)):
        if quantity in found:
            found |= mentions(graph[quantity])
    return found


def downstream(graph: Graph, starts: Iterable[Quantity]) -> set[Quantity]:
    """The starts, and every quantity that is computed from them."""
    found = set(starts)
    for quantity, expr in graph.items():
        if not found.isdisjoint(mentions(expr)):
            found.add(quantity)
    return found


def unfolded(expr: Expr, graph: Graph, keeping: Collection[Quantity] = ()) -> Expr | None:
    """`expr` with every definition written in but those kept, unless that is very long."""
    for quantity in reversed(list(graph)):
        if quantity not in keeping:
            expr = substitute(expr, {quantity: graph[quantity]})
        if length(expr) > MAX_UNFOLDED or nesting(expr) > MAX_NESTING:
            return None
    return expr
