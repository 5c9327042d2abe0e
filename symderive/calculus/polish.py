"""The last touches to a result that is to be read. Code is better off without them."""

from __future__ import annotations

from sympy import Expr

from symderive.algebra.operators import ArgMax
from symderive.algebra.rules import Rule, Step, in_turn
from symderive.algebra.shifts import solve
from symderive.calculus.simplify import Simplifier


def polished(expr: Expr, simplify: Simplifier) -> tuple[Step, ...]:
    """The steps that turn a scatter into a transposed convolution, and call a maximum by its name."""

    def by_name(part: Expr) -> Expr | None:
        named = simplify.names.fold(part.meaning()) if isinstance(part, ArgMax) else None
        return None if named is None or named == part.meaning() else named

    largest = Rule("largest", "the largest entries share the gradient", by_name)
    return tuple(in_turn(expr, [solve.everywhere, largest.everywhere]))
