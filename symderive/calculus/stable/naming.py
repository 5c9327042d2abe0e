"""Named functions are found first, even where they are spelled out over several lines."""

from __future__ import annotations

from sympy import Expr, exp, log

from symderive.algebra.functions import Logarithm, Sigmoid
from symderive.algebra.operators import Max
from symderive.algebra.rules import rule
from symderive.algebra.trees import with_parts
from symderive.calculus.recognise import RECOGNISED
from symderive.calculus.stable.lines import Known, Lines, shows
from symderive.calculus.stable.logarithms import argument


def can_be_named(known: Known, expr: Expr) -> bool:
    return shows(expr, exp) or isinstance(expr, Sigmoid)


@rule("log₂ u = log u / log 2, and log eᵘ = u")
def natural_logarithm(expr: Expr, lines: Lines) -> Expr | None:
    if isinstance(expr, Logarithm):
        return natural_logarithm.given(lines)(log(expr.args[0])) / log(expr.base)
    return u.args[0] if isinstance(expr, log) and isinstance(u := lines.opened(expr.args[0]), exp) else None


@rule("a named function may be spelled out over several lines")
def across_lines(expr: Expr, lines: Lines) -> Expr | None:
    opened = lines.opened(expr) if argument(expr) is None else with_parts(expr, lines.opened)
    return next((found for each in RECOGNISED if (found := each(opened)) != opened), None)


@rule("max σ(u) = σ(max u)")
def largest_probability(expr: Expr, lines: Lines) -> Expr | None:
    if not isinstance(expr, Max):
        return None
    body, bound = expr.opened()
    return Sigmoid(Max(p.args[0], bound)) if isinstance(p := lines.opened(body), Sigmoid) else None


NAMING = (natural_logarithm, across_lines, largest_probability)
