"""Giving a program its example axis."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from sympy import Expr

from symderive.algebra.graph import downstream
from symderive.algebra.leaves import Entry, moved
from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import EXAMPLES, axes
from symderive.algebra.trees import with_entries


def with_examples(quantity: Quantity) -> Quantity:
    """The quantity for many examples. Their axis goes last, which leaves every other axis its place."""
    if quantity.wrt and quantity.wrt.role != "param":
        return with_examples(quantity.wrt).adjoint
    return replace(quantity, shape=(*quantity.shape, EXAMPLES))


def has_examples(quantity: Quantity) -> bool:
    return EXAMPLES in quantity.shape


def batched(
    program: Program,
    data: Collection[Quantity],
    widen: Callable[[Quantity], Quantity] = with_examples,
    *,
    first: bool = False,
) -> Program:
    """The program for many examples at once. What does not depend on the data stays as it is.

    `widen` adds the example axis to a quantity: as its last axis or, with `first`, as its first.
    """
    varying = downstream(program, data)
    wide = {quantity: widen(quantity) for quantity in varying}

    def for_each(expr: Expr, quantity: Quantity) -> Expr:
        at = axes(wide[quantity].shape)
        own, example = (at[1:], at[:1]) if first else (at[:-1], at[-1:])

        def entry(one: Entry) -> Expr:
            return Entry(wide[one.quantity], example + one.at if first else one.at + example)

        return with_entries(moved(expr, axes(quantity.shape), own), varying, entry, example)

    lines = {wide.get(q, q): for_each(expr, q) if q in varying else expr for q, expr in program.items()}
    if program.output not in wide:
        return replace(program, lines=lines, steps={})
    return Program(lines, wide[program.output], for_each(program.seed, program.output), program.sizes)
