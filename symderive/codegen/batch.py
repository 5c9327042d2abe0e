"""Giving a model its example axis."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from sympy import Expr

from symderive.calculus.sweep import Graph, downstream
from symderive.language.indices import EXAMPLES, Entry, Index, mentions, substitute
from symderive.language.model import Quantity


def with_examples(quantity: Quantity) -> Quantity:
    """The example axis goes last, so that sums over classes or features run along whole rows of memory."""
    return replace(quantity, shape=(*quantity.shape, EXAMPLES))


def has_examples(quantity: Quantity) -> bool:
    return EXAMPLES in quantity.shape


def batched(graph: Graph, data: Collection[Quantity]) -> dict[Quantity, Expr]:
    """The graph for many examples at once. What does not depend on the data stays as it is."""
    varying = downstream(graph, data)
    result = {}
    for quantity, expr in graph.items():
        example = Index(EXAMPLES, len(quantity.shape))
        entries = {
            used: Entry(with_examples(used), (*Entry(used).at, example)) for used in varying & mentions(expr)
        }
        result[with_examples(quantity) if quantity in varying else quantity] = substitute(expr, entries)
    return result
