"""The chain rule, backwards and forwards. SymPy differentiates with respect to each leaf; indices do the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from sympy import Add, Expr, Mul, S

from symderive.algebra.brackets import Delta
from symderive.algebra.leaves import Entry, Leaf, free, leaves, moved
from symderive.algebra.memory import memoised
from symderive.algebra.normal import tidy
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import Index, Subscript, axes
from symderive.algebra.sums import Operator, total
from symderive.algebra.trees import mentions

OUTSIDE = 1000  # labels from here up are never chosen as fresh, so they can be carried under any operator


def outside_axes(quantity: Quantity) -> tuple[Subscript, ...]:
    """Subscripts for the entry that a derivative is taken with respect to."""
    return tuple(Index(i.size, OUTSIDE + i.label) if isinstance(i, Index) else i for i in axes(quantity.shape))


@memoised
def partial(expr: Expr, leaf: Leaf) -> Expr:
    # SymPy writes the slope of u**p as p*u**p/u, which is undefined at 0 until the powers are combined.
    return tidy(expr.diff(leaf))


def pull_back(quantity: Quantity, expr: Expr, adjoint: Expr, wanted: Collection[Quantity]) -> dict[Quantity, Expr]:
    """What the line `quantity = expr` adds to the gradient of each wanted quantity that it uses.

    For an entry u_j that is Σ_i adjoint_i ∂expr_i/∂u_j, written in the standard indices of u.
    """
    shares = defaultdict(list)
    live = frozenset(index for index in axes(quantity.shape) if isinstance(index, Index))
    for entry, share in _descend(expr, adjoint, live, wanted):
        target = outside_axes(entry.quantity)
        share = total(share * Mul(*map(Delta, entry.at, target)), *entry.free)
        shares[entry.quantity].append(moved(share, target, axes(entry.quantity.shape)))
    return {used: Add(*terms) for used, terms in shares.items()}


def _descend(
    expr: Expr, adjoint: Expr, live: frozenset[Index], wanted: Collection[Quantity]
) -> Iterator[tuple[Entry, Expr]]:
    """Carry the adjoint down to each entry, summing over an index as soon as nothing below uses it."""
    for leaf in leaves(expr):
        if mentions(leaf).isdisjoint(wanted):
            continue
        share = total(adjoint * partial(expr, leaf), *(live - leaf.free))
        if isinstance(leaf, Operator):
            body, bound = leaf.opened()
            inner = free(body) | set(bound)
            yield from _descend(body, total(share * leaf.slope(*bound), *(leaf.free - inner)), inner, wanted)
        elif isinstance(leaf, Entry):
            yield leaf, share


def push_forward(expr: Expr, moving: Collection[Quantity], tangent: Callable[[Entry], Expr]) -> Expr:
    """The change in `expr` when each entry of the moving quantities changes by its `tangent`."""
    terms = []
    for leaf in leaves(expr):
        if mentions(leaf).isdisjoint(moving):
            continue
        if isinstance(leaf, Operator):
            body, bound = leaf.opened()
            terms.append(partial(expr, leaf) * total(leaf.slope(*bound) * push_forward(body, moving, tangent), *bound))
        elif isinstance(leaf, Entry):
            terms.append(partial(expr, leaf) * tangent(leaf))
    return Add(*terms) if terms else S.Zero


def derivative(expr: Expr, quantity: Quantity) -> Expr:
    """∂expr/∂quantity at `outside_axes(quantity)`, with every other name held fixed."""
    target = outside_axes(quantity)
    return push_forward(expr, {quantity}, lambda entry: Mul(*map(Delta, entry.at, target)))
