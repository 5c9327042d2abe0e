"""Giving a model its example axis."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from sympy import Expr

from symderive.algebra.graph import Graph, downstream
from symderive.algebra.leaves import Entry, moved, rename
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import EXAMPLES, Index, Subscript, axes
from symderive.algebra.trees import mentions, substitute
from symderive.calculus.old.chain import OUTSIDE


def with_examples(quantity: Quantity) -> Quantity:
    """The example axis goes last, so that sums over classes or features run along whole rows of memory."""
    return replace(quantity, shape=(*quantity.shape, EXAMPLES))


def has_examples(quantity: Quantity) -> bool:
    return EXAMPLES in quantity.shape


def in_memory_order(indices: Collection[Index]) -> tuple[Index, ...]:
    return tuple(sorted(indices, key=lambda index: (index.size == EXAMPLES, index.label)))


def batched(
    graph: Graph, data: Collection[Quantity], widen: Callable[[Quantity], Quantity] = with_examples
) -> dict[Quantity, Expr]:
    """The graph for many examples at once. What does not depend on the data stays as it is."""
    varying = downstream(graph, data)
    return {
        widen(quantity) if quantity in varying else quantity: (
            of_example(expr, quantity, varying, widen) if quantity in varying else expr
        )
        for quantity, expr in graph.items()
    }


def of_example(
    expr: Expr, quantity: Quantity, varying: Collection[Quantity], widen: Callable[[Quantity], Quantity]
) -> Expr:
    """`expr`, a formula for `quantity`, for one example among many. `widen` adds a first or last axis."""
    own, example = _divided(quantity, widen(quantity))
    expr = moved(expr, axes(quantity.shape), own)
    carried = Index(example.size, OUTSIDE)
    entries = {}
    for used in mentions(expr).intersection(varying):
        wide = widen(used)
        at = axes(used.shape)
        entries[used] = Entry(wide, (*at, carried) if wide.shape[:-1] == used.shape else (carried, *at))
    return rename(substitute(expr, entries), {carried: example})


def _divided(quantity: Quantity, wide: Quantity) -> tuple[tuple[Subscript, ...], Index]:
    at = axes(wide.shape)
    own, example = (at[:-1], at[-1]) if wide.shape[:-1] == quantity.shape else (at[1:], at[0])
    assert isinstance(example, Index)
    return own, example
